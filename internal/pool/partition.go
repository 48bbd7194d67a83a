package pool

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/invoke"
)

// ErrDropped says that an ownership has ended.
var ErrDropped = errors.New("the partition's work was discarded")

// Partition is one unbroken ownership.
type Partition struct {
	Source engine.Source
	// RedriveID is the redrive topic's. Set it before anything is admitted from there.
	RedriveID [16]byte
	// Committed is the last offset that Kafka confirmed.
	Committed atomic.Int64

	pool           *Pool
	core           *engine.Partition
	source         invoke.Source
	router         *invoke.Router
	topicID        [16]byte
	feeds          [2]*Feed // by engine.Stream
	dropped        chan struct{}
	cancelHandlers context.CancelFunc
	interrupt      func(error)
}

// NewStart is engine.NewStart.
func (p *Pool) NewStart(source engine.Source) *engine.Start { return p.engine.NewStart(source) }

// Open begins an ownership. Handlers' contexts take their values from ctx.
// interrupt is told when feeding should end: a record is stuck, or ErrDropped.
func (p *Pool) Open(ctx context.Context, start *engine.Start, topicID [16]byte, interrupt func(error)) *Partition {
	source := start.Source()
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	partition := &Partition{
		Source: source, topicID: topicID, pool: p,
		source: invoke.Source{Context: ctx, Topic: source.Topic, Stop: interrupt},
		router: p.service.Router(source.Topic), dropped: make(chan struct{}),
		cancelHandlers: cancel, interrupt: interrupt,
	}
	partition.Committed.Store(start.Position.Offset)
	for from := range partition.feeds {
		partition.feeds[from] = &Feed{partition: partition, stream: engine.Stream(from), changed: newSignal()}
	}
	p.update(func(engine.Time) {
		partition.core = p.engine.Open(start)
		p.partitions[partition.core] = partition
	})
	return partition
}

// TopicID is the source topic's.
func (p *Partition) TopicID() [16]byte { return p.topicID }

// Parked is engine.Parked.
func (p *Partition) Parked() (stats engine.ParkedStats) {
	p.pool.update(func(engine.Time) { stats = p.pool.engine.Parked(p.core) })
	return stats
}

// Drain is engine.Drain.
func (p *Partition) Drain(patience time.Duration) {
	p.pool.update(func(engine.Time) { p.pool.engine.Drain(p.core, patience) })
}

// Halt is engine.Halt, and cancels the handlers that run.
func (p *Partition) Halt() {
	p.pool.update(func(engine.Time) {
		p.cancelHandlers()
		p.pool.engine.Halt(p.core)
	})
}

// WaitIdle follows Drain or Halt, on the goroutine that fed the source.
func (p *Partition) WaitIdle(ctx context.Context) error {
	return p.feeds[engine.FromSource].await(ctx, p.core.Idle)
}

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
