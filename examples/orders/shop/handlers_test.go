package shop_test

import (
	"context"
	"errors"
	"log/slog"
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	ordersv1 "github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1"
	"github.com/kpipe-go/kpipe/examples/orders/shop"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

var quiet = slog.New(slog.DiscardHandler)

func teapot(card string) *ordersv1.OrderPlaced {
	return &ordersv1.OrderPlaced{OrderId: "ada/1", Customer: "ada", Item: "teapot", Cents: 2500, Card: card}
}

func newBilling() shop.Billing { return shop.Billing{Gateway: &shop.Sandbox{Log: quiet}} }

func TestChargeMovesThePriceToTheShop(t *testing.T) {
	got, err := newBilling().Charge(t.Context(), teapot("visa"))
	want := &ordersv1.Transfer{
		Withdrawal: &ordersv1.Withdrawal{OrderId: "ada/1", Account: "ada", Cents: 2500},
		Deposit:    &ordersv1.Deposit{OrderId: "ada/1", Account: "shop", Cents: 2500},
	}
	if err != nil || !proto.Equal(got, want) {
		t.Fatalf("Charge() = %v, %v; want %v", got, err, want)
	}
}

func TestChargeGivesUpOnADeclinedCard(t *testing.T) {
	got, err := newBilling().Charge(t.Context(), teapot(shop.DeclinedCard))
	if got != nil || !reflect.DeepEqual(err, kpipe.Permanent(shop.ErrDeclined)) {
		t.Fatalf("Charge() = %v, %v; want a permanent ErrDeclined", got, err)
	}
}

func TestChargeRefusesANegativePrice(t *testing.T) {
	order := teapot("visa")
	order.Cents = -1
	if got, err := newBilling().Charge(t.Context(), order); got != nil || err == nil {
		t.Fatalf("Charge() = %v, %v; want an error", got, err)
	}
}

func TestChargePassesOnceTheGatewayAnswers(t *testing.T) {
	billing := newBilling()
	for i, wantPaid := range []bool{false, false, true} {
		got, err := billing.Charge(t.Context(), teapot(shop.FlakyCard))
		if (got != nil) != wantPaid || (err == nil) != wantPaid {
			t.Fatalf("attempt %d: Charge() = %v, %v; want paid to be %t", i+1, got, err, wantPaid)
		}
	}
}

type mailerFunc func(customer, text string) error

func (f mailerFunc) Send(_ context.Context, customer, text string) error { return f(customer, text) }

func TestAcknowledgeMailsTheCustomer(t *testing.T) {
	var sent string
	mail := shop.Mail{Mailer: mailerFunc(func(customer, text string) error {
		sent += customer + ": " + text
		return nil
	})}
	got, err := mail.Acknowledge(t.Context(), teapot("visa"))
	if want := (&ordersv1.MailSent{OrderId: "ada/1", Customer: "ada"}); err != nil || !proto.Equal(got, want) {
		t.Fatalf("Acknowledge() = %v, %v; want %v", got, err, want)
	}
	if want := "ada: We have your order for one teapot."; sent != want {
		t.Fatalf("sent %q, want %q", sent, want)
	}
}

func TestAcknowledgeWaitsOutAnOutage(t *testing.T) {
	down := errors.New("connection refused")
	mail := shop.Mail{Mailer: mailerFunc(func(string, string) error { return down })}
	got, err := mail.Acknowledge(t.Context(), teapot("visa"))
	if got != nil || !reflect.DeepEqual(err, kpipe.Unavailable(down)) {
		t.Fatalf("Acknowledge() = %v, %v; want Unavailable", got, err)
	}
}

func TestCountCountsEveryRequest(t *testing.T) {
	var analytics shop.Analytics
	for range 2 {
		if err := analytics.Count(t.Context(), &ordersv1.OrderAudited{OrderId: "ada/1"}); err != nil {
			t.Fatal(err)
		}
	}
	if got := analytics.Requests(); got != 2 {
		t.Fatalf("Requests() = %d, want 2", got)
	}
}
