package engine

import "time"

// batchStartsAt waits up to BatchWait for a full batch, and as long again for the tokens to run it.
func (h *handler) batchStartsAt(oldest *Task) Time {
	at := h.notBefore()
	if h.Rate.Interval > 0 && !h.Rate.PerKey {
		more := min(min(h.queued, h.BatchSize)-1, int(h.Rate.Slack/h.Rate.Interval))
		at = at.Add(min(time.Duration(more)*h.Rate.Interval, h.BatchWait))
	}
	if h.hasFullBatch() {
		return at
	}
	since := oldest.admitted
	if oldest.history != nil {
		since = max(since, oldest.history.delayed)
	}
	return max(at, since.Add(h.BatchWait))
}

// hasFullBatch counts the ready tasks and those that could follow them.
func (h *handler) hasFullBatch() bool {
	if h.ready >= h.BatchSize || h.queued < h.BatchSize {
		return h.ready >= h.BatchSize
	}
	count := h.ready
	addFollowers := func(first *Task) {
		for t := first; first.phase == ready && count < h.BatchSize && t.follower != nil && t.follower.Handler == t.Handler; t = t.follower {
			count++
		}
	}
	for _, t := range h.fresh.all() {
		addFollowers(t)
	}
	for _, e := range h.returned.entries {
		addFollowers(e.item)
	}
	return count >= h.BatchSize
}

// fillBatch adds ready tasks to a job that holds its first, oldest first. A
// task's follower in its lane may come along, and is ready for just this long.
func (e *Engine) fillBatch(h *handler, job []*Task) []*Task {
	var offered []*Task
	for last := job[0]; len(job) < h.BatchSize && h.notBefore() <= e.now; {
		if last != nil && last.follower != nil && last.follower.Handler == last.Handler {
			e.move(last.follower, ready)
			h.enqueue(last.follower, false)
			offered = append(offered, last.follower)
		}
		t := h.oldest()
		switch last = nil; {
		case t == nil:
			return job
		case t.led && !e.mayFollow(h, t):
			e.move(t, blocked)
		case e.start(t):
			job, last = append(job, t), t
		}
	}
	for _, t := range offered {
		if t.phase == ready {
			e.move(t, blocked)
		}
	}
	return job
}

// mayFollow reports whether start would run t. It must do nothing else with a
// task that is not first in its lane.
func (e *Engine) mayFollow(h *handler, t *Task) bool {
	p := t.partition
	return t.due() <= e.now && t.arrival <= p.lastToStart && e.hasRoomForOutputs(t) && !p.knows(t) &&
		(!h.Rate.PerKey || h.keys.nextToken(h.Rate, t.Record.Key()) <= e.now)
}
