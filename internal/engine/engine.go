// Package engine decides what runs and what may be committed: records run out
// of order and retire in order. It is a state machine with no I/O, clock,
// randomness or goroutine, and is not safe for concurrent use.
package engine

import (
	"time"

	"github.com/kpipe-go/kpipe/internal/record"
)

// SweepInterval is how often to call Sweep.
const SweepInterval = 100 * time.Millisecond

// Engine schedules the records of one service.
type Engine struct {
	config   Config
	now      Time
	handlers []handler
	open     map[Source]*Partition
	timers   heap[*Task] // by due time; an entry is stale unless its task sleeps until then
	arrivals uint64
	share    shares // of each open partition

	// orphans still run, though their partition was dropped. They keep their
	// key and id if it is opened again.
	orphans map[*Task]struct{}

	dirty       []*Partition // those with something to checkpoint
	sending     []*Partition // those with outputs for TakeOutputs
	outputBytes int          // waiting to be taken
	parkedBytes int
	changed     []Change
}

// shares are one partition's parts of Config's bounds.
type shares struct{ windowBytes, parkedBytes, outputBytes int }

func (e *Engine) shareOut() {
	n := max(len(e.open), 1)
	e.share = shares{e.config.WindowBytes / n, e.config.ParkedBytes / n, e.config.OutputBytes / n}
}

// New returns an engine with no partitions.
func New(config Config) *Engine {
	e := &Engine{config: config, handlers: make([]handler, len(config.Handlers)), open: map[Source]*Partition{}, orphans: map[*Task]struct{}{}}
	for i, policy := range config.Handlers {
		e.handlers[i].Policy = policy
	}
	return e
}

// Advance moves the engine's time forward, never back, and wakes the tasks that are due.
func (e *Engine) Advance(now Time) {
	e.now = max(e.now, now)
	for e.timers.len() > 0 && Time(e.timers.minKey()) <= e.now {
		due := Time(e.timers.minKey())
		if t := e.timers.pop(); t.phase == sleeping && t.due() == due {
			e.schedule(t)
		}
	}
}

// NextDue returns the first time to come at which a task may start without anything else happening.
func (e *Engine) NextDue() Time {
	due := Never
	if e.timers.len() > 0 {
		due = Time(e.timers.minKey())
	}
	for i := range e.handlers {
		if h := &e.handlers[i]; h.notBefore() > e.now || h.BatchSize > 1 {
			if t := h.oldest(); t != nil {
				if at := h.startsAt(t); at > e.now {
					due = min(due, at)
				}
			}
		}
	}
	return due
}

// Sweep parks what has been in the way for long, and forgets old ids.
func (e *Engine) Sweep() {
	for _, p := range e.open {
		p.expireIDs(e.now)
		e.markStalls(p)
		e.retire(p)
	}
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
	// Wait and Reason are of an outcome that waits.
	Wait   time.Duration
	Reason string
}

// Finish ends the attempt that Next started. Finish a batch's tasks in their order.
func (e *Engine) Finish(t *Task, result Result) {
	p := t.partition
	if p.dropped {
		e.forgetOrphan(t)
		return
	}
	if t.led {
		result = Result{Outcome: Interrupted} // it must not overtake
	}
	e.handlers[t.Handler].note(result.Outcome, t, e.now)
	if t.HasID {
		e.releaseID(p, t, result.Outcome == Handled)
	}
	switch result.Outcome {
	case Handled, Duplicate, Skipped, DeadLettered:
		// Nothing is worth running or parking only so that a skip or a duplicate is not repeated.
		if result.Outcome != Skipped {
			p.lastFinished, p.lastEnded = max(p.lastFinished, t.arrival), max(p.lastEnded, t.arrival)
		}
		t.marks = t.HasID && result.Outcome == Handled
		e.complete(t, result.Outputs)
		return
	case Failed, Postponed:
		if result.Outcome == Failed {
			t.Attempts++
		}
		p.lastEnded = max(p.lastEnded, t.arrival)
		e.storeAgain(t)
		e.backOff(t, result)
	case Unavailable:
		t.Outages++
		e.backOff(t, result)
	case Stuck:
		e.move(t, stuck)
	default:
		e.schedule(t)
	}
	t.unpin()
	e.retire(p)
}

func (e *Engine) backOff(t *Task, result Result) {
	t.past().due, t.history.reason = e.now.Add(result.Wait), result.Reason
	e.schedule(t)
}
