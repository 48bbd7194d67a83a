package pool

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/invoke"
	"github.com/kpipe-go/kpipe/internal/record"
)

// ErrDropped says that an ownership has ended.
var ErrDropped = errors.New("the partition's work was discarded")

// Partition is one unbroken ownership. Room, Admit and WaitIdle are for one goroutine.
type Partition struct {
	Source  engine.Source
	TopicID [16]byte
	// Committed is the last offset that Kafka confirmed.
	Committed atomic.Int64

	pool           *Pool
	core           *engine.Partition
	source         invoke.Source
	router         *invoke.Router
	changed        signal
	dropped        chan struct{}
	cancelHandlers context.CancelFunc
	interrupt      func(error)
	tasks          []*engine.Task
}

// NewStart is engine.NewStart.
func (p *Pool) NewStart(source engine.Source) *engine.Start { return p.engine.NewStart(source) }

// Open begins an ownership. Handlers' contexts take their values from ctx.
// interrupt is told when feeding should end: a record is stuck, or ErrDropped.
func (p *Pool) Open(ctx context.Context, start *engine.Start, topicID [16]byte, interrupt func(error)) *Partition {
	source := start.Source()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	partition := &Partition{
		Source: source, TopicID: topicID, pool: p,
		source: invoke.Source{Context: ctx, Topic: source.Topic, TopicID: topicID, Stop: interrupt},
		router: p.service.Router(source.Topic), changed: newSignal(), dropped: make(chan struct{}),
		cancelHandlers: cancel, interrupt: interrupt,
	}
	partition.Committed.Store(start.Position.Offset)
	p.update(func(now engine.Time) {
		partition.core = p.engine.Open(start, now)
		p.partitions[partition.core] = partition
	})
	return partition
}

// await returns once done, which runs under the lock, reports true.
func (p *Partition) await(ctx context.Context, done func() bool) error {
	for {
		var ok bool
		p.pool.update(func(engine.Time) {
			if ok = done(); !ok {
				p.pool.engine.Watch(p.core)
			}
		})
		if ok {
			return nil
		}
		select {
		case <-p.changed:
		case <-p.dropped:
			return ErrDropped
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Room waits until the window can take more, and says how much.
func (p *Partition) Room(ctx context.Context) (records, bytes int, err error) {
	err = p.await(ctx, func() bool {
		records, bytes = p.pool.engine.Room(p.core)
		return records > 0
	})
	return records, bytes, err
}

// Admit takes the batch, which holds every record below next that was not admitted before.
func (p *Partition) Admit(batch record.Batch, next int64) {
	for rec := range batch.All() {
		p.tasks = append(p.tasks, p.router.Task(rec))
	}
	p.pool.update(func(engine.Time) { p.pool.engine.Admit(p.core, p.tasks, next) })
	clear(p.tasks)
	p.tasks = p.tasks[:0]
}

// Drain is engine.Drain.
func (p *Partition) Drain() { p.pool.update(func(engine.Time) { p.pool.engine.Drain(p.core) }) }

// Halt lets nothing more start, and cancels the handlers that run.
func (p *Partition) Halt() {
	p.pool.update(func(engine.Time) { p.pool.engine.Halt(p.core) })
	p.cancelHandlers()
}

// WaitIdle follows Drain or Halt.
func (p *Partition) WaitIdle(ctx context.Context) error { return p.await(ctx, p.core.Idle) }

// Drop ends the ownership at once, and discards what no checkpoint has taken.
func (p *Partition) Drop() {
	p.pool.update(func(engine.Time) {
		if !p.core.Dropped() {
			p.pool.engine.Drop(p.core)
			delete(p.pool.partitions, p.core)
			close(p.dropped)
		}
	})
	p.cancelHandlers()
	p.interrupt(ErrDropped)
}

// Dropped reports whether the ownership has ended.
func (p *Partition) Dropped() bool {
	select {
	case <-p.dropped:
		return true
	default:
		return false
	}
}
