package engine

import (
	"slices"

	"github.com/kpipe-go/kpipe/internal/record"
)

// complete finishes a task. A parked one goes straight into the next
// checkpoint, and so comes before the later tasks of its lane.
func (e *Engine) complete(t *Task, outputs record.Batch) {
	p := t.partition
	e.move(t, finished)
	e.leaveLane(p, t)
	if e.config.HoldOutputs && t != p.head && !t.parked {
		t.outputs = slices.Clone(outputs)
		p.heldBytes += len(outputs)
	} else {
		e.emit(p, outputs)
	}
	if t.parked {
		e.resolve(t)
	}
	e.retire(p)
}

func (e *Engine) emit(p *Partition, outputs record.Batch) {
	if len(outputs) == 0 {
		return
	}
	if p.outputs == nil {
		p.outputs = record.NewBatch()
		if !e.config.HoldOutputs {
			e.sending = append(e.sending, p)
		}
	}
	p.outputs = append(p.outputs, outputs...)
	e.outputBytes += len(outputs)
}

// retire moves the window's head into the next checkpoint, for as long as it
// is finished or can be parked.
func (e *Engine) retire(p *Partition) {
	for t := p.head; t != nil && (t.phase == finished || e.shouldPark(t) && e.canPark(t)); t = p.head {
		s := &p.streams[t.Stream]
		s.records--
		s.bytes -= len(t.Record)
		s.retired = Position{t.ReadAt + 1, t.Record.LeaderEpoch()}
		p.head, t.behind = t.behind, nil
		e.touch(p)
		if t.phase == finished {
			e.forget(t)
		} else {
			e.park(t)
		}
	}
	if p.head == nil {
		p.tail = nil
	}
	for from := range streams {
		if s := &p.streams[from]; s.records == 0 && s.retired != s.fetched {
			s.retired = s.fetched
			e.touch(p)
		}
	}
	if p.draining {
		e.unblockDrain(p)
	}
	e.unshelve(p)
	e.notify(p)
}

// forget hands a finished task's outputs and mark to the next checkpoint.
func (e *Engine) forget(t *Task) {
	p := t.partition
	e.emit(p, t.outputs)
	p.heldBytes -= len(t.outputs)
	if t.marks {
		ids := p.ids[t.Handler]
		ids.unstored = append(ids.unstored, t.ID)
	}
	e.move(t, gone)
	t.Record, t.outputs = nil, nil // a stale queue entry may keep t itself
}

// touch gives p a part in the next checkpoint.
func (e *Engine) touch(p *Partition) {
	if p.dirtySince == Never {
		p.dirtySince = e.now
		e.dirty = append(e.dirty, p)
	}
}
