// Package shop holds the shop's handlers and its HTTP endpoint. It imports no
// Kafka client, so it builds and is tested without cgo or a broker.
package shop

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	ordersv1 "github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

const (
	// Account receives every payment.
	Account = "shop"
	// AttemptHeader says, on a transfer's events, which attempt made them.
	AttemptHeader = "billing-attempt"
)

// ErrDeclined is a [Gateway]'s final refusal of a card.
var ErrDeclined = errors.New("card declined")

// Gateway is a payment provider.
type Gateway interface {
	// Authorize reserves cents on a card, once for each orderID however often it
	// is called. A Kafka transaction cannot undo this call, so it must be safe to repeat.
	Authorize(ctx context.Context, orderID, card string, cents int64) error
}

// Billing implements BillingService.
type Billing struct {
	Gateway Gateway
}

// Charge returns the transfer that pays for order.
func (b Billing) Charge(ctx context.Context, order *ordersv1.OrderPlaced) (*ordersv1.Transfer, error) {
	if order.Cents <= 0 {
		return nil, kpipe.Permanent(fmt.Errorf("a price of %d cents is not positive", order.Cents))
	}
	err := b.Gateway.Authorize(ctx, order.OrderId, order.Card, order.Cents)
	if errors.Is(err, ErrDeclined) {
		return nil, kpipe.Permanent(err) // dead-lettered at once
	}
	if err != nil {
		return nil, fmt.Errorf("authorize: %w", err) // retried by the schema's policy
	}
	if record, ok := kpipe.RecordFromContext(ctx); ok {
		kpipe.SetOutputHeader(ctx, AttemptHeader, strconv.Itoa(record.Attempt))
	}
	return &ordersv1.Transfer{
		Withdrawal: &ordersv1.Withdrawal{OrderId: order.OrderId, Account: order.Customer, Cents: order.Cents},
		Deposit:    &ordersv1.Deposit{OrderId: order.OrderId, Account: Account, Cents: order.Cents},
	}, nil
}
