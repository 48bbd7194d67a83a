// Package engine decides what runs and what may be committed: records run out
// of order and retire in order. It is a state machine with no I/O, clock,
// randomness or goroutine, and is not safe for concurrent use.
package engine

import (
	"time"

	"github.com/kpipe-go/kpipe/internal/record"
)

// Time is in nanoseconds since the Unix epoch.
type Time int64

// Add returns t+d, and stops at Never.
func (t Time) Add(d time.Duration) Time { return t + min(Time(d), Never-t) }

// Millis returns t in Unix milliseconds.
func (t Time) Millis() int64 { return int64(t) / int64(time.Millisecond) }

// FromMillis is the inverse of Millis.
func FromMillis(millis int64) Time {
	return Time(min(millis, Never.Millis()) * int64(time.Millisecond))
}

// Never is later than every other Time.
const Never Time = 1<<63 - 1

// Config is fixed for an engine's life.
type Config struct {
	Handlers []Policy
	// HoldOutputs keeps a record's outputs back until it retires, for its
	// checkpoint to write. Otherwise TakeOutputs has them when it finishes.
	HoldOutputs bool
	// WindowRecords bounds each partition's window.
	WindowRecords int
	// WindowBytes bounds all windows together; partitions get equal shares.
	WindowBytes int
	// OutputBytes is how much output may wait to be taken before nothing starts.
	OutputBytes int
}

// Policy is what the engine needs to know of a handler.
type Policy struct {
	// ProbeAfter is the wait before the nth probe of a held handler, from 1.
	ProbeAfter func(n int) time.Duration
	// DedupWindow and MaxIDs bound how long a finished id is remembered.
	DedupWindow time.Duration
	MaxIDs      int
}

// Engine schedules the records of one service.
type Engine struct {
	config   Config
	handlers []handler
	open     map[Source]*Partition
	timers   heap[*Task] // by due time; an entry is stale unless its task sleeps until then
	arrivals uint64

	// orphans still run, though their partition was dropped. They keep their
	// key and id if it is opened again.
	orphans []*Task

	dirty       []*Partition // those with something to checkpoint
	sending     []*Partition // those with outputs for TakeOutputs
	outputBytes int          // waiting to be taken
	changed     []*Partition // watched, and worth a look now
}

// New returns an engine with no partitions.
func New(config Config) *Engine {
	e := &Engine{config: config, handlers: make([]handler, len(config.Handlers)), open: map[Source]*Partition{}}
	for i, policy := range config.Handlers {
		e.handlers[i].Policy = policy
	}
	return e
}

// Outcome is how an attempt ended.
type Outcome uint8

// The first four outcomes finish a record.
const (
	Handled Outcome = iota
	Duplicate
	Skipped
	DeadLettered
	// Failed spends an attempt, and waits.
	Failed
	// Postponed waits.
	Postponed
	// Unavailable waits, and holds the handler.
	Unavailable
	// Interrupted says nothing of the record or the handler.
	Interrupted
	// Stuck can neither finish nor be tried again. The record keeps its key and its offset.
	Stuck
	// Outcomes is their number.
	Outcomes
)

// Result is what a worker reports.
type Result struct {
	Outcome Outcome
	// Outputs, of an outcome that finishes the record, are copied.
	Outputs record.Batch
	Wait    time.Duration
}

// Finish ends the attempt that Next started.
func (e *Engine) Finish(t *Task, result Result, now Time) {
	p, h := t.partition, &e.handlers[t.Handler]
	p.running--
	if p.dropped {
		e.forgetOrphan(t)
		return
	}
	h.note(result.Outcome, t, now)
	if t.HasID {
		e.releaseID(p, t, result.Outcome == Handled, now)
	}
	switch result.Outcome {
	case Handled, Duplicate, Skipped, DeadLettered:
		t.marks = t.HasID && result.Outcome == Handled
		e.complete(t, result.Outputs)
	case Failed:
		t.Attempts++
		e.sleep(t, now.Add(result.Wait))
	case Postponed, Unavailable:
		t.Waits++
		e.sleep(t, now.Add(result.Wait))
	case Interrupted:
		e.schedule(t)
	case Stuck:
		t.state = stuck
	}
	e.notify(p)
}

// Tick wakes the records that are due.
func (e *Engine) Tick(now Time) {
	for e.timers.len() > 0 && Time(e.timers.minKey()) <= now {
		due := Time(e.timers.minKey())
		if t := e.timers.pop(); t.state == sleeping && t.due == due {
			e.schedule(t)
		}
	}
}

// NextDue returns the first time after now at which something may become ready to start.
func (e *Engine) NextDue(now Time) Time {
	due := Never
	if e.timers.len() > 0 {
		due = Time(e.timers.minKey())
	}
	for i := range e.handlers {
		if at := e.handlers[i].notBefore; at > now {
			due = min(due, at)
		}
	}
	return due
}

// Sweep does the work that only the passing of time calls for. Call it a few times a second.
func (e *Engine) Sweep(now Time) {
	for _, p := range e.open {
		p.expireIDs(now)
	}
}
