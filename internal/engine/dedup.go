package engine

import "time"

// Marks are ids that a handler finished no later than At.
type Marks struct {
	Handler int32
	At      Time
	IDs     []ID
}

// idSet is the ids that one handler has finished or is running on one partition.
type idSet struct {
	window time.Duration
	maxIDs int

	// known maps a finished id to the number of its latest chunk, and a running one to 0.
	known    map[ID]uint32
	chunks   fifo[chunk] // finished ids, oldest first
	numbered uint32
	count    int  // of ids in chunks
	cutAt    Time // when the last id that maxIDs pushed out had finished

	twins    map[ID][]*Task // blocked by a running copy
	unstored []ID           // retired, for the next checkpoint
}

// chunk is ids that finished close together, and so share their times.
type chunk struct {
	number      uint32
	first, last Time
	ids         []ID
}

const (
	chunkIDs        = 4096
	chunksPerWindow = 1024
)

func (p *Partition) idsOf(policies []Policy, handler int32) *idSet {
	if p.ids[handler] == nil {
		policy := policies[handler]
		p.ids[handler] = &idSet{window: policy.DedupWindow, maxIDs: policy.MaxIDs, known: map[ID]uint32{}, twins: map[ID][]*Task{}}
	}
	return p.ids[handler]
}

// claimID reports whether t may run. If not, t is finished as a duplicate or
// blocked by a running copy.
func (e *Engine) claimID(p *Partition, t *Task) bool {
	ids := p.idsOf(e.config.Handlers, t.Handler)
	switch number, known := ids.claim(t.ID); {
	case !known:
		return true
	case number == 0:
		e.move(t, blocked)
		ids.twins[t.ID] = append(ids.twins[t.ID], t)
	default:
		e.handlers[t.Handler].counts[Duplicate]++
		e.complete(t, nil)
	}
	return false
}

// knows reports whether t's id is finished or running.
func (p *Partition) knows(t *Task) bool {
	if !t.HasID || p.ids[t.Handler] == nil {
		return false
	}
	_, known := p.ids[t.Handler].known[t.ID]
	return known
}

// claim marks an unknown id as running.
func (s *idSet) claim(id ID) (number uint32, known bool) {
	if number, known = s.known[id]; !known {
		s.known[id] = 0
	}
	return number, known
}

// releaseID ends t's claim in p, and lets other copies of its id go on.
func (e *Engine) releaseID(p *Partition, t *Task, handled bool) {
	ids := p.ids[t.Handler]
	if handled {
		ids.add(t.ID, e.now)
	} else if ids.known[t.ID] == 0 {
		delete(ids.known, t.ID)
	}
	if len(ids.twins) > 0 {
		for _, twin := range ids.twins[t.ID] {
			e.schedule(twin)
		}
		delete(ids.twins, t.ID)
	}
}

func (s *idSet) add(id ID, at Time) {
	var newest *chunk
	if chunks := s.chunks.all(); len(chunks) > 0 {
		newest = &chunks[len(chunks)-1]
	}
	if newest == nil || len(newest.ids) >= chunkIDs || at > newest.first.Add(s.window/chunksPerWindow) {
		s.numbered++
		s.chunks.push(chunk{number: s.numbered, first: at, last: at})
		newest = &s.chunks.all()[s.chunks.len()-1]
	}
	// Times from another owner's clock may run backwards.
	newest.first, newest.last = min(newest.first, at), max(newest.last, at)
	newest.ids = append(newest.ids, id)
	s.known[id] = newest.number
	if s.count++; s.count > s.maxIDs {
		s.cutAt = s.chunks.front().last
		s.forget(1)
	}
}

func (p *Partition) expireIDs(now Time) {
	for _, ids := range p.ids {
		if ids != nil {
			ids.expire(now)
		}
	}
}

func (s *idSet) expire(now Time) {
	for s.chunks.len() > 0 && s.chunks.front().last.Add(s.window) <= now {
		s.forget(len(s.chunks.front().ids))
	}
}

// forget drops the first ids of the oldest chunk.
func (s *idSet) forget(count int) {
	oldest := s.chunks.front()
	for _, id := range oldest.ids[:count] {
		if s.known[id] == oldest.number {
			delete(s.known, id)
		}
	}
	s.count -= count
	if oldest.ids = oldest.ids[count:]; len(oldest.ids) == 0 {
		s.chunks.pop()
	}
}

// oldest returns when the first remembered id finished. Kafka finds the first
// record at or after a time, so later ones with earlier stamps are found too.
func (s *idSet) oldest() Time {
	if s.chunks.len() == 0 {
		return Never
	}
	return s.chunks.front().first
}

// windowInForce is how far back every finished id is still known.
func (s *idSet) windowInForce(now Time) time.Duration {
	return min(s.window, time.Duration(max(now-s.cutAt, 0)))
}
