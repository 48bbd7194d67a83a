// Package pool puts a lock, a clock and workers around the engine. The lock is
// taken once for each record, and once for each batch in or out.
package pool

import (
	"context"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/invoke"
)

// Config is fixed for a pool's life.
type Config struct {
	Service     *invoke.Service
	Concurrency int
	// Engine's Handlers are filled in from Service.
	Engine engine.Config
}

// Pool runs one service's handlers. It is safe for concurrent use.
type Pool struct {
	service     *invoke.Service
	concurrency int
	started     time.Time

	outputsReady    signal
	checkpointReady signal
	dueSooner       signal
	stopClock       context.CancelFunc

	mu         spinMutex
	engine     *engine.Engine
	partitions map[*engine.Partition]*Partition
	workers    []*worker // started on demand
	idle       []*worker
	waking     bool        // a worker was woken and has not yet looked for work
	alarm      engine.Time // when the clock wakes next
	timings    []Timings   // by handler
	closed     bool
}

// signal wakes one goroutine. Raises that it has not yet seen count as one.
type signal chan struct{}

func newSignal() signal { return make(signal, 1) }

func (s signal) raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// New returns a pool that must be closed.
func New(config Config) *Pool {
	for _, h := range config.Service.Handlers {
		config.Engine.Handlers = append(config.Engine.Handlers, h.Policy)
	}
	ctx, stop := context.WithCancel(context.Background())
	p := &Pool{
		service: config.Service, concurrency: config.Concurrency, started: time.Now(),
		outputsReady: newSignal(), checkpointReady: newSignal(), dueSooner: newSignal(), stopClock: stop,
		engine: engine.New(config.Engine), partitions: map[*engine.Partition]*Partition{},
		timings: make([]Timings, len(config.Service.Handlers)),
	}
	go p.runClock(ctx)
	return p
}

// Close ends idle workers, and the others when their handlers return.
func (p *Pool) Close() {
	p.stopClock()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	for _, w := range p.idle {
		w.wake.raise()
	}
	p.idle = nil
}

// now is the wall time at the start plus monotonic time since, so it never steps.
func (p *Pool) now() engine.Time { return engine.Time(p.started.UnixNano()).Add(time.Since(p.started)) }

func (p *Pool) timeOf(t engine.Time) time.Time {
	return p.started.Add(time.Duration(int64(t) - p.started.UnixNano()))
}

// lock brings the engine's time up to date.
func (p *Pool) lock() engine.Time {
	now := p.now()
	p.mu.Lock()
	p.engine.Advance(now)
	return now
}

// update runs change under the lock.
func (p *Pool) update(change func(now engine.Time)) {
	change(p.lock())
	p.unlock()
}

// unlock first wakes whoever the engine now has something for.
func (p *Pool) unlock() {
	if !p.waking && !p.closed && (len(p.idle) > 0 || len(p.workers) < p.concurrency) && p.engine.CanStart() {
		p.wakeWorker()
	}
	if p.engine.HasOutputs() {
		p.outputsReady.raise()
	}
	if p.engine.HasCheckpoint() {
		p.checkpointReady.raise()
	}
	for _, changed := range p.engine.Changed() {
		if partition := p.partitions[changed.Partition]; partition != nil {
			partition.feeds[changed.Stream].changed.raise()
		}
	}
	if due := p.engine.NextDue(); due < p.alarm {
		p.alarm = due
		p.dueSooner.raise()
	}
	p.mu.Unlock()
}

func (p *Pool) runClock(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	var nextSweep engine.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-p.dueSooner:
		}
		p.update(func(now engine.Time) {
			if now >= nextSweep {
				p.engine.Sweep()
				nextSweep = now.Add(engine.SweepInterval)
			}
			p.alarm = min(p.engine.NextDue(), nextSweep)
			timer.Reset(time.Duration(p.alarm - now))
		})
	}
}

// Part is a partition's share of a checkpoint.
type Part struct {
	engine.Part
	Owner *Partition
}

// OutputsReady is raised while TakeOutputs may have any.
func (p *Pool) OutputsReady() <-chan struct{} { return p.outputsReady }

// CheckpointReady is raised while Checkpoint may have any.
func (p *Pool) CheckpointReady() <-chan struct{} { return p.checkpointReady }

// TakeOutputs is engine.TakeOutputs.
func (p *Pool) TakeOutputs() (parts []Part) {
	p.update(func(engine.Time) { parts = p.withOwners(p.engine.TakeOutputs()) })
	return parts
}

// Checkpoint is engine.Checkpoint.
func (p *Pool) Checkpoint() (parts []Part) {
	p.update(func(engine.Time) { parts = p.withOwners(p.engine.Checkpoint()) })
	return parts
}

// Committed says that parts are written.
func (p *Pool) Committed(parts []Part) {
	p.update(func(engine.Time) {
		for _, part := range parts {
			part.Owner.Committed.Store(part.Position.Offset)
			p.engine.Committed(part.Part)
		}
	})
}

func (p *Pool) withOwners(parts []engine.Part) []Part {
	owned := make([]Part, len(parts))
	for i, part := range parts {
		owned[i] = Part{part, p.partitions[part.Partition]}
	}
	return owned
}
