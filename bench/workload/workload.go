// Package workload is what the harness and the measured programs agree on: the
// records, the handler's work and the command line.
package workload

import (
	"strconv"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
)

// Charge is the handler's work.
func Charge(order *benchv1.Order) *benchv1.Payment {
	return &benchv1.Payment{
		Sequence: order.Sequence, OrderId: order.OrderId, CustomerId: order.CustomerId,
		Currency: order.Currency, Cents: total(order.Items),
	}
}

// ChargeUntyped is [Charge] for the untyped events, whose bytes are the same.
func ChargeUntyped(order *benchv1.UntypedOrder) *benchv1.UntypedPayment {
	return &benchv1.UntypedPayment{
		Sequence: order.Sequence, OrderId: order.OrderId, CustomerId: order.CustomerId,
		Currency: order.Currency, Cents: total(order.Items),
	}
}

// ChargeUnique is [Charge] for an order with a dedup id, whose bytes are the same.
func ChargeUnique(order *benchv1.UniqueOrder) *benchv1.Payment {
	return &benchv1.Payment{
		Sequence: order.Sequence, OrderId: order.OrderId, CustomerId: order.CustomerId,
		Currency: order.Currency, Cents: total(order.Items),
	}
}

// ChargeKeyless is [Charge] for the events without a key, whose bytes are the same.
func ChargeKeyless(order *benchv1.KeylessOrder) *benchv1.KeylessPayment {
	return &benchv1.KeylessPayment{
		Sequence: order.Sequence, OrderId: order.OrderId, CustomerId: order.CustomerId,
		Currency: order.Currency, Cents: total(order.Items),
	}
}

// ChargeSpread is [Charge] for an order on one of many topics, whose bytes are the same.
func ChargeSpread(order *benchv1.SpreadOrder) *benchv1.Payment {
	return &benchv1.Payment{
		Sequence: order.Sequence, OrderId: order.OrderId, CustomerId: order.CustomerId,
		Currency: order.Currency, Cents: total(order.Items),
	}
}

// BundleSize is how many payments [ChargeInInstalments] makes of an order.
const BundleSize = 100

// ChargeInInstalments numbers an order's payments from BundleSize times its own number.
func ChargeInInstalments(order *benchv1.Order) []*benchv1.Payment {
	payments := make([]*benchv1.Payment, BundleSize)
	for i := range payments {
		payments[i] = Charge(order)
		payments[i].Sequence = order.Sequence*BundleSize + int64(i)
	}
	return payments
}

func total(items []*benchv1.LineItem) (cents int64) {
	for _, item := range items {
		cents += int64(item.Quantity) * item.UnitCents
	}
	return cents
}

// Sale is what a caller publishes. Callers share one count, from 0.
func Sale(sequence int64) *benchv1.Sale {
	order, customer := "order-"+strconv.FormatInt(sequence, 10), CustomerPrefix+strconv.FormatInt(sequence%Customers, 10)
	return &benchv1.Sale{
		Payment: &benchv1.Payment{Sequence: sequence, OrderId: order, CustomerId: customer},
		Receipt: &benchv1.Receipt{Sequence: sequence, OrderId: order, CustomerId: customer},
	}
}
