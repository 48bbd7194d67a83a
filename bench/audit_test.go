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

// rightOutput returns a payment for each order, one a millisecond.
func rightOutput(t *testing.T) (records []*kgo.Record) {
	for sequence := range int64(orders) {
		payment := workload.Charge(workload.Order(sequence))
		value, err := payment.MarshalVT()
		if err != nil {
			t.Fatal(err)
		}
		r := &kgo.Record{
			Key: []byte(payment.CustomerId), Value: value, Timestamp: time.UnixMilli(1 + sequence),
			Headers: []kgo.RecordHeader{{Key: workload.TypeHeader, Value: []byte(workload.PaymentType)}},
		}
		r.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, workload.Partitions))
		records = append(records, r)
	}
	return records
}

func rightAudit(t *testing.T) *audit {
	var all answers
	for sequence := range int64(orders) {
		if err := all.learn(workload.Order(sequence)); err != nil {
			t.Fatal(err)
		}
	}
	return newAudit(workload.Variant{}, all)
}

func auditAll(a *audit, records []*kgo.Record) error {
	for _, record := range records {
		if err := a.add(record); err != nil {
			return err
		}
	}
	return a.complete(orders)
}

func TestAuditTimesRightOutputToItsEnd(t *testing.T) {
	for late, want := range map[time.Duration]float64{0: 1000, 1799 * time.Millisecond: 500} {
		a, records := rightAudit(t), rightOutput(t)
		records[orders-1].Timestamp = records[orders-1].Timestamp.Add(late)
		if err := auditAll(a, records); err != nil {
			t.Fatal(err)
		}
		wantTail := late + 19*time.Millisecond
		if rate, tail, err := a.pace(); rate != want || tail != wantTail || err != nil {
			t.Errorf("got %v, %v, %v; want %v a second and a tail of %v", rate, tail, err, want, wantTail)
		}
	}
}

func TestAuditLetsLiveOrdersOvertakeRedrivenOnes(t *testing.T) {
	a, records := rightAudit(t), rightOutput(t)
	a.redriven = orders / 2
	if err := auditAll(a, slices.Concat(records[orders/2:], records[:orders/2])); err != nil {
		t.Fatal(err)
	}
}

func TestAuditFindsEachFault(t *testing.T) {
	type records = []*kgo.Record
	for want, spoil := range map[string]func(*audit, records) records{
		"lost":           func(_ *audit, rs records) records { return rs[1:] },
		"doubled":        func(_ *audit, rs records) records { return slices.Concat(rs[1:], rs[1:2]) },
		"out of order":   func(_ *audit, rs records) records { return slices.Concat(rs[orders/2:], rs[:orders/2]) },
		"the same key":   func(a *audit, rs records) records { a.redriven = orders; slices.Reverse(rs); return rs },
		"the payment is": func(_ *audit, rs records) records { rs[1].Value[len(rs[1].Value)-1]++; return rs },
		"the key is":     func(_ *audit, rs records) records { rs[1].Key = nil; return rs },
		"murmur2":        func(_ *audit, rs records) records { rs[1].Partition ^= 1; return rs },
		"the headers":    func(_ *audit, rs records) records { rs[1].Headers = nil; return rs },
		"has no order":   func(a *audit, rs records) records { a.answers = a.answers[:orders-1]; return rs },
		"transactional":  func(a *audit, rs records) records { a.Transactional = true; return rs },
	} {
		a := rightAudit(t)
		if err := auditAll(a, spoil(a, rightOutput(t))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAnOrderIsAbout200Bytes(t *testing.T) {
	if size := workload.Order(1_000_000).SizeVT(); size < 195 || size > 205 {
		t.Fatalf("an order has %d bytes", size)
	}
}
