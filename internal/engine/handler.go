package engine

// handler is one handler's ready tasks, oldest first, and its hold.
//
// An entry of either queue is stale unless its task is ready. Stale entries
// are dropped when they come to the front.
type handler struct {
	Policy
	fresh    fifo[*Task] // ready since they were admitted, so in order of arrival
	returned heap[*Task] // ready after some wait, by arrival

	held     bool
	probing  *Task // the running probe of a held handler
	failures int   // probes that failed in this hold
	probes   int32 // ever
	probeAt  Time

	tokens bucket
	keys   keyBuckets
	queued int // tasks that are ready or blocked
	ready  int

	counts [Outcomes]uint64
}

// oldest returns the ready task that arrived first, or nil.
func (h *handler) oldest() *Task {
	for h.fresh.len() > 0 && (*h.fresh.front()).phase != ready {
		h.fresh.pop()
	}
	for h.returned.len() > 0 && h.returned.min().phase != ready {
		h.returned.pop()
	}
	switch {
	case h.returned.len() > 0 && (h.fresh.len() == 0 || h.returned.minKey() < (*h.fresh.front()).arrival):
		return h.returned.min()
	case h.fresh.len() > 0:
		return *h.fresh.front()
	}
	return nil
}

// notBefore is when the hold and the rate limit let the next task start.
func (h *handler) notBefore() Time { return max(h.probeAt, h.tokens.nextToken(h.Rate)) }

// startsAt is when the oldest ready task may start.
func (h *handler) startsAt(t *Task) Time {
	switch {
	case t.partition.halted:
		return 0 // it is not to run, only to be accounted for
	case h.BatchSize > 1 && !h.held && !t.partition.draining:
		return h.batchStartsAt(t)
	}
	return h.notBefore()
}

// candidate returns the task that this handler would start now, or nil.
func (h *handler) candidate(now Time) *Task {
	t := h.oldest()
	if t == nil || h.probing != nil || now < h.startsAt(t) {
		return nil
	}
	if !h.held {
		return t
	}
	// Probe with the task that has gone longest without, in case the fault is one key's.
	if h.fresh.len() > 0 {
		return *h.fresh.front()
	}
	for _, e := range h.returned.entries {
		if e.item.phase == ready && e.item.past().probed < t.past().probed {
			t = e.item
		}
	}
	return t
}

// note counts an attempt's outcome, and begins, extends or ends the hold.
func (h *handler) note(outcome Outcome, t *Task, now Time) {
	h.counts[outcome]++
	wasProbe := h.probing == t
	if wasProbe {
		h.probing = nil
	}
	switch outcome {
	case Interrupted, Duplicate:
	case Unavailable:
		h.probes++
		t.past().probed = h.probes
		if wasProbe || !h.held {
			h.held = true
			h.failures++
			h.probeAt = now.Add(h.ProbeAfter(h.failures))
		}
	default:
		if h.held {
			h.held, h.probing, h.failures, h.probeAt = false, nil, 0, 0
		}
	}
}

// enqueue takes a ready task. newest says that none has arrived after it.
func (h *handler) enqueue(t *Task, newest bool) {
	if newest && t.history == nil {
		h.fresh.push(t)
	} else {
		h.returned.push(t.arrival, t)
	}
}
