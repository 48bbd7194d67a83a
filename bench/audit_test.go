package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/bench/workload"
)

const orders = 100

// rightOutput returns a payment for each order, one a millisecond.
func rightOutput(t *testing.T) (records []*kgo.Record) {
	for sequence := range int64(orders) {
		payment := workload.Charge(workload.Order(sequence))
		value, err := payment.MarshalVT()
		if err != nil {
			t.Fatal(err)
		}
		r := &kgo.Record{
			Key: []byte(payment.CustomerId), Value: value, Timestamp: time.UnixMilli(sequence),
			Headers: []kgo.RecordHeader{{Key: workload.TypeHeader, Value: []byte(workload.PaymentType)}},
		}
		r.Partition = int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(r, workload.Partitions))
		records = append(records, r)
	}
	return records
}

func auditAll(r row, records []*kgo.Record) (float64, error) {
	a := newAudit(r)
	for _, record := range records {
		if err := a.add(record); err != nil {
			return 0, err
		}
	}
	return a.finish(r.backlog)
}

func TestAuditTimesRightOutput(t *testing.T) {
	if rate, err := auditAll(row{backlog: orders}, rightOutput(t)); rate != 1000 || err != nil {
		t.Fatalf("got %v, %v; want 1000 a second", rate, err)
	}
}

func TestAuditFindsEachFault(t *testing.T) {
	type records = []*kgo.Record
	for want, spoil := range map[string]func(*row, records) records{
		"lost":           func(_ *row, rs records) records { return rs[1:] },
		"doubled":        func(_ *row, rs records) records { return slices.Concat(rs[1:], rs[1:2]) },
		"the payment is": func(_ *row, rs records) records { rs[1].Value[len(rs[1].Value)-1]++; return rs },
		"the key is":     func(_ *row, rs records) records { rs[1].Key = nil; return rs },
		"murmur2":        func(_ *row, rs records) records { rs[1].Partition ^= 1; return rs },
		"the headers":    func(_ *row, rs records) records { rs[1].Headers = nil; return rs },
		"has no order":   func(r *row, rs records) records { r.backlog--; return rs },
		"transactional":  func(r *row, rs records) records { r.Transactional = true; return rs },
	} {
		r := row{backlog: orders}
		spoiled := spoil(&r, rightOutput(t))
		if _, err := auditAll(r, spoiled); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAnOrderIsAbout200Bytes(t *testing.T) {
	if size := workload.Order(1_000_000).SizeVT(); size < 195 || size > 205 {
		t.Fatalf("an order has %d bytes", size)
	}
}
