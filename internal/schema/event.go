package schema

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	kpipev1 "github.com/kpipe-go/kpipe/gen/kpipe/v1"
)

const addEventOption = `give it option (kpipe.v1.event) = {topics: ["..."]}`

// annotated is what a message's options make of it.
type annotated struct {
	event    *Event // nil unless it is one
	bundle   *kpipev1.Bundle
	bundleAt site
	output   *Output // filled in by reader.output
}

func (r *reader) message(message protoreflect.MessageDescriptor) *annotated {
	if known := r.messages[message.FullName()]; known != nil {
		return known
	}
	a := &annotated{}
	r.messages[message.FullName()] = a
	a.bundle, a.bundleAt = readOption[*kpipev1.Bundle](r, message, kpipev1.E_Bundle)
	if option, at := readOption[*kpipev1.Event](r, message, kpipev1.E_Event); option != nil {
		a.event = r.event(message, option, at)
		if a.bundle != nil {
			r.reportf(a.bundleAt, "a message cannot be both an event and a bundle; remove one of the two options")
		}
	}
	return a
}

// output returns nil for a message that is neither an event nor a bundle.
func (r *reader) output(message protoreflect.MessageDescriptor) *Output {
	a := r.message(message)
	switch {
	case a.output != nil:
	case a.event != nil:
		a.output = &Output{Message: message, Parts: []Part{{Event: a.event}}, Atomic: a.event.Atomic}
	case a.bundle != nil:
		a.output = r.bundle(message, a.bundle, a.bundleAt)
	}
	return a.output
}

func (r *reader) event(message protoreflect.MessageDescriptor, option *kpipev1.Event, at site) *Event {
	event := &Event{
		Message:   message,
		Topics:    r.eventTopics(at.field("topics"), option.GetTopics()),
		Key:       r.keyPath(at.field("key"), message, option.Key),
		DedupID:   r.dedupPath(at.field("dedup_id"), message, option.DedupId),
		Atomic:    option.GetAtomic(),
		Untyped:   option.GetWire().GetUntyped(),
		Compacted: option.GetCompacted(),
	}
	if event.Compacted && option.Key == nil {
		r.reportf(at.field("compacted"), `Kafka keeps the latest record of each key, so the event must name its key; add key: "..."`)
	}
	if len(event.Topics) > 1 && option.DedupId == nil && option.Atomic == nil {
		r.reportf(at.field("topics"), "a failure could leave the event on only some of its %d topics; "+
			"set atomic: true to write all or none, or a dedup_id so that it is safe to publish again, "+
			"or atomic: false to accept that", len(event.Topics))
	}
	if event.Untyped {
		r.claimUntyped(at.field("wire").field("untyped"), event)
	}
	return event
}

func (r *reader) eventTopics(at site, listed []string) []string {
	if len(listed) == 0 {
		r.reportf(at, `an event needs a topic; add topics: ["..."]`)
	}
	var topics []string
	seen := map[string]bool{}
	for i, topic := range listed {
		if seen[topic] {
			r.reportf(at.index(i), "%q is listed twice; remove one", topic)
			continue
		}
		seen[topic] = true
		topics = append(topics, topic)
		if r.name(at.index(i), topic) {
			r.claimTopic(at.index(i), topicClaim{name: topic})
		}
	}
	return topics
}

func (r *reader) bundle(message protoreflect.MessageDescriptor, option *kpipev1.Bundle, at site) *Output {
	output := &Output{Message: message, Atomic: option.GetAtomic()}
	if message.Fields().Len() == 0 {
		r.reportf(at, "a bundle needs a field; add an event, or return google.protobuf.Empty in its place")
	}
	if message.ExtensionRanges().Len() > 0 {
		r.reportf(at, "events in a bundle's extensions would not be written; remove the extension range")
	}
	for field := range each(message.Fields()) {
		if event := r.bundledEvent(field); event != nil {
			output.Parts = append(output.Parts, Part{Field: field, Event: event})
		}
	}
	slices.SortFunc(output.Parts, func(a, b Part) int { return cmp.Compare(a.Field.Number(), b.Field.Number()) })
	if event := output.atomicEvent(); event != nil {
		output.Atomic = true
		if isFalse(option.Atomic) {
			r.reportf(at.field("atomic"), "false cannot hold, because event %s is atomic; remove one of the two",
				event.Message.FullName())
		}
	}
	return output
}

func (r *reader) bundledEvent(field protoreflect.FieldDescriptor) *Event {
	at := site{element: field}
	if field.IsMap() {
		r.reportf(at, "a bundle cannot hold a map, whose events have no order; use a repeated field")
		return nil
	}
	if field.Message() == nil {
		r.reportf(at, "a bundle holds only events, and this field has type %s; move it into an event", typeName(field))
		return nil
	}
	a := r.message(field.Message())
	switch {
	case a.event != nil:
	case a.bundle != nil:
		r.reportf(at, "bundles do not nest; list the events of %s here", typeName(field))
	default:
		r.reportf(at, "a bundle holds only events, and %s is not one; %s", typeName(field), addEventOption)
	}
	return a.event
}

// atomicEvent returns the first atomic event of o, or nil.
func (o *Output) atomicEvent() *Event {
	for _, part := range o.Parts {
		if part.Event.Atomic {
			return part.Event
		}
	}
	return nil
}
