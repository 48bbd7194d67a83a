package shop

import (
	"context"
	"errors"
	"log/slog"
	"sync"
)

// Cards that [Sandbox] does not simply accept.
const (
	DeclinedCard = "declined"
	// FlakyCard times out on an order's first two calls.
	FlakyCard = "flaky"
)

// Sandbox stands in for the payment and mail providers: it only logs.
type Sandbox struct {
	Log *slog.Logger

	mu       sync.Mutex
	timeouts map[string]int // by order, until it is authorized
}

// Authorize implements [Gateway].
func (s *Sandbox) Authorize(ctx context.Context, orderID, card string, cents int64) error {
	if card == DeclinedCard {
		return ErrDeclined
	}
	if card == FlakyCard && s.timesOut(orderID) {
		return errors.New("the gateway timed out")
	}
	s.Log.InfoContext(ctx, "card authorized", "order", orderID, "cents", cents)
	return nil
}

func (s *Sandbox) timesOut(orderID string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.timeouts[orderID] == 2 {
		delete(s.timeouts, orderID)
		return false
	}
	if s.timeouts == nil {
		s.timeouts = map[string]int{}
	}
	s.timeouts[orderID]++
	return true
}

// Send implements [Mailer].
func (s *Sandbox) Send(ctx context.Context, customer, text string) error {
	s.Log.InfoContext(ctx, "mail sent", "customer", customer, "text", text)
	return nil
}
