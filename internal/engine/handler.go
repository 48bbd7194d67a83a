package engine

// handler is one handler's ready tasks, oldest first, and its hold.
//
// An entry of either queue is stale unless its task is ready. Stale entries
// are dropped when they come to the front.
type handler struct {
	Policy
	fresh    fifo[*Task] // ready since they were admitted, so in order of arrival
	returned heap[*Task] // ready after some wait, by arrival

	held      bool
	probing   *Task // the running probe of a held handler
	failures  int   // probes that failed in this hold
	probes    int32 // ever
	notBefore Time  // when the next task may start

	counts [Outcomes]uint64
}

// oldest returns the ready task that arrived first, or nil.
func (h *handler) oldest() *Task {
	for h.fresh.len() > 0 && (*h.fresh.front()).state != ready {
		h.fresh.pop()
	}
	for h.returned.len() > 0 && h.returned.min().state != ready {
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

// candidate returns the task that this handler would start now, or nil.
func (h *handler) candidate(now Time) *Task {
	t := h.oldest()
	if t == nil || h.probing != nil || now < h.notBefore {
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
		if e.item.state == ready && e.item.probed < t.probed {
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
		t.probed = h.probes
		if wasProbe || !h.held {
			h.held = true
			h.failures++
			h.notBefore = now.Add(h.ProbeAfter(h.failures))
		}
	default:
		if h.held {
			h.held, h.probing, h.failures, h.notBefore = false, nil, 0, 0
		}
	}
}
