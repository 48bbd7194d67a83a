package engine

// Next starts the oldest task that may run now and, for a batch handler, more
// with it. It appends them to job, which must be empty. Duplicates that it
// meets on the way finish without running.
func (e *Engine) Next(job []*Task) []*Task {
	for t := e.candidate(); t != nil; t = e.candidate() {
		if !e.start(t) {
			continue
		}
		job = append(job, t)
		if h := &e.handlers[t.Handler]; h.held {
			h.probing = t
		} else if h.BatchSize > 1 {
			job = e.fillBatch(h, job)
		}
		break
	}
	return job
}

// CanStart reports whether Next has anything to do.
func (e *Engine) CanStart() bool { return e.candidate() != nil }

func (e *Engine) candidate() *Task {
	if e.outputBytes >= e.config.OutputBytes {
		return nil
	}
	var oldest *Task
	for i := range e.handlers {
		if t := e.handlers[i].candidate(e.now); t != nil && (oldest == nil || t.arrival < oldest.arrival) {
			oldest = t
		}
	}
	return oldest
}

// start makes a ready task run, or reports false and leaves it in another phase.
func (e *Engine) start(t *Task) bool {
	p, h := t.partition, &e.handlers[t.Handler]
	switch {
	case !e.hasRoomForOutputs(t):
		e.move(t, shelved)
		p.shelf = append(p.shelf, t)
	case h.Rate.PerKey && !p.knows(t) && e.mustWaitForKey(t):
		e.retire(p)
	case t.HasID && !e.claimID(p, t):
	default:
		e.move(t, running)
		if h.Rate.Interval > 0 && !h.Rate.PerKey && !p.halted {
			h.tokens = h.tokens.take(h.Rate, e.now)
		}
		return true
	}
	e.notify(p)
	return false
}

// hasRoomForOutputs bounds the outputs that wait behind a window's head. The
// head may always run, since its end frees them, and so may what it can wait for.
func (e *Engine) hasRoomForOutputs(t *Task) bool {
	p := t.partition
	return p.heldBytes < e.share.outputBytes || t == p.head || t.parked
}

// schedule puts an unfinished task where it now belongs.
func (e *Engine) schedule(t *Task) {
	switch {
	case t.led:
		e.move(t, blocked)
	case t.due() > e.now:
		e.move(t, sleeping)
		e.timers.push(uint64(t.due()), t)
	case t.arrival > t.partition.lastToStart:
		e.move(t, shelved)
	default:
		e.move(t, ready)
		e.handlers[t.Handler].enqueue(t, t.arrival == e.arrivals)
	}
}

// unshelve queues the tasks that a retirement has made room for.
func (e *Engine) unshelve(p *Partition) {
	switch {
	case len(p.shelf) == 0:
	case p.heldBytes <= e.share.outputBytes/2:
		for _, t := range p.shelf {
			if t.phase == shelved {
				e.schedule(t)
			}
		}
		p.shelf = nil
	case p.head != nil && p.head.phase == shelved:
		e.schedule(p.head)
	}
}
