package workload

import (
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
)

// The usual shape of the pipeline.
const (
	Partitions = 8
	Customers  = 100_000
)

// CustomerPrefix and a number below [Customers] make a customer's id.
const CustomerPrefix = "customer-"

// The header that names a record's type, and its usual values.
const (
	TypeHeader  = "kpipe-type"
	OrderType   = "bench.v1.Order"
	PaymentType = "bench.v1.Payment"
	ReceiptType = "bench.v1.Receipt"
)

// Records describes the orders of an input. The zero value is the usual kind.
type Records struct {
	Event Event
	Size  Size
	Keys  Keys
	// Partitions is that of each input and output topic, or 0 for the usual.
	Partitions int32
	// Codec compresses orders and payments: "zstd", "lz4" or empty.
	Codec string
	// Headers is how many each order has beside its type. Its payment gets them too.
	Headers int
}

// Event says which message of the schema an order is. All have the same bytes.
type Event int

// The events.
const (
	Typed   Event = iota
	Untyped       // no header, in or out
	Unique        // with a dedup id
	Keyless       // no key, in or out
	Spread        // on one of SpreadTopics topics
)

// SpreadTopics is how many topics the schema gives a [Spread] order.
const SpreadTopics = 50

// Types returns the type headers of an order and its payment, or nothing if they have none.
func (e Event) Types() (order, payment string) {
	switch e {
	case Untyped:
		return "", ""
	case Unique:
		return "bench.v1.UniqueOrder", PaymentType
	case Keyless:
		return "bench.v1.KeylessOrder", "bench.v1.KeylessPayment"
	case Spread:
		return "bench.v1.SpreadOrder", PaymentType
	}
	return OrderType, PaymentType
}

// Topics returns the names of the input's topics.
func (e Event) Topics(input string) []string {
	if e != Spread {
		return []string{input}
	}
	topics := make([]string, SpreadTopics)
	for i := range topics {
		topics[i] = input + "-" + strconv.Itoa(i)
	}
	return topics
}

// Size is that of an order's value.
type Size int

// The sizes.
const (
	Usual Size = iota // 200 bytes, and 50 for its payment
	Tiny              // 20 bytes, as has its payment
	Huge              // 900 KB, as has its payment
)

// Keys says how orders fall to customers.
type Keys int

// The distributions.
const (
	Uniform Keys = iota
	Hot          // all to one
	Skewed       // to the nth in proportion to about 1/n, by Zipf's law
)

// PartitionCount is Partitions, with its default.
func (r Records) PartitionCount() int32 { return cmp.Or(r.Partitions, Partitions) }

// Order returns the same order for the same sequence number, and its customer's number.
func (r Records) Order(sequence int64) (order *benchv1.Order, customer int32) {
	random := rand.New(rand.NewPCG(uint64(sequence), 1))
	switch r.Keys {
	case Uniform:
		customer = int32(random.IntN(Customers))
	case Skewed:
		customer = int32(math.Pow(Customers, random.Float64())) - 1
	}
	order = &benchv1.Order{Sequence: sequence, CustomerId: fmt.Sprintf(CustomerPrefix+"%06d", customer)}
	if r.Size == Tiny {
		return order, customer
	}
	order.OrderId, order.Currency, order.Address = fmt.Sprintf("order-%012d", sequence), "EUR", "12 Harbour Road, Flat 3, Dublin 2"
	for range 3 {
		order.Items = append(order.Items, &benchv1.LineItem{
			Sku:       fmt.Sprintf("sku-%06d", random.IntN(1_000_000)),
			Title:     "Cast-iron teapot 1l",
			Quantity:  1 + random.Int32N(5),
			UnitCents: 200 + random.Int64N(10_000),
		})
	}
	if r.Size == Huge {
		order.OrderId = strings.Repeat(order.OrderId, 900_000/len(order.OrderId)) // the payment repeats it
	}
	return order, customer
}
