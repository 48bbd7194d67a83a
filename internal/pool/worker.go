package pool

import (
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/invoke"
)

type worker struct {
	invoker *invoke.Worker
	wake    signal
	// tasks run since started. They change under the pool's lock.
	tasks   []*engine.Task
	started engine.Time
	job     []invoke.Item
}

// wakeWorker wakes one, which wakes the next if it leaves work behind. So no
// more of them run than the handlers' waiting calls for.
func (p *Pool) wakeWorker() {
	p.waking = true
	if last := len(p.idle) - 1; last >= 0 {
		p.idle[last].wake.raise()
		p.idle = p.idle[:last]
		return
	}
	w := &worker{invoker: p.service.NewWorker(), wake: newSignal()}
	p.workers = append(p.workers, w)
	w.wake.raise()
	go p.work(w)
}

func (p *Pool) work(w *worker) {
	defer func() {
		if len(w.job) == 0 {
			return
		}
		// The handler called runtime.Goexit: carry on in another goroutine.
		w.invoker.Exited(w.job)
		p.update(func(now engine.Time) {
			p.finish(w, now)
			w.wake.raise()
			go p.work(w)
		})
	}()

	for open := true; open; {
		<-w.wake
		now := p.lock()
		p.waking = false
		for p.take(w, now) {
			p.unlock()
			w.invoker.Attempt(w.job, p.timeOf(now))
			now = p.lock()
			p.finish(w, now)
		}
		if open = !p.closed; open {
			p.idle = append(p.idle, w)
		}
		p.unlock()
	}
}

func (p *Pool) take(w *worker, now engine.Time) bool {
	w.tasks, w.started = p.engine.Next(w.tasks), now
	for _, t := range w.tasks {
		w.job = append(w.job, invoke.Item{Task: t, Source: &p.partitions[t.Partition()].source})
	}
	return len(w.job) > 0
}

func (p *Pool) finish(w *worker, now engine.Time) {
	p.timings[w.tasks[0].Handler].add(time.Duration(now - w.started))
	for i := range w.job {
		p.engine.Finish(w.job[i].Task, w.job[i].Result)
		w.tasks[i], w.job[i] = nil, invoke.Item{}
	}
	w.tasks, w.job = w.tasks[:0], w.job[:0]
}
