package kafka

// #include "shim.h"
import "C"

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"syscall"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// prefetchBytes is about what a Fetcher's partitions hold ahead of their readers, together.
const prefetchBytes = 16 << 20

// Fetcher reads committed records from any partitions, each through a [Cursor]
// with a queue of its own, so that one that is not read holds up no other.
type Fetcher struct {
	consumer *confluent.Consumer
	handle   *C.rd_kafka_t
	// librdkafka writes a cursor's number to this pipe when its queue stops being empty.
	wakeups   *os.File
	wakeupsFD int
	served    chan struct{}

	// assigning guards a field that the binding writes on every (un)assign.
	assigning sync.Mutex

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

	var pipe [2]int
	if err := syscall.Pipe(pipe[:]); err != nil {
		return nil, fmt.Errorf("open a pipe: %w", err)
	}
	for _, fd := range pipe {
		syscall.CloseOnExec(fd)
		_ = syscall.SetNonblock(fd, true) // cannot fail on a fresh pipe
	}
	f := &Fetcher{
		wakeups: os.NewFile(uintptr(pipe[0]), "wakeups"), wakeupsFD: pipe[1],
		served: make(chan struct{}), cursors: map[uint32]*Cursor{},
	}
	var err error
	if f.consumer, f.handle, err = newConsumer(s, "fetcher", p); err != nil {
		_, _ = f.wakeups.Close(), syscall.Close(f.wakeupsFD)
		return nil, err
	}
	_ = f.wakeups.SetReadDeadline(time.Now())
	go f.serve()
	return f, nil
}

// serve wakes cursors until the pipe is closed.
func (f *Fetcher) serve() {
	defer close(f.served)
	reader := bufio.NewReader(f.wakeups)
	var number [4]byte
	for {
		if _, err := reader.Peek(len(number)); os.IsTimeout(err) {
			// Client-wide events only repeat the log, but would pile up.
			for f.consumer.Poll(0) != nil {
			}
			_ = f.wakeups.SetReadDeadline(time.Now().Add(time.Second))
			continue
		}
		if _, err := io.ReadFull(reader, number[:]); err != nil {
			return
		}
		f.mu.Lock()
		cursor := f.cursors[binary.NativeEndian.Uint32(number[:])]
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
	_ = syscall.Close(f.wakeupsFD)
	<-f.served
	_, _ = f.wakeups.Close(), f.consumer.Close()
}
