package main

import (
	"bytes"
	"errors"
	"fmt"
	"hash/maphash"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kpipe-go/kpipe/bench/workload"
)

// answers holds each right payment in brief, by sequence number. Working it out
// again for every run would take longer than reading the output.
type answers []answer

type answer struct {
	// digest is that of the payment's key and value.
	digest uint64
	// customer is below workload.Customers.
	customer int32
}

var seed = maphash.MakeSeed()

func digest(key, value []byte) uint64 {
	return maphash.Comparable(seed, [2]uint64{maphash.Bytes(seed, key), maphash.Bytes(seed, value)})
}

// sequenceOf reads field 1 of any event, which every encoder here writes first, unless it is 0.
func sequenceOf(value []byte) int64 {
	number, _, size := protowire.ConsumeTag(value)
	if size < 0 || number != 1 {
		return 0
	}
	sequence, _ := protowire.ConsumeVarint(value[size:])
	return int64(sequence)
}

var javaPartitioner = kgo.StickyKeyPartitioner(nil).ForTopic("")

// murmur2 places a record with a key as Java's client does.
func murmur2(record *kgo.Record, partitions int32) int32 {
	return int32(javaPartitioner.Partition(record, int(partitions)))
}

// audit checks one run's output. No run is killed, so a payment that is repeated
// is a fault in any mode.
type audit struct {
	workload.Variant
	answers answers
	headers []kgo.RecordHeader
	// ordered says that a customer's payments must keep their order.
	ordered bool
	// redriven is how many of the first orders come back as dead letters. They
	// keep their order among themselves, as do the rest.
	redriven int64
	// after holds, by customer, the least sequence number that may come next.
	after, afterRedriven [workload.Customers]int64
	// paid holds each payment's time or 0, and end the last record's or marker's, in Unix ms.
	paid     []int64
	end      int64
	payments int64
	// compressed says that a batch had the variant's codec. One that would not shrink may have none.
	compressed bool
}

var codecNumbers = map[string]kgo.CompressionCodecType{"": kgo.CodecNone, "zstd": kgo.CodecZstd, "lz4": kgo.CodecLz4}

func newAudit(v workload.Variant, right answers) *audit {
	_, paymentType := v.Event.Types()
	return &audit{
		Variant: v, answers: right, headers: headersOf(paymentType, v.Headers),
		ordered: v.Event != workload.Keyless && v.Callers == 0, paid: make([]int64, len(right)),
	}
}

func (a *audit) add(record *kgo.Record) error {
	at := record.Timestamp.UnixMilli()
	a.end = max(a.end, at)
	if record.Attrs.IsControl() {
		return nil
	}
	sequence := sequenceOf(record.Value)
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
		return fmt.Errorf("payment %d is wrong: its key is %q, and its value %.200q", sequence, record.Key, record.Value)
	case record.Key != nil && record.Partition != murmur2(record, a.PartitionCount()):
		return errors.New("the partition is not the one that murmur2 gives")
	case !a.rightHeaders(record.Headers):
		return fmt.Errorf("the headers are %q", record.Headers)
	case a.paid[sequence] != 0:
		return fmt.Errorf("payment %d is doubled", sequence)
	case a.ordered && sequence < *after:
		return fmt.Errorf("payment %d follows %d of the same key: out of order", sequence, *after-1)
	case record.Attrs.IsTransactional() != a.Transactional:
		return fmt.Errorf("transactional is %t, want %t", !a.Transactional, a.Transactional)
	}
	*after = sequence + 1
	a.paid[sequence] = at
	a.payments++
	a.compressed = a.compressed || kgo.CompressionCodecType(record.Attrs.CompressionType()) == codecNumbers[a.Codec]
	return nil
}

// rightHeaders allows any order.
func (a *audit) rightHeaders(headers []kgo.RecordHeader) bool {
	for _, want := range a.headers {
		if !slices.ContainsFunc(headers, func(h kgo.RecordHeader) bool { return h.Key == want.Key && bytes.Equal(h.Value, want.Value) }) {
			return false
		}
	}
	return len(headers) == len(a.headers)
}

// complete checks that no payment is missing.
func (a *audit) complete() error {
	if a.payments < int64(len(a.answers)) {
		return fmt.Errorf("%d payments of %d: some were lost", a.payments, len(a.answers))
	}
	return nil
}

// progress is what a program that was stopped midway has told Kafka.
type progress struct {
	committed offsets
	// parked holds the unfinished orders that kpipe has stored, by sequence number.
	parked map[int64]bool
	// ranges says that a commit's metadata, which is not read, may list finished orders past its offset.
	ranges bool
}

// agrees checks the output of a run that was stopped midway against its progress.
func (a *audit) agrees(in *input, p progress) error {
	if len(p.committed) == 0 || p.committed.sum() == 0 && !p.ranges {
		return errors.New("no offset was committed")
	}
	if !a.compressed {
		return fmt.Errorf("no payment has the codec %q", a.Codec)
	}
	each := in.paymentsEach()
	for partition, orders := range in.placed {
		committed := p.committed[partition]
		for offset, order := range orders {
			first := int64(order) * each
			switch paid := a.paid[first : first+each]; {
			case int64(offset) < committed && slices.Contains(paid, 0) && !p.parked[int64(order)]:
				return fmt.Errorf("order %d is committed and has no payment: it was lost", order)
			case int64(offset) >= committed && a.Transactional && !p.ranges && slices.Max(paid) != 0:
				return fmt.Errorf("order %d has a payment, but its offset was not in the transaction", order)
			}
		}
	}
	var unpaid [workload.Customers]bool
	for sequence, want := range a.answers {
		if a.paid[sequence] == 0 {
			unpaid[want.customer] = true
		} else if a.ordered && unpaid[want.customer] {
			return fmt.Errorf("payment %d skipped an earlier one of its key", sequence)
		}
	}
	return nil
}
