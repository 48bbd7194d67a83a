package kafka

// #include "shim.h"
import "C"

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// prefetchBytes is about what a Fetcher's partitions hold ahead of their readers, together.
const prefetchBytes = 16 << 20

// Fetcher reads committed records from any partitions, each through a [Cursor]
// with a queue of its own, so that one that is not read holds up no other.
type Fetcher struct {
	consumer *confluent.Consumer
	handle   *C.rd_kafka_t
	doorbell *doorbell
	events   *C.rd_kafka_queue_t
	served   chan struct{}

	// assigning guards a field that the binding writes on every (un)assign.
	assigning sync.Mutex
	// topics is the set of those whose metadata has been asked for.
	topics sync.Map

	mu      sync.Mutex
	last    uint32
	cursors map[uint32]*Cursor
}

// NewFetcher returns a fetcher sized for so many partitions. It never joins
// group, but can read its offsets.
func NewFetcher(s *Settings, group string, partitions int) (*Fetcher, error) {
	share := min(max(prefetchBytes/2/max(partitions, 1), 64<<10), 1<<20)
	p := s.consumer(group, properties{
		"max.partition.fetch.bytes":  strconv.Itoa(share),
		"fetch.max.bytes":            strconv.Itoa(prefetchBytes),
		"queued.max.messages.kbytes": strconv.Itoa(share >> 10),
		"queued.min.messages":        strconv.Itoa(share >> 8),
		"fetch.queue.backoff.ms":     "10",
		"fetch.error.backoff.ms":     "100",
		"fetch.wait.max.ms":          "100", // a newly opened partition waits behind the running fetch
	})
	p["enable.partition.eof"] = "true"
	for _, membersOnly := range []string{"group.instance.id", "group.protocol", "group.remote.assignor"} {
		delete(p, membersOnly)
	}

	consumer, handle, err := newConsumer(s, "fetcher", p)
	if err != nil {
		return nil, err
	}
	doorbell, err := newDoorbell()
	if err != nil {
		return nil, errors.Join(err, consumer.Close())
	}
	f := &Fetcher{
		consumer: consumer, handle: handle, doorbell: doorbell, events: C.rd_kafka_queue_get_consumer(handle),
		served: make(chan struct{}), cursors: map[uint32]*Cursor{},
	}
	doorbell.attach(f.events, 0)
	go f.serve()
	return f, nil
}

// serve wakes cursors, whose numbers start at 1.
func (f *Fetcher) serve() {
	defer close(f.served)
	for number, open := uint32(0), true; open; number, open = f.doorbell.wait() {
		// Client-wide events only repeat the log, but would pile up.
		for number == 0 && f.consumer.Poll(0) != nil {
		}
		f.mu.Lock()
		cursor := f.cursors[number]
		f.mu.Unlock()
		if cursor != nil {
			select {
			case cursor.wake <- struct{}{}:
			default:
			}
		}
	}
}

// Committed returns the group's offset, with Next below zero if it has none.
// It waits, for a few seconds, while a transaction that holds one is open.
func (f *Fetcher) Committed(partition Partition) (Offset, error) {
	results, err := f.consumer.Committed([]confluent.TopicPartition{partition.at(0)}, 2000)
	if err == nil {
		err = results[0].Error
	}
	if err != nil {
		return Offset{}, fmt.Errorf("read the committed offset of %s: %w", partition, err)
	}
	offset := Offset{Partition: partition, Next: int64(results[0].Offset), LeaderEpoch: -1}
	if results[0].Metadata != nil {
		offset.Metadata = *results[0].Metadata
	}
	if results[0].LeaderEpoch != nil {
		offset.LeaderEpoch = *results[0].LeaderEpoch
	}
	return offset, nil
}

// Close must follow the Close of every cursor.
func (f *Fetcher) Close() {
	f.doorbell.silence()
	<-f.served
	releaseQueue(f.events)
	f.doorbell.close()
	_ = f.consumer.Close() // fails only when called twice
}
