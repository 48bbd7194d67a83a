package main

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// audit checks one run's output, and times it. No run is disturbed, so a
// payment that is repeated is a fault in any mode.
type audit struct {
	row         row
	partitioner kgo.TopicPartitioner
	// latest holds the sequence number of each key's last payment.
	latest map[string]int64
	// appended holds each payment's time, and end the last record's or marker's, in Unix ms.
	appended []int64
	end      int64
}

func newAudit(r row) *audit {
	return &audit{row: r, partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""), latest: map[string]int64{}}
}

func (a *audit) add(record *kgo.Record) error {
	a.end = max(a.end, record.Timestamp.UnixMilli())
	if record.Attrs.IsControl() {
		return nil
	}
	a.appended = append(a.appended, record.Timestamp.UnixMilli())

	var got benchv1.Payment
	if err := got.UnmarshalVT(record.Value); err != nil {
		return err
	}
	want := workload.Charge(workload.Order(got.Sequence))
	wantValue, err := want.MarshalVT()
	if err != nil {
		return err
	}
	previous, seen := a.latest[want.CustomerId]
	a.latest[want.CustomerId] = got.Sequence
	switch {
	case got.Sequence < 0 || got.Sequence >= a.row.backlog:
		return fmt.Errorf("payment %d has no order", got.Sequence)
	case !bytes.Equal(record.Value, wantValue):
		return fmt.Errorf("the payment is {%v}, want {%v}", &got, want)
	case string(record.Key) != want.CustomerId:
		return fmt.Errorf("the key is %q, want %q", record.Key, want.CustomerId)
	case int(record.Partition) != a.partitioner.Partition(record, workload.Partitions):
		return errors.New("the partition is not the one that murmur2 gives")
	case !a.rightHeaders(record.Headers):
		return fmt.Errorf("the headers are %q", record.Headers)
	case seen && got.Sequence <= previous:
		return fmt.Errorf("payment %d follows %d of the same key: doubled or out of order", got.Sequence, previous)
	case record.Attrs.IsTransactional() != a.row.Transactional:
		return fmt.Errorf("transactional is %t, want %t", !a.row.Transactional, a.row.Transactional)
	}
	return nil
}

func (a *audit) rightHeaders(headers []kgo.RecordHeader) bool {
	if a.row.Untyped {
		return len(headers) == 0
	}
	return len(headers) == 1 && headers[0].Key == workload.TypeHeader && string(headers[0].Value) == workload.PaymentType
}

// finish checks that the committed orders have as many payments, and returns
// the payments a second after the first tenth.
func (a *audit) finish(committed int64) (float64, error) {
	if payments := int64(len(a.appended)); payments < committed {
		return 0, fmt.Errorf("%d payments for %d committed orders: some were lost", payments, committed)
	}
	slices.Sort(a.appended)
	warm := a.appended[len(a.appended)/10]
	before, _ := slices.BinarySearch(a.appended, warm+1)
	if before == len(a.appended) {
		return 0, errors.New("the run was too short to time")
	}
	return float64(len(a.appended)-before) * 1000 / float64(a.end-warm), nil
}
