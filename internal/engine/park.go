package engine

import (
	"slices"
	"time"

	"github.com/kpipe-go/kpipe/internal/state"
)

const (
	// parkAfter is how long a task may hold up finished ones, or stay in the
	// window after a failure. Most retries succeed sooner, and cost no write.
	parkAfter = 900 * time.Millisecond
	// parkedOverhead is about the memory of a parked task, without its record.
	parkedOverhead = 320
)

// parking is a partition's tasks that have left the window unfinished. They
// stay in their lanes, and go on as before; only the offset no longer waits for them.
type parking struct {
	size
	tasks     fifo[*Task] // in order of arrival; the first is never gone, though others may be
	nextOrder uint64

	// For the next checkpoint.
	unstored []*Task
	resolved []uint64

	through   uint64      // tasks up to this arrival have been in the way for long enough
	stalls    fifo[stall] // oldest first
	sweptHead uint64      // the head's arrival at the last sweep
}

// stall says that the task with an arrival had finished or failed by a time.
type stall struct {
	at      Time
	arrival uint64
}

func (p *parking) weight() int { return p.bytes + p.records*parkedOverhead }

// markStalls raises p.parking.through.
func (e *Engine) markStalls(p *Partition) {
	parking := &p.parking
	if p.head == nil {
		return
	}
	if p.lastEnded >= p.head.arrival {
		parking.stalls.push(stall{e.now, p.lastEnded})
	}
	for parking.stalls.len() > 0 && parking.stalls.front().at.Add(parkAfter) <= e.now {
		parking.through = max(parking.through, parking.stalls.pop().arrival)
	}
	// A slow call, with little but its own key behind it, hides the records beyond the window.
	if parking.sweptHead == p.head.arrival && p.ready == 0 && e.halfFull(p) {
		parking.through = p.tail.arrival
	}
	parking.sweptHead = p.head.arrival
}

func (s size) halfOf(limit size) bool {
	return 2*s.records >= limit.records || 2*s.bytes >= limit.bytes
}

func (e *Engine) halfFull(p *Partition) bool {
	return p.streams[FromSource].halfOf(e.limit(FromSource)) || p.streams[FromRedrive].halfOf(e.limit(FromRedrive))
}

// shouldPark is asked of a window's unfinished head.
func (e *Engine) shouldPark(t *Task) bool {
	p := t.partition
	switch {
	case t.arrival <= p.parking.through:
		return true
	case p.draining:
		return t.arrival <= p.lastEnded && (t.phase != running || p.halted)
	case t.phase == running, t.phase == shelved, t.phase == ready && e.handlers[t.Handler].notBefore() <= e.now:
		return false // it is about to finish, as far as anyone knows
	}
	holdsUpMuch := p.finished.halfOf(e.limit(FromSource)) || p.heldBytes >= e.share.outputBytes
	return holdsUpMuch || p.Idle() && e.halfFull(p)
}

func (e *Engine) canPark(t *Task) bool {
	// Records that are not yet due would all end up parked, so they are only to let others pass.
	p := t.partition
	if t.history != nil && t.history.delayed > e.now && !p.draining && t.arrival > p.lastRedriven {
		return false
	}
	return len(t.Record) <= e.handlers[t.Handler].MaxParked && t.phase != stuck &&
		(p.parking.weight() < e.share.parkedBytes || e.parkedBytes < e.config.ParkedBytes/2)
}

// park takes a task that has just left the window.
func (e *Engine) park(t *Task) {
	parking := &t.partition.parking
	t.past().order, t.history.since = parking.nextOrder, e.now
	parking.nextOrder++
	e.addParked(t)
	e.storeAgain(t)
	t.unpin()
	if t.phase == shelved {
		e.schedule(t) // the next head may be waiting for it
	}
}

func (e *Engine) addParked(t *Task) {
	t.parked = true
	t.partition.parking.tasks.push(t)
	e.countParked(t, 1)
}

func (e *Engine) countParked(t *Task, n int) {
	parking := &t.partition.parking
	e.parkedBytes -= parking.weight()
	parking.records += n
	parking.bytes += n * len(t.Record)
	e.parkedBytes += parking.weight()
}

// unpin gives a parked task a copy of its record, unless a worker is reading it.
func (t *Task) unpin() {
	if t.parked && t.phase != running && !t.history.ownsRecord {
		t.Record, t.history.ownsRecord = slices.Clone(t.Record), true
	}
}

// storeAgain has the next checkpoint write a parked task's entry.
func (e *Engine) storeAgain(t *Task) {
	if p := t.partition; t.parked && !t.history.unstored {
		t.history.unstored = true
		p.parking.unstored = append(p.parking.unstored, t)
		e.touch(p)
	}
}

// resolve forgets a parked task that has finished. If no checkpoint has taken
// its entry yet, none will.
func (e *Engine) resolve(t *Task) {
	parking := &t.partition.parking
	if t.history.stored {
		parking.resolved = append(parking.resolved, t.history.order)
	}
	e.countParked(t, -1)
	e.forget(t)
	e.touch(t.partition)

	isGone := func(t *Task) bool { return t.phase == gone }
	if parking.tasks.len() > 2*parking.records+64 {
		parking.tasks = fifo[*Task]{items: slices.DeleteFunc(slices.Clone(parking.tasks.all()), isGone)}
	}
	for parking.tasks.len() > 0 && isGone(*parking.tasks.front()) {
		parking.tasks.pop()
	}
}

// take returns the entries to write, and the orders of those to delete.
func (p *parking) take() (entries []state.Parked, resolved []uint64) {
	for _, t := range p.unstored {
		if t.phase == gone {
			continue
		}
		past := t.history
		past.stored, past.unstored = true, false
		entry := state.Parked{
			Order: past.order, Record: t.Record, TopicID: *t.TopicID, Redriven: t.Stream == FromRedrive,
			Attempts: t.Attempts, Since: past.since.Millis(), Reason: past.reason,
		}
		if past.due > 0 {
			entry.Due = past.due.Millis() + 1 // rounded up, so that no attempt comes early
		}
		entries = append(entries, entry)
	}
	resolved, p.unstored, p.resolved = p.resolved, nil, nil
	return entries, resolved
}
