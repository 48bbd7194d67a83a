package engine

// Next starts the oldest task that may run now, or returns nil. Duplicates that
// it meets on the way finish without running.
func (e *Engine) Next(now Time) *Task {
	for {
		t := e.candidate(now)
		if t == nil {
			return nil
		}
		p, h := t.partition, &e.handlers[t.Handler]
		p.ready--
		switch {
		case !e.mayStart(t):
			t.state = shelved
			p.shelf = append(p.shelf, t)
		case t.HasID && !e.claimID(p, t):
		default:
			t.state = running
			p.running++
			if h.held {
				h.probing = t
			}
			return t
		}
		e.notify(p)
	}
}

// CanStart reports whether Next has anything to do.
func (e *Engine) CanStart(now Time) bool { return e.candidate(now) != nil }

func (e *Engine) candidate(now Time) *Task {
	if e.outputBytes >= e.config.OutputBytes {
		return nil
	}
	var oldest *Task
	for i := range e.handlers {
		if t := e.handlers[i].candidate(now); t != nil && (oldest == nil || t.arrival < oldest.arrival) {
			oldest = t
		}
	}
	return oldest
}

// mayStart bounds the outputs that wait behind a window's head. The head
// itself always may, since its end is what frees them.
func (e *Engine) mayStart(t *Task) bool {
	p := t.partition
	return p.heldBytes < e.heldShare() || t == p.head
}

// schedule queues a task that nothing blocks any more.
func (e *Engine) schedule(t *Task) {
	if p := t.partition; t.arrival > p.lastToStart {
		t.state = shelved
	} else {
		t.state = ready
		p.ready++
		e.handlers[t.Handler].returned.push(t.arrival, t)
	}
}

func (e *Engine) sleep(t *Task, until Time) {
	t.state, t.due = sleeping, until
	e.timers.push(uint64(until), t)
}

// unshelve queues the tasks that a retirement has made room for.
func (e *Engine) unshelve(p *Partition) {
	switch {
	case len(p.shelf) == 0:
	case p.heldBytes <= e.heldShare()/2:
		for _, t := range p.shelf {
			if t.state == shelved {
				e.schedule(t)
			}
		}
		p.shelf = nil
	case p.head != nil && p.head.state == shelved:
		e.schedule(p.head)
	}
}

// joinLane reports whether t is first in its lane.
func (p *Partition) joinLane(t *Task) bool {
	if t.Lane == 0 {
		return true
	}
	last := p.lanes[t.Lane]
	p.lanes[t.Lane] = t
	if last != nil {
		last.follower = t
	}
	return last == nil
}

// leaveLane lets the next task of t's lane in p run.
func (e *Engine) leaveLane(p *Partition, t *Task) {
	if t.follower != nil {
		e.schedule(t.follower)
		t.follower = nil
	} else if t.Lane != 0 {
		delete(p.lanes, t.Lane)
	}
}
