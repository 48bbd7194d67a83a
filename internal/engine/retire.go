package engine

import (
	"slices"

	"github.com/kpipe-go/kpipe/internal/record"
)

// Part is one partition's share of a checkpoint. It is written whole or not at
// all: Outputs no later than Marks, and those no later than Position.
type Part struct {
	Partition *Partition
	Outputs   record.Batch
	Marks     []Marks
	Position  Position
	// OldestMark is no later than the time of any stored mark that is still
	// needed. It is Never where the partition has none.
	OldestMark Time
}

// complete finishes a task.
func (e *Engine) complete(t *Task, outputs record.Batch) {
	p := t.partition
	t.state = finished
	e.leaveLane(p, t)
	if e.config.HoldOutputs && t != p.head {
		t.outputs = slices.Clone(outputs)
		p.heldBytes += len(outputs)
	} else {
		e.emit(p, outputs)
	}
	if t == p.head {
		e.retire(p)
	}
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

// retire moves the finished prefix of p's window into the next checkpoint.
func (e *Engine) retire(p *Partition) {
	before := p.retired
	for t := p.head; t != nil && t.state == finished; t = p.head {
		e.emit(p, t.outputs)
		if t.marks {
			ids := p.ids[t.Handler]
			ids.unstored = append(ids.unstored, t.ID)
		}
		p.retired = Position{t.Record.Offset() + 1, t.Record.LeaderEpoch()}
		p.head = t.behind
		p.records--
		p.bytes -= len(t.Record)
		p.heldBytes -= len(t.outputs)
		t.state, t.behind, t.Record, t.outputs = gone, nil, nil, nil
	}
	if p.head == nil {
		p.tail, p.retired = nil, p.fetched
	}
	if p.retired != before {
		e.touch(p)
	}
	e.unshelve(p)
}

// touch gives p a part in the next checkpoint.
func (e *Engine) touch(p *Partition) {
	if !p.dirty {
		p.dirty = true
		e.dirty = append(e.dirty, p)
	}
}

// HasOutputs reports whether TakeOutputs may have any.
func (e *Engine) HasOutputs() bool { return len(e.sending) > 0 }

// TakeOutputs returns parts that hold only the outputs of finished records.
// With HoldOutputs there are none.
func (e *Engine) TakeOutputs() []Part {
	var parts []Part
	for _, p := range e.sending {
		if p.outputs != nil {
			parts = append(parts, Part{Partition: p, Outputs: e.takeOutputs(p)})
		}
	}
	e.sending = nil
	return parts
}

func (e *Engine) takeOutputs(p *Partition) record.Batch {
	outputs := p.outputs
	p.outputs = nil
	e.outputBytes -= len(outputs)
	return outputs
}

// HasCheckpoint reports whether Checkpoint may have any parts.
func (e *Engine) HasCheckpoint() bool { return len(e.dirty) > 0 }

// Checkpoint takes all that has retired since the last one. Until a part is
// written, no later part of its partition may be; if it never is, drop the partition.
func (e *Engine) Checkpoint(now Time) []Part {
	var parts []Part
	for _, p := range e.dirty {
		p.dirty = false
		if p.dropped {
			continue
		}
		part := Part{Partition: p, Position: p.retired, Outputs: e.takeOutputs(p), OldestMark: Never}
		for handler, ids := range p.ids {
			if ids == nil {
				continue
			}
			if len(ids.unstored) > 0 {
				part.Marks = append(part.Marks, Marks{int32(handler), now, ids.unstored})
				ids.unstored = nil
			}
			part.OldestMark = min(part.OldestMark, ids.oldest())
		}
		parts = append(parts, part)
	}
	e.dirty = nil
	return parts
}
