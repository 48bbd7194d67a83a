package kpipe

import (
	"context"
	"time"

	"github.com/kpipe-go/kpipe/internal/binding"
)

// Header is one Kafka record header, with the fields Key string and Value
// []byte. A nil Value is Kafka's null.
type Header = binding.Header

// Record tells a handler where its event was first read. Parking and redrive do not change it.
type Record struct {
	Topic     string
	Partition int32
	Offset    int64
	// Key is nil for a record without one.
	Key       []byte
	Timestamp time.Time
	Headers   []Header
	// Attempt counts from 1, and from 1 again after a redrive.
	Attempt int
}

// call is the runtime's side of a handler's context.
type call interface {
	IsBatch() bool
	Records() []*Record
	SetOutputHeader(key string, value []byte)
}

// RecordFromContext returns the record that a handler was called for. The
// caller may keep and change it. It reports false outside a handler, and in a
// batch handler, which has [RecordsFromContext].
func RecordFromContext(ctx context.Context) (*Record, bool) {
	c, ok := ctx.Value(binding.CallKey{}).(call)
	if !ok || c.IsBatch() {
		return nil, false
	}
	return c.Records()[0], true
}

// RecordsFromContext returns the records of a batch handler's events, index by
// index, or the one record of any other handler. It reports false outside a handler.
func RecordsFromContext(ctx context.Context) ([]*Record, bool) {
	c, ok := ctx.Value(binding.CallKey{}).(call)
	if !ok {
		return nil, false
	}
	return c.Records(), true
}

// SetOutputHeader sets a header on every event that this handler call returns.
// Outside a handler it does nothing. Names that start with "kpipe-" are
// reserved: setting one dead-letters the record.
func SetOutputHeader(ctx context.Context, key, value string) {
	if c, ok := ctx.Value(binding.CallKey{}).(call); ok {
		c.SetOutputHeader(key, []byte(value))
	}
}
