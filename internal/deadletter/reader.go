package deadletter

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
)

const (
	// patience bounds one wait for Kafka. It outlasts the open transaction of a killed service.
	patience  = 45 * time.Second
	readBytes = 64 << 10
)

var errNoAnswer = fmt.Errorf("nothing came from Kafka for %v: a broker is out of reach, or a transaction stays open", patience)

func patiently(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, patience, errNoAnswer)
}

// offsets finds a place in each partition of topic.
func (b *Box) offsets(ctx context.Context, topic admin.Topic, at kafka.Place) ([]int64, error) {
	partitions := make([]kafka.Partition, topic.Partitions)
	for i := range partitions {
		partitions[i] = kafka.Partition{Topic: topic.Name, Number: int32(i)}
	}
	ctx, cancel := patiently(ctx)
	defer cancel()
	found, err := kafka.Retry(ctx, func() (map[kafka.Partition]int64, error) {
		return b.source.Cluster.Offsets(ctx, at, partitions...)
	})
	offsets := make([]int64, len(partitions))
	for i, p := range partitions {
		offsets[i] = found[p]
	}
	return offsets, err
}

// reader follows a topic's committed records, a stretch at a time. After an error it is spent.
type reader struct {
	box      *Box
	topic    admin.Topic
	progress Progress
	// next is where the next stretch starts, in the partitions that are read.
	next map[int32]int64
	// first and end are the bounds of each partition at the last stretch.
	first, end []int64
}

func (b *Box) newReader(topic admin.Topic) *reader {
	r := &reader{box: b, topic: topic, next: map[int32]int64{}}
	for p := range int32(topic.Partitions) {
		r.next[p] = 0
	}
	return r
}

// only has the reader start at these offsets, and leave other partitions alone.
func (r *reader) only(starts map[int32]int64) { r.next = starts }

// advance yields the records up to a bound. It merges partitions by time, which
// also keeps all their fetches busy.
func (r *reader) advance(ctx context.Context, to kafka.Place, yield func(record.Record) error) (err error) {
	if r.end, err = r.box.offsets(ctx, r.topic, to); err != nil {
		return err
	}
	if r.first, err = r.box.offsets(ctx, r.topic, kafka.Earliest); err != nil {
		return err
	}
	var opened []*stretch
	defer func() {
		for _, s := range opened {
			s.close()
		}
	}()
	var done, total int64
	for p, next := range r.next {
		if from := max(next, r.first[p]); from < r.end[p] {
			partition := kafka.Partition{Topic: r.topic.Name, Number: p}
			cursor, err := r.box.fetcher.Open(partition, from)
			if err != nil {
				return err
			}
			opened = append(opened, &stretch{partition: partition, cursor: cursor, end: r.end[p]})
			total, r.next[p] = total+r.end[p]-from, r.end[p]
		}
	}

	var queue []*stretch // the oldest head is last
	enqueue := func(s *stretch) error {
		if len(s.records) == 0 {
			passed, err := s.fill(ctx)
			if done += passed; err == nil && r.progress != nil {
				r.progress(done, total)
			}
			if err != nil || len(s.records) == 0 {
				return err
			}
		}
		at, _ := slices.BinarySearchFunc(queue, s, newerFirst)
		queue = slices.Insert(queue, at, s)
		return nil
	}
	for _, s := range opened {
		if err := enqueue(s); err != nil {
			return err
		}
	}
	for len(queue) > 0 {
		s := queue[len(queue)-1]
		head := s.records[0]
		queue, s.records = queue[:len(queue)-1], s.records[1:]
		if err := yield(head); err != nil {
			return err
		}
		if err := enqueue(s); err != nil {
			return err
		}
	}
	return nil
}

// stretch is what is left to read of one partition.
type stretch struct {
	partition kafka.Partition
	cursor    *kafka.Cursor // nil once it has reached end
	end       int64
	records   []record.Record
}

func newerFirst(a, b *stretch) int {
	return cmp.Or(cmp.Compare(b.records[0].Timestamp(), a.records[0].Timestamp()), cmp.Compare(b.partition.Number, a.partition.Number))
}

// fill leaves no records only at the end. It returns how many offsets it passed.
func (s *stretch) fill(ctx context.Context) (passed int64, err error) {
	for s.cursor != nil && len(s.records) == 0 {
		from := s.cursor.Position()
		ctx, cancel := patiently(ctx)
		batch, err := s.cursor.Read(ctx, readBytes, readBytes)
		cancel()
		if err != nil {
			return passed, fmt.Errorf("%s: %w", s.partition, err)
		}
		for r := range batch.All() {
			if r.Offset() < s.end {
				s.records = append(s.records, r)
			}
		}
		passed += min(s.cursor.Position(), s.end) - from
		if s.cursor.Position() >= s.end {
			s.close() // or the other partitions' fetches would wait behind this one's
		}
	}
	return passed, nil
}

func (s *stretch) close() {
	if s.cursor != nil {
		s.cursor.Close()
		s.cursor = nil
	}
}
