package engine

import (
	"math"

	"github.com/kpipe-go/kpipe/internal/state"
)

// Start gathers what a partition's last owner left. Filling it in touches no
// engine, so that slow step may run beside other calls.
type Start struct {
	Position Position
	// Uncommitted makes Position part of the next checkpoint.
	Uncommitted bool

	partition *Partition
	policies  []Policy
	hasMarks  bool
	parked    []*Task
}

// NewStart may be called at any time, from any goroutine.
func (e *Engine) NewStart(source Source) *Start {
	return &Start{policies: e.config.Handlers, partition: &Partition{
		Source: source, dirtySince: Never, writingSince: Never, ids: make([]*idSet, len(e.config.Handlers)),
	}}
}

// Source names the partition.
func (s *Start) Source() Source { return s.partition.Source }

// HasMarks reports whether Mark was called.
func (s *Start) HasMarks() bool { return s.hasMarks }

// Mark adds stored marks, oldest first. No more than the policy's MaxIDs are kept.
func (s *Start) Mark(marks Marks) {
	s.hasMarks = true
	ids := s.partition.idsOf(s.policies, marks.Handler)
	for _, id := range marks.IDs {
		ids.add(id, marks.At)
	}
}

// Park adds a parked record, in order. t is its task, with nothing of the entry but its Record.
func (s *Start) Park(t *Task, entry state.Parked) {
	t.TopicID, t.Attempts = new(entry.TopicID), entry.Attempts
	if entry.Redriven {
		t.Stream = FromRedrive
	}
	t.history = &history{
		due: FromMillis(entry.Due), reason: entry.Reason, order: entry.Order, since: FromMillis(entry.Since), stored: true, ownsRecord: true,
	}
	s.parked = append(s.parked, t)
	s.noteOrder(entry.Order)
}

// Unpark has the first checkpoint delete an entry whose record will be read again.
func (s *Start) Unpark(order uint64) {
	s.partition.parking.resolved = append(s.partition.parking.resolved, order)
	s.Uncommitted = true
	s.noteOrder(order)
}

func (s *Start) noteOrder(order uint64) {
	s.partition.parking.nextOrder = max(s.partition.parking.nextOrder, order+1)
}

// Open begins an ownership, and uses start up. The source must not be open.
func (e *Engine) Open(start *Start) *Partition {
	p := start.partition
	p.streams[FromSource].fetched, p.streams[FromSource].retired = start.Position, start.Position
	if !e.config.CommitFirst {
		p.lastToStart = math.MaxUint64
	}
	e.open[p.Source] = p
	e.shareOut()
	if start.Uncommitted || e.config.CommitFirst && len(start.parked) > 0 {
		e.touch(p)
	}
	p.expireIDs(e.now)
	for _, t := range e.orphansOf(p.Source) {
		p.lanes.join(t)
		if t.HasID {
			p.idsOf(e.config.Handlers, t.Handler).claim(t.ID)
		}
	}
	for _, t := range start.parked {
		e.enroll(p, t)
		e.addParked(t)
		e.schedule(t)
	}
	return p
}
