package schema

import "fmt"

// String returns the mode's name.
func (m Mode) String() string {
	switch m {
	case AtLeastOnce:
		return "at-least-once"
	case Idempotent:
		return "idempotent"
	case Transactional:
		return "transactional"
	case AtMostOnce:
		return "at-most-once"
	}
	return fmt.Sprintf("Mode(%d)", uint8(m))
}

// Mode returns the service's guarantee, and a clause to follow "because". Unless
// it asks for at-most-once, one atomic handler makes the service transactional.
// Otherwise one handler with dedup makes it idempotent, and the clause says if
// others have none.
func (s *Service) Mode() (mode Mode, why string) {
	if s.AtMostOnce {
		return AtMostOnce, "it sets at_most_once"
	}
	var with, without []*Handler
	for _, h := range s.Handlers {
		switch {
		case h.Output != nil && h.Output.Atomic:
			_, why := h.Output.Mode()
			return Transactional, fmt.Sprintf("rpc %s returns %s, and %s", h.Method.Name(), h.Output.Message.Name(), why)
		case h.Atomic:
			return Transactional, fmt.Sprintf("rpc %s is atomic", h.Method.Name())
		case h.Dedup != nil:
			with = append(with, h)
		default:
			without = append(without, h)
		}
	}
	if len(with) == 0 {
		return AtLeastOnce, "nothing that it does is atomic and no input has a dedup_id"
	}
	why = fmt.Sprintf("event %s has a dedup_id", with[0].Input.Message.FullName())
	switch len(without) {
	case 0:
	case 1:
		why += fmt.Sprintf("; the input of rpc %s has none, so it is handled at least once", without[0].Method.Name())
	default:
		why += fmt.Sprintf("; the inputs of rpc %s and %d more have none, so they are handled at least once",
			without[0].Method.Name(), len(without)-1)
	}
	return Idempotent, why
}

// Mode returns the guarantee of a publish, and a clause to follow "because". A
// bundle that is not atomic is idempotent only if every event has a dedup id.
func (o *Output) Mode() (mode Mode, why string) {
	if event := o.atomicEvent(); event != nil {
		return Transactional, fmt.Sprintf("event %s is atomic", event.Message.FullName())
	}
	if o.Atomic {
		return Transactional, fmt.Sprintf("bundle %s is atomic", o.Message.FullName())
	}
	for _, part := range o.Parts {
		if part.Event.DedupID == nil {
			return AtLeastOnce, fmt.Sprintf("event %s is not atomic and has no dedup_id", part.Event.Message.FullName())
		}
	}
	if o.IsBundle() {
		return Idempotent, fmt.Sprintf("every event of bundle %s has a dedup_id", o.Message.FullName())
	}
	return Idempotent, fmt.Sprintf("event %s has a dedup_id", o.Message.FullName())
}

// IsBundle tells a bundle from an event.
func (o *Output) IsBundle() bool { return len(o.Parts) != 1 || o.Parts[0].Field != nil }
