package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/bench/workload"
)

const orders = 2000 // enough for some customers to have two

type records = []*kgo.Record

// rightRun returns an input of one partition, and a payment for each of its orders.
func rightRun(t *testing.T) (in *input, output records) {
	in = &input{placed: map[partition][]int32{}}
	for sequence := range int64(orders) {
		order, customer := in.Order(sequence)
		value, err := workload.Charge(order).MarshalVT()
		if err != nil {
			t.Fatal(err)
		}
		if err := in.learn(order, customer, order.SizeVT()); err != nil {
			t.Fatal(err)
		}
		in.placed[partition{}] = append(in.placed[partition{}], int32(sequence))
		r := &kgo.Record{Key: []byte(order.CustomerId), Value: value, Timestamp: time.UnixMilli(1), Headers: headersOf(workload.PaymentType, 0)}
		r.Partition = murmur2(r, workload.Partitions)
		output = append(output, r)
	}
	return in, output
}

func addAll(a *audit, output records) error {
	for _, record := range output {
		if err := a.add(record); err != nil {
			return err
		}
	}
	return nil
}

// expect wants an error with that text, or none if the text is empty.
func expect(t *testing.T, err error, want string) {
	t.Helper()
	if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestAuditFindsEachFault(t *testing.T) {
	for want, spoil := range map[string]func(*audit, records) records{
		"": func(a *audit, rs records) records {
			a.redriven = orders / 2
			return slices.Concat(rs[orders/2:], rs[:orders/2])
		},
		"lost":          func(_ *audit, rs records) records { return rs[1:] },
		"doubled":       func(_ *audit, rs records) records { return slices.Concat(rs[1:], rs[1:2]) },
		"out of order":  func(_ *audit, rs records) records { return slices.Concat(rs[orders/2:], rs[:orders/2]) },
		"the same key":  func(a *audit, rs records) records { a.redriven = orders; slices.Reverse(rs); return rs },
		"1 is wrong":    func(_ *audit, rs records) records { rs[1].Value[len(rs[1].Value)-1]++; return rs },
		"2 is wrong":    func(_ *audit, rs records) records { rs[2].Key = nil; return rs },
		"murmur2":       func(_ *audit, rs records) records { rs[1].Partition ^= 1; return rs },
		"the headers":   func(_ *audit, rs records) records { rs[1].Headers = nil; return rs },
		"context-0":     func(_ *audit, rs records) records { rs[1].Headers = headersOf(workload.PaymentType, 1); return rs },
		"has no order":  func(a *audit, rs records) records { a.answers = a.answers[:orders-1]; return rs },
		"transactional": func(a *audit, rs records) records { a.Transactional = true; return rs },
	} {
		in, output := rightRun(t)
		a := newAudit(in.Variant, in.answers)
		err := addAll(a, spoil(a, output))
		if err == nil {
			err = a.complete()
		}
		expect(t, err, want)
	}
}

func TestAuditComparesAStoppedRunWithItsOffsets(t *testing.T) {
	const half = orders / 2
	in, output := rightRun(t)
	plain, atomic := workload.Variant{}, workload.Variant{Transactional: true}
	upTo := func(offset int64) offsets { return offsets{partition{}: offset} }
	for _, c := range []struct {
		want    string
		variant workload.Variant
		output  records
		progress
	}{
		{"", atomic, output[:half], progress{committed: upTo(half)}},
		{"", atomic, output[:half], progress{committed: upTo(0), ranges: true}},
		{"", plain, output[:half], progress{committed: upTo(half - 1)}},
		{"", plain, output[:half], progress{committed: upTo(half + 1), parked: map[int64]bool{half: true}}},
		{"lost", plain, output[:half], progress{committed: upTo(half + 1), parked: map[int64]bool{half + 1: true}}},
		{"not in the transaction", atomic, output[:half], progress{committed: upTo(half - 1)}},
		{"no offset", plain, output[:half], progress{committed: upTo(0)}},
		{"skipped", plain, slices.Concat(output[:1], output[half:]), progress{committed: upTo(1)}},
		{"codec", workload.Variant{Records: workload.Records{Codec: "zstd"}}, output, progress{committed: upTo(orders)}},
	} {
		a := newAudit(c.variant, in.answers)
		a.Transactional = false // a test cannot make a record that says it is
		expect(t, addAll(a, c.output), "")
		a.Variant = c.variant
		expect(t, a.agrees(in, c.progress), c.want)
	}
}

func TestOrdersHaveTheirSizes(t *testing.T) {
	for size, want := range map[workload.Size]int{workload.Tiny: 20, workload.Usual: 200, workload.Huge: 900_000} {
		order, _ := workload.Records{Size: size}.Order(1_000_000)
		if got := order.SizeVT(); max(got-want, want-got) > want/20 {
			t.Errorf("an order has %d bytes, want about %d", got, want)
		}
	}
}
