package invoke

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

// call is a handler's context. Most handlers never look at the deadline, so
// its timer is made only when one does.
type call struct {
	parent   context.Context
	one      origin
	many     *[]origin // of a batch
	ended    atomic.Bool
	deadline time.Time
	timed    atomic.Pointer[timedContext]
	headers  atomic.Pointer[[]binding.Header]
}

// origin is what a context, which can outlive the task, keeps of it.
type origin struct {
	source  *Source
	record  record.Record
	attempt int32
}

func (item *Item) origin() origin {
	return origin{item.Source, item.Task.Record, item.Task.Attempts + 1}
}

type timedContext struct {
	context.Context
	cancel context.CancelFunc
}

func (c *call) timedContext() context.Context {
	if c.timed.Load() == nil {
		ctx, cancel := context.WithDeadline(c.parent, c.deadline)
		if !c.timed.CompareAndSwap(nil, &timedContext{ctx, cancel}) {
			cancel()
		}
	}
	timed := c.timed.Load()
	if c.ended.Load() {
		timed.cancel()
	}
	return timed
}

// end cancels the context, as the handler has returned.
func (c *call) end() {
	c.ended.Store(true)
	if timed := c.timed.Load(); timed != nil {
		timed.cancel()
	}
}

func (c *call) Deadline() (time.Time, bool) { return c.deadline, true }
func (c *call) Done() <-chan struct{}       { return c.timedContext().Done() }

func (c *call) Err() error {
	if c.timed.Load() == nil && !c.ended.Load() && c.parent.Err() == nil && time.Until(c.deadline) > 0 {
		return nil
	}
	return c.timedContext().Err()
}

func (c *call) Value(key any) any {
	if key == (binding.CallKey{}) {
		return c
	}
	if timed := c.timed.Load(); timed != nil {
		return timed.Value(key)
	}
	return c.parent.Value(key)
}

// IsBatch and Records serve kpipe.RecordFromContext and kpipe.RecordsFromContext.
func (c *call) IsBatch() bool { return c.many != nil }

func (c *call) Records() []*kpipe.Record {
	if c.many == nil {
		return []*kpipe.Record{c.one.describe()}
	}
	records := make([]*kpipe.Record, len(*c.many))
	for i, o := range *c.many {
		records[i] = o.describe()
	}
	return records
}

func (o origin) describe() *kpipe.Record {
	r := &kpipe.Record{
		Topic: o.source.Topic, Partition: o.record.Partition(), Offset: o.record.Offset(),
		Key: bytes.Clone(o.record.Key()), Attempt: int(o.attempt),
	}
	if o.record.TimeType() != record.NoTime {
		r.Timestamp = time.UnixMilli(o.record.Timestamp())
	}
	for name, value := range o.record.Headers() {
		r.Headers = append(r.Headers, kpipe.Header{Key: string(name), Value: bytes.Clone(value)})
	}
	return r
}

// SetOutputHeader serves kpipe.SetOutputHeader.
func (c *call) SetOutputHeader(key string, value []byte) {
	for {
		old := c.headers.Load()
		if c.headers.CompareAndSwap(old, new(binding.WithHeader(headersIn(old), key, value))) {
			return
		}
	}
}

func headersIn(p *[]binding.Header) []binding.Header {
	if p == nil {
		return nil
	}
	return *p
}
