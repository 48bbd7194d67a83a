// Package workload is what the harness and the measured programs agree on: the
// records, the handler's work and the command line.
package workload

import (
	"fmt"
	"math/rand/v2"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
)

// The shape of the pipeline.
const (
	Partitions = 8
	Keys       = 100_000
)

// CustomerPrefix and a number below [Keys] make a customer's id.
const CustomerPrefix = "customer-"

// The header that names a record's type, and its values.
const (
	TypeHeader      = "kpipe-type"
	OrderType       = "bench.v1.Order"
	UniqueOrderType = "bench.v1.UniqueOrder"
	PaymentType     = "bench.v1.Payment"
)

// Order returns the same order, of about 200 bytes, for the same sequence number.
func Order(sequence int64) *benchv1.Order {
	random := rand.New(rand.NewPCG(uint64(sequence), 1))
	order := &benchv1.Order{
		Sequence:   sequence,
		OrderId:    fmt.Sprintf("order-%012d", sequence),
		CustomerId: fmt.Sprintf(CustomerPrefix+"%06d", random.IntN(Keys)),
		Currency:   "EUR",
		Address:    "12 Harbour Road, Flat 3, Dublin 2",
	}
	for range 3 {
		order.Items = append(order.Items, &benchv1.LineItem{
			Sku:       fmt.Sprintf("sku-%06d", random.IntN(1_000_000)),
			Title:     "Cast-iron teapot 1l",
			Quantity:  1 + random.Int32N(5),
			UnitCents: 200 + random.Int64N(10_000),
		})
	}
	return order
}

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

func total(items []*benchv1.LineItem) (cents int64) {
	for _, item := range items {
		cents += int64(item.Quantity) * item.UnitCents
	}
	return cents
}
