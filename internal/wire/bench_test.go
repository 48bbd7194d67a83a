package wire

import (
	"strconv"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/wire/internal/gen/testpb"
)

func measure(b *testing.B, name string, step func() error) {
	b.Run(name, func(b *testing.B) {
		b.ReportAllocs()
		for b.Loop() {
			if err := step(); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkDecode(b *testing.B) {
	d, value := NewDecoder(eventOf(order(), "order_id", "event_id")), marshal(b, order())
	measure(b, "kpipe", func() error { return d.Decode(value, &testpb.Order{}) })
	measure(b, "vt-unchecked", func() error { return unchecked(&testpb.Order{}, value) })
	measure(b, "proto", func() error { return proto.Unmarshal(value, &testpb.Order{}) })
}

// unchecked is a variable so that its message goes to the heap, as a handler's does.
var unchecked = (*testpb.Order).UnmarshalVT

func BenchmarkID(b *testing.B) {
	d, value := NewDecoder(eventOf(order(), "order_id", "event_id")), marshal(b, order())
	measure(b, strconv.Itoa(len(value))+"-bytes", func() error { _, err := d.ID(value); return err })
}

func BenchmarkAppend(b *testing.B) {
	var batch record.Batch
	var scratch Scratch
	appending := func(e *Encoder, message proto.Message) func() error {
		return func() (err error) {
			batch, err = e.Append(batch[:0], &scratch, message, nil, input)
			return err
		}
	}
	event := eventOf(order(), "order_id", "event_id", "orders")
	noID, untimed := order(), &testpb.UntimedOrder{}
	noID.EventId = ""
	if err := (proto.UnmarshalOptions{DiscardUnknown: true}).Unmarshal(marshal(b, order()), untimed); err != nil {
		b.Fatal(err)
	}
	measure(b, "given-id", appending(encoderOf(event), order()))
	measure(b, "derived-id", appending(encoderOf(event), noID))
	measure(b, "given-id-vt", appending(encoderOf(eventOf(untimed, "order_id", "event_id", "orders")), untimed))
	for _, size := range []int{2, 1000, 10_000} {
		measure(b, "bundle-"+strconv.Itoa(size), appending(settlementEncoder(), ledgerOf(size)))
	}
}
