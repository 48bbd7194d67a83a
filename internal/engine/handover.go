package engine

import (
	"cmp"
	"slices"
	"time"
)

// Drain ends admission, and starts nothing more. Unfinished tasks before the
// last that has finished or failed are parked, so that the commit passes all
// finished work. Where one cannot be parked, those tasks run instead, if they
// are due within patience.
func (e *Engine) Drain(p *Partition, patience time.Duration) {
	if p.draining || p.dropped {
		return
	}
	p.draining, p.patience = true, e.now.Add(patience)
	if !e.config.CommitFirst {
		e.startThrough(p, 0)
		e.retire(p)
		return
	}

	// The commit goes back to the first task that will not run.
	e.startThrough(p, p.lastStarted())
	for t := p.head; t != nil; t = t.behind {
		if s := &p.streams[t.Stream]; t.arrival > p.lastToStart && t.ReadAt < s.fetched.Offset {
			s.fetched = Position{t.ReadAt, -1}
			e.touch(p)
		}
	}
}

// Halt follows Drain when time runs out. Tasks that still run are parked too.
// With CommitFirst, those that are committed and still wait start at once.
func (e *Engine) Halt(p *Partition) {
	if p.dropped {
		return
	}
	p.halted = true
	if !e.config.CommitFirst {
		e.startThrough(p, 0)
		e.retire(p)
		return
	}
	for t := range p.tasks() {
		if t.history != nil && t.phase != running {
			if t.history.due = 0; t.phase == sleeping {
				e.schedule(t)
			}
		}
	}
}

// startThrough lets just the tasks up to an arrival start.
func (e *Engine) startThrough(p *Partition, arrival uint64) {
	p.lastToStart = arrival
	for t := range p.tasks() {
		if t.phase == ready && t.arrival > arrival || t.phase == shelved && t.arrival <= arrival {
			e.schedule(t)
		}
	}
}

// lastStarted is the arrival of the latest task that runs or has finished.
func (p *Partition) lastStarted() uint64 {
	last := p.lastFinished
	for t := p.head; t != nil; t = t.behind {
		if t.phase == running {
			last = max(last, t.arrival)
		}
	}
	return last
}

// unblockDrain runs what stands before finished work and cannot be parked.
func (e *Engine) unblockDrain(p *Partition) {
	if t := p.head; !p.halted && p.lastToStart < p.lastFinished && t != nil && t.arrival < p.lastFinished && !e.canPark(t) {
		e.startThrough(p, p.lastStarted())
	}
}

// Idle reports whether p has no task that runs or could start, nor one that its drain waits for.
func (p *Partition) Idle() bool {
	if p.running+p.ready > 0 {
		return false
	}
	if p.draining && !p.halted && p.head != nil && p.head.arrival <= p.lastToStart {
		for t := range p.tasks() {
			if t.phase == sleeping && t.arrival <= p.head.arrival && t.due() <= p.patience {
				return false
			}
		}
	}
	return true
}

// Dropped reports whether the ownership has ended.
func (p *Partition) Dropped() bool { return p.dropped }

// Drop ends an ownership, and forgets all that no checkpoint has taken.
func (e *Engine) Drop(p *Partition) {
	if p.dropped {
		return
	}
	for _, t := range slices.Collect(p.tasks()) {
		if t.phase == running {
			e.orphans[t] = struct{}{}
		}
		e.move(t, gone)
		t.behind = nil
	}
	for _, t := range e.orphansOf(p.Source) {
		t.follower, t.led = nil, false
	}
	for i := range e.handlers {
		if h := &e.handlers[i]; h.probing != nil && h.probing.phase == gone {
			h.probing = nil
		}
	}
	e.timers.deleteFunc(func(t *Task) bool { return t.phase == gone })
	e.outputBytes -= len(p.outputs)
	e.parkedBytes -= p.parking.weight()
	delete(e.open, p.Source)
	e.shareOut()
	*p = Partition{Source: p.Source, dropped: true}
	for _, other := range e.open {
		e.notify(other) // its share has grown
	}
}

// orphansOf returns them in order of arrival.
func (e *Engine) orphansOf(source Source) []*Task {
	var orphans []*Task
	for t := range e.orphans {
		if t.partition.Source == source {
			orphans = append(orphans, t)
		}
	}
	slices.SortFunc(orphans, func(a, b *Task) int { return cmp.Compare(a.arrival, b.arrival) })
	return orphans
}

func (e *Engine) forgetOrphan(t *Task) {
	delete(e.orphans, t)
	if p := e.open[t.partition.Source]; p != nil {
		if t.HasID {
			e.releaseID(p, t, false)
		}
		e.leaveLane(p, t)
	}
}
