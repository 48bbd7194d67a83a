package shop

import (
	"context"
	"fmt"

	ordersv1 "github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

// Mailer is a mail provider.
type Mailer interface {
	// Send fails only when the provider cannot be reached.
	Send(ctx context.Context, customer, text string) error
}

// Mail implements MailService.
type Mail struct {
	Mailer Mailer
}

// Acknowledge mails the customer. kpipe drops an order that it has seen, so a
// double submit sends one mail.
func (m Mail) Acknowledge(ctx context.Context, order *ordersv1.OrderPlaced) (*ordersv1.MailSent, error) {
	text := fmt.Sprintf("We have your order for one %s.", order.Item)
	if err := m.Mailer.Send(ctx, order.Customer, text); err != nil {
		return nil, kpipe.Unavailable(err) // mail waits out the outage; no attempt is spent
	}
	return &ordersv1.MailSent{OrderId: order.OrderId, Customer: order.Customer}, nil
}
