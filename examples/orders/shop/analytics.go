package shop

import (
	"context"
	"sync/atomic"

	ordersv1 "github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1"
)

// Analytics implements AnalyticsService. Its figure is rough: it is kept in
// memory, and a record that comes again is counted again.
type Analytics struct {
	requests atomic.Int64 // handlers of different keys run at once
}

// Count counts one request.
func (a *Analytics) Count(context.Context, *ordersv1.OrderAudited) error {
	a.requests.Add(1)
	return nil
}

// Requests returns the count so far.
func (a *Analytics) Requests() int64 { return a.requests.Load() }
