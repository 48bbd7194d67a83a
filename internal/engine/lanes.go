package engine

// lanes finds the last unfinished task of each lane of a partition. Lanes are
// hashes already, and tasks can be chained themselves, so this spares a record the
// hashing that a map would do.
type lanes struct {
	buckets []*Task // chained by neighbour; their number is a power of two
	count   int
}

// link returns where a lane's last task is, or else the nil end of its chain.
func (l *lanes) link(lane uint64) **Task {
	link := &l.buckets[lane>>1&uint64(len(l.buckets)-1)] // the lowest bit may be fixed
	for *link != nil && (*link).Lane != lane {
		link = &(*link).neighbour
	}
	return link
}

// join puts t last in its lane.
func (l *lanes) join(t *Task) {
	if t.Lane == 0 {
		return
	}
	if l.count == len(l.buckets) {
		l.grow()
	}
	link := l.link(t.Lane)
	if last := *link; last != nil {
		last.follower, t.led = t, true
		t.neighbour, last.neighbour = last.neighbour, nil
	} else {
		t.neighbour = nil
		l.count++
	}
	*link = t
}

// end forgets the lane whose last task is t.
func (l *lanes) end(t *Task) {
	if t.Lane != 0 {
		*l.link(t.Lane), t.neighbour = t.neighbour, nil
		l.count--
	}
}

func (l *lanes) grow() {
	old := l.buckets
	l.buckets = make([]*Task, max(4*len(old), 16))
	for _, t := range old {
		for t != nil {
			next := t.neighbour
			*l.link(t.Lane), t.neighbour = t, nil
			t = next
		}
	}
}

// leaveLane lets the next task of t's lane in p go on.
func (e *Engine) leaveLane(p *Partition, t *Task) {
	next := t.follower
	if next == nil {
		p.lanes.end(t)
		return
	}
	t.follower, next.led = nil, false
	if next.phase == blocked {
		e.schedule(next)
	}
}
