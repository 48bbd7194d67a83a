package pool

import (
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/invoke"
)

type worker struct {
	invoker *invoke.Worker
	wake    signal
	// task runs since started. They change under the pool's lock.
	task    *engine.Task
	started engine.Time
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
		if w.task == nil {
			return
		}
		// The handler called runtime.Goexit: carry on in another goroutine.
		result := w.invoker.Exited()
		p.update(func(now engine.Time) {
			p.finish(w, result, now)
			w.wake.raise()
			go p.work(w)
		})
	}()

	for open := true; open; {
		<-w.wake
		now := p.now()
		p.mu.Lock()
		p.waking = false
		for {
			if w.task, w.started = p.engine.Next(now), now; w.task == nil {
				break
			}
			source := &p.partitions[w.task.Partition()].source
			p.unlock(now)
			result := w.invoker.Attempt(source, w.task, p.timeOf(now))
			now = p.now()
			p.mu.Lock()
			p.finish(w, result, now)
		}
		w.invoker.Release()
		if open = !p.closed; open {
			p.idle = append(p.idle, w)
		}
		p.unlock(now)
	}
}

func (p *Pool) finish(w *worker, result engine.Result, now engine.Time) {
	p.timings[w.task.Handler].add(time.Duration(now - w.started))
	p.engine.Finish(w.task, result, now)
	w.task = nil
}
