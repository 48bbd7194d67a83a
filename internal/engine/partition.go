package engine

import (
	"slices"

	"github.com/kpipe-go/kpipe/internal/record"
)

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

	// The window: tasks that are admitted and not retired, in order. Its head is never finished.
	head, tail *Task
	records    int
	bytes      int
	heldBytes  int // outputs of finished tasks in the window

	lanes map[uint64]*Task // the last unfinished task of each lane
	ids   []*idSet         // by handler; made on first use
	shelf []*Task          // an entry is stale unless its task is shelved

	ready, running int
	lastToStart    uint64 // the latest arrival that may start
	draining       bool
	dropped        bool
	watched        bool

	fetched Position // everything below was admitted
	retired Position // everything below has retired
	dirty   bool
	outputs record.Batch // waiting to be taken
}

func (e *Engine) byteShare() int { return e.config.WindowBytes / max(len(e.open), 1) }

// heldShare bounds the outputs that wait behind a partition's head, and with them the checkpoint that they end in.
func (e *Engine) heldShare() int { return e.config.OutputBytes / max(len(e.open), 1) }

// Room returns how much more p can admit. It is nothing until a fair part of
// the window is free, so that records come in batches.
func (e *Engine) Room(p *Partition) (records, bytes int) {
	records, bytes = e.config.WindowRecords-p.records, e.byteShare()-p.bytes
	if records < e.config.WindowRecords/4 || bytes < e.byteShare()/4 {
		return 0, 0
	}
	return records, bytes
}

// Admit appends tasks to p's window. Every offset below next has now been
// admitted or holds no record.
func (e *Engine) Admit(p *Partition, tasks []*Task, next int64) {
	if p.dropped {
		return
	}
	for _, t := range tasks {
		e.arrivals++
		t.arrival, t.partition = e.arrivals, p
		if p.head == nil {
			p.head = t
		} else {
			p.tail.behind = t
		}
		p.tail = t
		p.records++
		p.bytes += len(t.Record)
		if p.joinLane(t) {
			t.state = ready
			p.ready++
			e.handlers[t.Handler].fresh.push(t)
		}
	}
	if len(tasks) > 0 {
		p.fetched.LeaderEpoch = p.tail.Record.LeaderEpoch()
	}
	p.fetched.Offset = next
	e.retire(p)
}

// Drain ends admission. From here on only tasks that came before one that has
// finished or is running may start, since work behind a gap would be repeated.
func (e *Engine) Drain(p *Partition) {
	var last uint64
	for t := p.head; t != nil; t = t.behind {
		if t.state == finished || t.state == running {
			last = t.arrival
		}
	}
	p.stopAfter(last)
}

// Halt is Drain that lets nothing start.
func (e *Engine) Halt(p *Partition) { p.stopAfter(0) }

func (p *Partition) stopAfter(arrival uint64) {
	p.draining, p.lastToStart = true, min(p.lastToStart, arrival)
	for t := p.head; t != nil; t = t.behind {
		if t.state == ready && t.arrival > p.lastToStart {
			t.state = shelved
			p.ready--
		}
	}
}

// Idle reports whether p has no task that runs or could start.
func (p *Partition) Idle() bool { return p.dropped || p.running == 0 && p.ready == 0 }

// Dropped reports whether the ownership has ended.
func (p *Partition) Dropped() bool { return p.dropped }

// Drop ends an ownership, and forgets all that no checkpoint has taken.
func (e *Engine) Drop(p *Partition) {
	if p.dropped {
		return
	}
	p.dropped = true
	delete(e.open, p.Source)
	for t := p.head; t != nil; {
		if t.state == running {
			e.orphans = append(e.orphans, t)
		}
		t.state = gone
		t, t.behind = t.behind, nil
	}
	for _, t := range e.orphans {
		if t.partition.Source == p.Source {
			t.follower = nil
		}
	}
	for i := range e.handlers {
		if h := &e.handlers[i]; h.probing != nil && h.probing.state == gone {
			h.probing = nil
		}
	}
	e.timers.deleteFunc(func(t *Task) bool { return t.state == gone })
	e.outputBytes -= len(p.outputs)
	p.head, p.tail, p.lanes, p.ids, p.shelf, p.outputs = nil, nil, nil, nil, nil, nil
	e.notifyAll()
}

func (e *Engine) forgetOrphan(t *Task) {
	e.orphans = slices.DeleteFunc(e.orphans, func(other *Task) bool { return other == t })
	if p := e.open[t.partition.Source]; p != nil {
		if t.HasID {
			e.releaseID(p, t, false, 0)
		}
		e.leaveLane(p, t)
	}
}

// Watch asks for p to be in Changed once it has room or, when draining, is idle.
func (e *Engine) Watch(p *Partition) { p.watched = true }

// Changed returns the watched partitions whose wait is over, and unwatches
// them. The slice is valid until the next call to the engine.
func (e *Engine) Changed() []*Partition {
	changed := e.changed
	e.changed = e.changed[:0]
	return changed
}

func (e *Engine) notify(p *Partition) {
	if !p.watched {
		return
	}
	if records, _ := e.Room(p); p.draining && p.Idle() || !p.draining && records > 0 {
		p.watched = false
		e.changed = append(e.changed, p)
	}
}

// notifyAll follows a rise in every partition's share.
func (e *Engine) notifyAll() {
	for _, p := range e.open {
		e.notify(p)
	}
}
