// Package publish writes events for callers that wait for Kafka's verdict.
package publish

import (
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

const (
	// timeout bounds a call whose context does not.
	timeout = 30 * time.Second
	// maxPendingBytes bounds what all calls together have waiting for Kafka, and so one call too.
	maxPendingBytes = 128 << 20
	// usualBatchBytes is the batch size of topics that allow at least so much.
	usualBatchBytes = 1_000_000
)

var (
	errClosed  = errors.New("the producer is closed")
	errTimeout = fmt.Errorf("no answer from Kafka within %v: %w", timeout, context.DeadlineExceeded)
)

// Config is fixed for a publisher's life.
type Config struct {
	Settings *kafka.Settings
	Cluster  *admin.Cluster
	Names    schema.Names
	// TransactionalID is this publisher's alone.
	TransactionalID string
}

// Publisher is a kpipe.Publisher. It is safe for concurrent use.
type Publisher struct {
	config  Config
	room    *semaphore.Weighted // of maxPendingBytes
	scratch sync.Pool           // of *wire.Scratch
	// open ends when Close has run out of patience.
	open  context.Context
	abort context.CancelCauseFunc
	calls sync.WaitGroup

	mu      sync.RWMutex
	closed  bool
	outputs map[protoreflect.MessageDescriptor]*output
	writers map[route]writer
}

// output is how one type of message is published.
type output struct {
	encoder *wire.Encoder
	route   route
}

// route picks a writer. A producer has one batch size, so topics that take
// less than the usual have producers of their own.
type route struct {
	atomic     bool
	batchBytes int
}

// writer gives Kafka's verdict on a batch. It calls release once it no longer
// holds the records, which can be after it has returned.
type writer interface {
	write(ctx context.Context, batch record.Batch, release func()) error
	close()
}

// New connects to nothing yet.
func New(config Config) *Publisher {
	p := &Publisher{
		config: config, room: semaphore.NewWeighted(maxPendingBytes),
		scratch: sync.Pool{New: func() any { return new(wire.Scratch) }},
		outputs: map[protoreflect.MessageDescriptor]*output{}, writers: map[route]writer{},
	}
	p.open, p.abort = context.WithCancelCause(context.Background())
	return p
}

// Publish implements kpipe.Publisher.
func (p *Publisher) Publish(ctx context.Context, messages ...proto.Message) error {
	if !p.enter() {
		return errClosed
	}
	defer p.calls.Done()
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, errTimeout)
	defer cancel()
	defer context.AfterFunc(p.open, cancel)()

	batch, route, err := p.encode(ctx, messages)
	if err != nil || len(batch) == 0 {
		return err
	}
	size := int64(len(batch))
	if size > maxPendingBytes {
		return fmt.Errorf("one publish may hold %d bytes, and this one has %d: split it", maxPendingBytes, size)
	}
	if err := p.room.Acquire(ctx, size); err != nil {
		return context.Cause(ctx)
	}
	return p.writerFor(route).write(ctx, batch, func() {
		record.Recycle(batch)
		p.room.Release(size)
	})
}

func (p *Publisher) enter() bool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if !p.closed {
		p.calls.Add(1)
	}
	return !p.closed
}

func (p *Publisher) encode(ctx context.Context, messages []proto.Message) (record.Batch, route, error) {
	scratch := p.scratch.Get().(*wire.Scratch)
	defer p.scratch.Put(scratch)
	batch, shared := record.NewBatch(), route{batchBytes: math.MaxInt}
	for i, message := range messages {
		out, err := p.outputFor(ctx, message)
		if err == nil {
			batch, err = out.encoder.Append(batch, scratch, message, binding.PublishHeaders(ctx), nil)
		}
		if err != nil {
			if len(messages) > 1 {
				err = fmt.Errorf("message %d of %d: %w", i+1, len(messages), err)
			}
			return nil, shared, err
		}
		shared = route{shared.atomic || out.route.atomic, min(shared.batchBytes, out.route.batchBytes)}
	}
	return batch, shared, nil
}

// outputFor checks a type's schema and topics on its first use.
func (p *Publisher) outputFor(ctx context.Context, message proto.Message) (*output, error) {
	if message == nil {
		return nil, errors.New("the message is nil")
	}
	descriptor := message.ProtoReflect().Descriptor()
	p.mu.RLock()
	out := p.outputs[descriptor]
	p.mu.RUnlock()
	if out != nil {
		return out, nil
	}

	model, err := schema.ReadOutput(descriptor)
	if err != nil {
		return nil, err
	}
	wanted := admin.EventTopics{}
	wanted.AddOutput(p.config.Names, model)
	topics, err := p.config.Cluster.EventTopics(ctx, wanted)
	if err != nil {
		return nil, err
	}
	out = &output{
		route: route{model.Atomic, min(topics.MaxBytes(), usualBatchBytes)},
		encoder: wire.NewEncoder(model, func(topic string) wire.Destination {
			topic = p.config.Names.Topic(topic)
			return wire.Destination{Topic: topic, MaxBytes: topics[topic].MaxBytes()}
		}),
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.outputs[descriptor] = out
	return out, nil
}

func (p *Publisher) writerFor(r route) writer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.writers[r] == nil {
		if r.atomic {
			id := fmt.Sprintf("%s.%d", p.config.TransactionalID, r.batchBytes)
			p.writers[r] = newGroupWriter(kafka.NewTransactor(p.config.Settings, id, r.batchBytes))
		} else {
			p.writers[r] = &plainWriter{settings: p.config.Settings, batchBytes: r.batchBytes}
		}
	}
	return p.writers[r]
}

// Close refuses new calls and waits for those under way. If ctx ends first,
// they fail, and so does Close.
func (p *Publisher) Close(ctx context.Context) error {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	patient := context.AfterFunc(ctx, func() { p.abort(errClosed) })
	var err error
	if p.calls.Wait(); !patient() {
		err = fmt.Errorf("close the producer: %w", context.Cause(ctx))
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	for _, w := range p.writers {
		w.close()
	}
	clear(p.writers)
	return err
}

func unknown(cause error) error { return fmt.Errorf("%w: %w", kpipe.ErrOutcomeUnknown, cause) }
