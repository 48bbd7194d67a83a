package main

import (
	"errors"
	"fmt"
	"hash/maphash"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// answers holds each order's right payment in brief, by sequence number.
// Working it out again for every run would take longer than reading the output.
type answers []answer

type answer struct {
	// digest is that of the payment's key and value.
	digest uint64
	// customer numbers the key, from 0 up to workload.Keys.
	customer int32
}

var seed = maphash.MakeSeed()

func digest(key, value []byte) uint64 {
	return maphash.Comparable(seed, [2]uint64{maphash.Bytes(seed, key), maphash.Bytes(seed, value)})
}

// learn adds the order's answer, if it is the next one.
func (as *answers) learn(order *benchv1.Order) error {
	if order.Sequence != int64(len(*as)) {
		return nil
	}
	value, err := workload.Charge(order).MarshalVT()
	customer, numberErr := strconv.Atoi(strings.TrimPrefix(order.CustomerId, workload.CustomerPrefix))
	*as = append(*as, answer{digest([]byte(order.CustomerId), value), int32(customer)})
	return errors.Join(err, numberErr)
}

// audit checks one run's output, and times it. No run is killed, so a payment
// that is repeated is a fault in any mode.
type audit struct {
	workload.Variant
	// answers has one for each order of the run.
	answers     answers
	partitioner kgo.TopicPartitioner
	// redriven is how many of the first orders come back as dead letters. They
	// keep their order among themselves, as do the rest.
	redriven int64
	// after holds, by customer, the least sequence number that may come next.
	after, afterRedriven [workload.Keys]int64
	// paid holds each order's payment's time or 0, and end the last record's or marker's, in Unix ms.
	paid     []int64
	end      int64
	payments int64
}

func newAudit(v workload.Variant, orders answers) *audit {
	return &audit{
		Variant: v, answers: orders, paid: make([]int64, len(orders)),
		partitioner: kgo.StickyKeyPartitioner(nil).ForTopic(""),
	}
}

func (a *audit) add(record *kgo.Record) error {
	a.end = max(a.end, record.Timestamp.UnixMilli())
	if record.Attrs.IsControl() {
		return nil
	}
	var got benchv1.Payment
	if err := got.UnmarshalVT(record.Value); err != nil {
		return err
	}
	sequence := got.Sequence
	if sequence < 0 || sequence >= int64(len(a.answers)) {
		return fmt.Errorf("payment %d has no order", sequence)
	}
	want := a.answers[sequence]
	after := &a.after[want.customer]
	if sequence < a.redriven {
		after = &a.afterRedriven[want.customer]
	}
	switch {
	case digest(record.Key, record.Value) != want.digest:
		return wrongPayment(record, sequence)
	case int(record.Partition) != a.partitioner.Partition(record, workload.Partitions):
		return errors.New("the partition is not the one that murmur2 gives")
	case !a.rightHeaders(record.Headers):
		return fmt.Errorf("the headers are %q", record.Headers)
	case a.paid[sequence] != 0:
		return fmt.Errorf("payment %d is doubled", sequence)
	case sequence < *after:
		return fmt.Errorf("payment %d follows %d of the same key: out of order", sequence, *after-1)
	case record.Attrs.IsTransactional() != a.Transactional:
		return fmt.Errorf("transactional is %t, want %t", !a.Transactional, a.Transactional)
	}
	*after = sequence + 1
	a.paid[sequence] = record.Timestamp.UnixMilli()
	a.payments++
	return nil
}

func wrongPayment(record *kgo.Record, sequence int64) error {
	want := workload.Charge(workload.Order(sequence))
	if string(record.Key) != want.CustomerId {
		return fmt.Errorf("the key is %q, want %q", record.Key, want.CustomerId)
	}
	return fmt.Errorf("the payment is %q, want {%v}", record.Value, want)
}

func (a *audit) rightHeaders(headers []kgo.RecordHeader) bool {
	if a.Untyped {
		return len(headers) == 0
	}
	return len(headers) == 1 && headers[0].Key == workload.TypeHeader && string(headers[0].Value) == workload.PaymentType
}

// complete checks that there are payments for at least so many orders.
func (a *audit) complete(orders int64) error {
	if a.payments < orders {
		return fmt.Errorf("%d payments for %d orders: some were lost", a.payments, orders)
	}
	return nil
}

// pace returns the payments a second from the first tenth to the very end, and
// how long the last hundredth took.
func (a *audit) pace() (perSecond float64, tail time.Duration, err error) {
	times := slices.DeleteFunc(slices.Clone(a.paid), func(at int64) bool { return at == 0 })
	slices.Sort(times)
	warm := times[len(times)/10]
	before, _ := slices.BinarySearch(times, warm+1)
	if before == len(times) {
		return 0, 0, errors.New("the run was too short to time")
	}
	perSecond = float64(len(times)-before) * 1000 / float64(a.end-warm)
	return perSecond, millis(a.end - times[len(times)*99/100]), nil
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
