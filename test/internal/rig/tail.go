package rig

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"
)

// Tail follows a topic from its start, as a read_committed reader.
type Tail struct {
	env    *Env
	topic  string
	client *kgo.Client

	mu      sync.Mutex
	records []*kgo.Record
	// arrivals says when each of records was read.
	arrivals []time.Time
	next     map[int32]int64
}

// Tail returns the reader of a topic, and starts it at first use. The topic need not exist yet.
func (e *Env) Tail(topic string) *Tail {
	e.t.Helper()
	if tail, ok := e.tails[topic]; ok {
		return tail
	}
	tail := &Tail{env: e, topic: topic, next: map[int32]int64{}}
	e.tails[topic] = tail
	tail.client = e.connect(
		kgo.ConsumeTopics(e.Name(topic)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.KeepControlRecords(), // They show when the end of a partition is reached.
		kgo.FetchMaxWait(500*time.Millisecond),
	)
	go tail.follow(e.ctx)
	return tail
}

func (t *Tail) follow(ctx context.Context) {
	for ctx.Err() == nil {
		fetches := t.client.PollFetches(ctx)
		now := time.Now()
		t.mu.Lock()
		for record := range fetches.RecordsAll() {
			t.next[record.Partition] = record.Offset + 1
			if !record.Attrs.IsControl() {
				t.records, t.arrivals = append(t.records, record), append(t.arrivals, now)
			}
		}
		t.mu.Unlock()
	}
}

// Seen returns the records read so far, in order within each partition.
func (t *Tail) Seen() []*kgo.Record {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.records)
}

// Arrivals returns when each record of Seen was read.
func (t *Tail) Arrivals() []time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.arrivals)
}

// Await waits until n or more records are read, and returns them.
func (t *Tail) Await(n int) []*kgo.Record {
	t.env.t.Helper()
	t.env.Eventually(func() error {
		if got := len(t.Seen()); got < n {
			return fmt.Errorf("%s holds %d records, waiting for %d", t.topic, got, n)
		}
		return nil
	})
	return t.Seen()
}

// All waits for open transactions to end, and returns every committed record.
func (t *Tail) All() []*kgo.Record {
	t.env.t.Helper()
	ends := t.env.Ends(t.topic)
	t.env.Eventually(func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		for partition, end := range ends {
			if t.next[int32(partition)] < end {
				if t.next[int32(partition)] == 0 {
					t.client.ForceMetadataRefresh() // The partition may be new.
				}
				return fmt.Errorf("%s is read up to %v, and ends at %v: is a transaction open?", t.topic, t.next, ends)
			}
		}
		return nil
	})
	return t.Seen()
}

// Exactly is All for a topic that must hold n records.
func (t *Tail) Exactly(n int) []*kgo.Record {
	t.env.t.Helper()
	records := t.All()
	if len(records) != n {
		var headers []string
		for _, record := range records[:min(len(records), 3)] {
			headers = append(headers, fmt.Sprintf("%.600q", record.Headers))
		}
		t.env.t.Fatalf("%s holds %d records, want %d; the first have the headers %s", t.topic, len(records), n, headers)
	}
	return records
}

// Header returns the last value that a record has for a header, or "".
func Header(record *kgo.Record, key string) string {
	for _, header := range slices.Backward(record.Headers) {
		if header.Key == key {
			return string(header.Value)
		}
	}
	return ""
}

// Decode parses records whose type header must name T.
func Decode[T any, M interface {
	*T
	proto.Message
}](e *Env, records []*kgo.Record) []M {
	e.t.Helper()
	events := make([]M, len(records))
	for i, record := range records {
		events[i] = new(T)
		if got, want := Header(record, TypeHeader), string(proto.MessageName(events[i])); got != want {
			e.t.Fatalf("%s offset %d has the type %q, want %q", record.Topic, record.Offset, got, want)
		}
		if err := proto.Unmarshal(record.Value, events[i]); err != nil {
			e.t.Fatalf("%s offset %d: %v", record.Topic, record.Offset, err)
		}
	}
	return events
}
