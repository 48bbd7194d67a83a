package engine

import (
	"iter"
	"time"

	"github.com/kpipe-go/kpipe/internal/record"
)

// maxUncommitted is how long retired work may wait for its commit before admission stops.
const maxUncommitted = 2 * time.Second

// Source names a partition that a service reads.
type Source struct {
	Topic  string
	Number int32
}

// Position is the next offset to read, and the leader epoch of the record before it.
type Position struct {
	Offset      int64
	LeaderEpoch int32
}

// Partition is one unbroken ownership of a Source.
type Partition struct {
	Source Source

	// The window: tasks that are admitted, and neither retired nor parked, in
	// order of arrival. Its head is never finished.
	head, tail *Task
	streams    [streams]stream
	finished   size // of the window's finished tasks
	heldBytes  int  // of their outputs
	parking    parking

	lanes lanes
	ids   []*idSet // by handler; made on first use
	shelf []*Task  // waiting for heldBytes to fall; an entry is stale unless its task is shelved

	ready, running int
	// These are the arrivals of the latest task that may start, has finished,
	// has finished or failed, and was redriven.
	lastToStart, lastFinished, lastEnded, lastRedriven uint64
	// patience is the latest due time that a drain waits for.
	patience                  Time
	draining, halted, dropped bool

	// These say when the next checkpoint's part, and the one being written, began to have news, or are Never.
	dirtySince, writingSince Time
	outputs                  record.Batch // waiting to be taken
	redriveStored            int64
}

type size struct{ records, bytes int }

// stream is a window's share of one Stream.
type stream struct {
	size
	fetched Position // everything below was admitted
	retired Position // everything below has retired or is parked
	watched bool
}

// tasks yields the parked tasks, and then the window's.
func (p *Partition) tasks() iter.Seq[*Task] {
	return func(yield func(*Task) bool) {
		for _, t := range p.parking.tasks.all() {
			if t.phase != gone && !yield(t) {
				return
			}
		}
		for t := p.head; t != nil && yield(t); t = t.behind {
		}
	}
}

// limit bounds a stream's part of a window. Redriven records come on top of
// the source's, so that neither can starve the other.
func (e *Engine) limit(from Stream) size {
	limit := size{e.config.WindowRecords, e.share.windowBytes}
	if from == FromRedrive {
		limit = size{max(limit.records/4, 1), limit.bytes / 4}
	}
	return limit
}

// Room returns how much more p can admit from a stream. It is nothing until a
// fair part of the window is free, so that records come in batches, and while
// checkpoints lag, so that what a crash repeats stays bounded.
func (e *Engine) Room(p *Partition, from Stream) (records, bytes int) {
	limit, used := e.limit(from), p.streams[from].size
	records, bytes = limit.records-used.records, limit.bytes-used.bytes
	if records < limit.records/4 || bytes < limit.bytes/4 || min(p.dirtySince, p.writingSince).Add(maxUncommitted) < e.now {
		return 0, 0
	}
	return records, bytes
}

// InWindow counts a stream's tasks that are neither retired nor parked.
func (p *Partition) InWindow(from Stream) int { return p.streams[from].records }

// Admit appends one stream's tasks to p's window. Every offset below next has
// now been admitted or holds no record.
func (e *Engine) Admit(p *Partition, from Stream, tasks []*Task, next int64) {
	if p.dropped || p.draining {
		return
	}
	s := &p.streams[from]
	for _, t := range tasks {
		t.Stream = from
		e.enroll(p, t)
		if p.head == nil {
			p.head = t
		} else {
			p.tail.behind = t
		}
		p.tail = t
		if from == FromRedrive {
			p.lastRedriven = t.arrival
		}
		s.records++
		s.bytes += len(t.Record)
		if delay := e.handlers[t.Handler].Delay; delay > 0 && from == FromSource {
			t.past().due = t.stamp().Add(delay)
			t.history.delayed = t.history.due
		}
		e.schedule(t)
	}
	if len(tasks) > 0 {
		s.fetched.LeaderEpoch = p.tail.Record.LeaderEpoch()
	}
	s.fetched.Offset = next
	if e.config.CommitFirst {
		e.touch(p)
	}
	e.retire(p)
}

func (e *Engine) enroll(p *Partition, t *Task) {
	e.arrivals++
	t.arrival, t.admitted, t.partition = e.arrivals, e.now, p
	p.lanes.join(t)
}

// stamp is the record's time, unless that is unknown or yet to come. A
// timestamp is rounded down, so its millisecond is counted whole.
func (t *Task) stamp() Time {
	if millis := t.Record.Timestamp(); t.Record.TimeType() != record.NoTime && millis >= 0 && millis < t.admitted.Millis() {
		return FromMillis(millis + 1)
	}
	return t.admitted
}

// Watch asks for p to be in Changed once the stream has room or, when draining, p is idle.
func (e *Engine) Watch(p *Partition, from Stream) { p.streams[from].watched = true }

// Change names a Watch that is over.
type Change struct {
	Partition *Partition
	Stream    Stream
}

// Changed returns the watches that are over. The slice is valid until the next call to the engine.
func (e *Engine) Changed() []Change {
	changed := e.changed
	e.changed = e.changed[:0]
	return changed
}

func (e *Engine) notify(p *Partition) {
	for from := range streams {
		if !p.streams[from].watched {
			continue
		}
		if records, _ := e.Room(p, from); p.draining && p.Idle() || !p.draining && records > 0 {
			p.streams[from].watched = false
			e.changed = append(e.changed, Change{p, from})
		}
	}
}
