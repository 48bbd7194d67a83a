package engine

import "math"

// Start gathers what a partition's last owner left. Filling it in touches no
// engine, so that slow step may run beside other calls.
type Start struct {
	Position Position
	// Uncommitted makes Position part of the next checkpoint.
	Uncommitted bool

	partition *Partition
	policies  []Policy
	hasState  bool
}

// NewStart may be called at any time, from any goroutine.
func (e *Engine) NewStart(source Source) *Start {
	return &Start{policies: e.config.Handlers, partition: &Partition{
		Source: source, lanes: map[uint64]*Task{}, ids: make([]*idSet, len(e.config.Handlers)), lastToStart: math.MaxUint64,
	}}
}

// Source names the partition.
func (s *Start) Source() Source { return s.partition.Source }

// HasState reports whether anything was added.
func (s *Start) HasState() bool { return s.hasState }

// Mark adds stored marks, oldest first. No more than the policy's MaxIDs are kept.
func (s *Start) Mark(marks Marks) {
	s.hasState = true
	ids := s.partition.idsOf(s.policies, marks.Handler)
	for _, id := range marks.IDs {
		ids.add(id, marks.At)
	}
}

// Open begins an ownership, and uses start up. The source must not be open.
func (e *Engine) Open(start *Start, now Time) *Partition {
	p := start.partition
	p.fetched, p.retired = start.Position, start.Position
	e.open[p.Source] = p
	if start.Uncommitted {
		e.touch(p)
	}
	p.expireIDs(now)
	for _, t := range e.orphans {
		if t.partition.Source == p.Source {
			p.joinLane(t)
			if t.HasID {
				p.idsOf(e.config.Handlers, t.Handler).claim(t.ID)
			}
		}
	}
	return p
}
