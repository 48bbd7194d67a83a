package pool

import (
	"fmt"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/invoke"
)

// TimingBounds are the upper bounds of the buckets of [Timings].
var TimingBounds = [...]time.Duration{
	100 * time.Microsecond, time.Millisecond, 2500 * time.Microsecond, 5 * time.Millisecond, 10 * time.Millisecond,
	25 * time.Millisecond, 50 * time.Millisecond, 100 * time.Millisecond, 250 * time.Millisecond, 500 * time.Millisecond,
	time.Second, 2500 * time.Millisecond, 5 * time.Second, 10 * time.Second, 30 * time.Second, time.Minute,
}

// Timings is a histogram of attempts' durations.
type Timings struct {
	// Buckets are not cumulative; the last has no bound.
	Buckets [len(TimingBounds) + 1]uint64
	Sum     time.Duration
}

func (t *Timings) add(d time.Duration) {
	bucket := 0
	for bucket < len(TimingBounds) && d > TimingBounds[bucket] {
		bucket++
	}
	t.Buckets[bucket]++
	t.Sum += d
}

// HandlerStats describes one handler at one moment.
type HandlerStats struct {
	engine.HandlerStats
	Handler *invoke.Handler
	Timings Timings
}

// Stats describes every handler.
func (p *Pool) Stats() (stats []HandlerStats) {
	p.update(func(engine.Time) {
		for i, s := range p.engine.Stats() {
			stats = append(stats, HandlerStats{s, p.service.Handlers[i], p.timings[i]})
		}
	})
	return stats
}

// Overdue names the records whose handlers go on long after their context
// ended: for their timeout again, but from one to five seconds.
func (p *Pool) Overdue() (problems []error) {
	p.update(func(now engine.Time) {
		for _, w := range p.workers {
			if len(w.tasks) == 0 {
				continue
			}
			t := w.tasks[0]
			h, running := p.service.Handlers[t.Handler], time.Duration(now-w.started)-w.invoker.Earlier()
			if running-h.Timeout > min(max(h.Timeout, time.Second), 5*time.Second) {
				problems = append(problems, fmt.Errorf("the handler of %s has run for %v on topic %s partition %d offset %d, and ignores its timeout of %v",
					h.Event, running.Round(time.Second), h.Topic, t.Record.Partition(), t.Record.Offset(), h.Timeout))
			}
		}
	})
	return problems
}
