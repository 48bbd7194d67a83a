package kafka

// #include "shim.h"
import "C"

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync"
	"unsafe"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kpipe-go/kpipe/internal/record"
)

// ErrOutOfRange says that a partition no longer has a cursor's position.
var ErrOutOfRange = errors.New("the position is outside the partition's log")

// maxRead is the most records that cross cgo at once.
const maxRead = 256

// A stagingBuffer takes records whose size is known only once they are copied.
type stagingBuffer [128 << 10]byte

var stagingBuffers = sync.Pool{New: func() any { return new(stagingBuffer) }}

// Cursor reads one partition in order. It is for one goroutine.
type Cursor struct {
	fetcher   *Fetcher
	partition Partition
	number    uint32
	queue     *C.rd_kafka_queue_t
	wake      chan struct{}
	next      int64
	// taken are messages out of the queue but not yet read; they alias buffer.
	taken  []*C.rd_kafka_message_t
	buffer [maxRead]*C.rd_kafka_message_t
}

// Open starts to fetch at offset. A partition has one open cursor at most.
func (f *Fetcher) Open(partition Partition, offset int64) (*Cursor, error) {
	topic := C.CString(partition.Topic)
	defer C.free(unsafe.Pointer(topic))
	queue := C.rd_kafka_queue_get_partition(f.handle, topic, C.int32_t(partition.Number))
	if queue == nil {
		return nil, fmt.Errorf("open %s: librdkafka has no queue for it", partition)
	}
	c := &Cursor{fetcher: f, partition: partition, queue: queue, wake: make(chan struct{}, 1), next: offset}
	f.mu.Lock()
	f.last++
	c.number = f.last
	f.cursors[c.number] = c
	f.mu.Unlock()

	// This keeps the queue from being forwarded to the client's shared one.
	C.rd_kafka_queue_forward(queue, nil)
	f.doorbell.attach(queue, c.number)
	// Unasked, librdkafka looks for a new topic's leaders only once a second.
	if _, known := f.topics.Load(partition.Topic); !known {
		if _, err := f.consumer.GetMetadata(&partition.Topic, false, 1000); err == nil {
			f.topics.Store(partition.Topic, struct{}{})
		}
	}
	f.assigning.Lock()
	defer f.assigning.Unlock()
	if err := f.consumer.IncrementalAssign([]confluent.TopicPartition{partition.at(offset)}); err != nil {
		c.release()
		return nil, fmt.Errorf("open %s: %w", partition, err)
	}
	return c, nil
}

// Position is the offset below which every record has been returned.
func (c *Cursor) Position() int64 { return c.next }

// Read waits for records, and returns at least one and otherwise no more than
// the limits allow. It returns none when Position moves past offsets that hold
// no committed record. The batch is the caller's.
func (c *Cursor) Read(ctx context.Context, maxRecords, maxBytes int) (record.Batch, error) {
	for {
		if err := ctx.Err(); err != nil {
			return nil, context.Cause(ctx)
		}
		if len(c.taken) == 0 && !c.take() {
			select {
			case <-c.wake:
			case <-ctx.Done():
			}
			continue
		}
		first := c.taken[0]
		if first.err == 0 && int64(first.offset) >= c.next {
			return c.pack(maxRecords, maxBytes), nil
		}

		// Not a record, or one that the client fetched again.
		code, offset := confluent.ErrorCode(first.err), int64(first.offset)
		text := C.GoString(C.rd_kafka_message_errstr(first))
		C.rd_kafka_message_destroy(first)
		c.taken = c.taken[1:]
		switch code {
		case confluent.ErrNoError:
		case confluent.ErrPartitionEOF:
			if offset > c.next {
				c.next = offset
				return nil, nil
			}
		case confluent.ErrAutoOffsetReset, confluent.ErrOffsetOutOfRange, confluent.ErrLogTruncation:
			return nil, fmt.Errorf("read %s at offset %d: %w: %s", c.partition, c.next, ErrOutOfRange, text)
		default:
			// librdkafka would go on, and past a batch that it cannot read.
			return nil, fmt.Errorf("read %s at offset %d: %w", c.partition, c.next, confluent.NewError(code, text, false))
		}
	}
}

func (c *Cursor) take() bool {
	count := C.rd_kafka_consume_batch_queue(c.queue, 0, &c.buffer[0], maxRead)
	c.taken = c.buffer[:max(count, 0)]
	return count > 0
}

func (c *Cursor) pack(maxRecords, maxBytes int) record.Batch {
	staging := stagingBuffers.Get().(*stagingBuffer)
	defer stagingBuffers.Put(staging)
	batch, needed := c.packInto(staging[:min(max(maxBytes, 1), len(staging))], min(len(c.taken), maxRecords))
	if len(batch) > 0 {
		return bytes.Clone(batch)
	}
	batch, _ = c.packInto(make([]byte, needed), 1)
	return batch
}

func (c *Cursor) packInto(buffer []byte, most int) (batch []byte, needed int) {
	packed := C.kpipe_pack(&c.taken[0], C.size_t(most), (*C.char)(unsafe.Pointer(&buffer[0])), C.size_t(len(buffer)))
	if packed.count == 0 {
		return nil, int(packed.bytes)
	}
	c.next = int64(packed.last_offset) + 1
	clear(c.taken[:packed.count])
	c.taken = c.taken[packed.count:]
	return buffer[:packed.bytes], 0
}

// Close stops fetching and frees what was fetched ahead.
func (c *Cursor) Close() {
	c.fetcher.assigning.Lock()
	// It fails only for a partition that is not assigned.
	_ = c.fetcher.consumer.IncrementalUnassign([]confluent.TopicPartition{c.partition.at(0)})
	c.fetcher.assigning.Unlock()
	for len(c.taken) > 0 || c.take() {
		for _, message := range c.taken {
			C.rd_kafka_message_destroy(message)
		}
		c.taken = nil
	}
	c.release()
}

func (c *Cursor) release() {
	releaseQueue(c.queue)
	c.fetcher.mu.Lock()
	delete(c.fetcher.cursors, c.number)
	c.fetcher.mu.Unlock()
}
