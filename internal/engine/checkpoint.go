package engine

import (
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

// Part is one partition's share of a checkpoint. Outputs are written no later
// than Marks, and those no later than the rest, which is all or nothing.
type Part struct {
	Partition *Partition
	Outputs   record.Batch
	Marks     []Marks
	// OldestMark is no later than the time of any stored mark that is still
	// needed. It is Never where the partition has none.
	OldestMark Time

	Parked []state.Parked
	// Unparked are the orders of entries to delete.
	Unparked []uint64
	// Redrive is the next offset of the redrive stream, or nil if it has not moved.
	Redrive  *int64
	Position Position

	lastArrival uint64
}

// HasRetryState reports whether the part writes to the retry topic.
func (p *Part) HasRetryState() bool { return len(p.Parked)+len(p.Unparked) > 0 || p.Redrive != nil }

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
func (e *Engine) Checkpoint() []Part {
	var parts []Part
	for _, p := range e.dirty {
		if !p.dropped {
			p.dirtySince, p.writingSince = Never, p.dirtySince
			parts = append(parts, e.takePart(p))
		}
	}
	e.dirty = nil
	return parts
}

func (e *Engine) takePart(p *Partition) Part {
	part := Part{Partition: p, Outputs: e.takeOutputs(p), OldestMark: Never, Position: e.position(p, FromSource), lastArrival: e.arrivals}
	part.Parked, part.Unparked = p.parking.take()
	if redrive := e.position(p, FromRedrive).Offset; redrive != p.redriveStored {
		part.Redrive, p.redriveStored = &redrive, redrive
	}
	for handler, ids := range p.ids {
		if ids == nil {
			continue
		}
		if len(ids.unstored) > 0 {
			part.Marks = append(part.Marks, Marks{int32(handler), e.now, ids.unstored})
			ids.unstored = nil
		}
		part.OldestMark = min(part.OldestMark, ids.oldest())
	}
	return part
}

func (e *Engine) position(p *Partition, from Stream) Position {
	if e.config.CommitFirst {
		return p.streams[from].fetched
	}
	return p.streams[from].retired
}

// Committed says that a part is written. With CommitFirst, its records may now start.
func (e *Engine) Committed(part Part) {
	p := part.Partition
	if p.dropped {
		return
	}
	if p.writingSince = Never; e.config.CommitFirst && !p.draining {
		e.startThrough(p, part.lastArrival)
	}
	e.notify(p)
}
