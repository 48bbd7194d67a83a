package schema

import (
	"fmt"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// helperKinds are reserved for every group and topic, used or not, so that a
// change of options never forces a rename. The longest comes first.
var helperKinds = []string{"redrive", "retry", "dedup"}

// topicClaim is one use of a topic name.
type topicClaim struct {
	name string
	// stateOf says whose helper the topic is. It is empty for a topic that the schema names.
	stateOf string
	element protoreflect.FullName
}

func (c topicClaim) String() string {
	if c.stateOf != "" {
		return fmt.Sprintf("topic %q (the state of %s)", c.name, c.stateOf)
	}
	return fmt.Sprintf("topic %q of %s", c.name, c.element)
}

// claimTopic reports whether the topic can exist beside all that were claimed
// before, and the mistake if not.
func (r *reader) claimTopic(at site, claim topicClaim) bool {
	claim.element = at.element.FullName()
	folded := fold(claim.name)
	switch first, taken := r.topics[folded]; {
	case !taken:
		r.topics[folded] = claim
	case first.name != claim.name:
		r.reportf(at, `Kafka cannot hold both %v and %v, which differ only in "." and "_"; rename one`, claim, first)
		return false
	case first.stateOf != claim.stateOf:
		r.reportf(at, "%v is also %v; rename a topic or a group", claim, first)
		return false
	}
	return true
}

func (r *reader) claimUntyped(at site, event *Event) {
	for _, topic := range event.Topics {
		if owner, taken := r.untyped[topic]; taken {
			r.reportf(at, "%s is also untyped on topic %q, so their records cannot be told apart; "+
				"remove untyped from one, or give it another topic", owner, topic)
			continue
		}
		r.untyped[topic] = event.Message.FullName()
	}
}

func (r *reader) checkDeadLetterTopics(rpcs []rpc) {
	live := liveTopics(rpcs)
	for _, h := range rpcs {
		if h.DeadLetterTopic == "" && CheckName(h.Topic) != nil {
			continue // reported where the topic is named
		}
		at, topic := h.at.field("dead_letter_topic"), Names{}.DeadLetterTopic(h.Handler)
		if event := live[topic]; event != nil {
			r.reportf(at, "%q is a topic of %s, which this service takes or returns, so dead letters would be "+
				"read as live events; name a topic of their own", topic, event.Message.FullName())
		}
		if h.DeadLetterTopic == "" && len(topic) > maxNameLength {
			r.reportf(at, "the default, <topic>.DLT, would have %d characters, and Kafka allows %d; shorten the topic",
				len(topic), maxNameLength)
		}
	}
}

// liveTopics maps the topics of all events that rpcs take or return to one such event.
func liveTopics(rpcs []rpc) map[string]*Event {
	topics := map[string]*Event{}
	add := func(event *Event) {
		for _, topic := range event.Topics {
			topics[topic] = event
		}
	}
	seen := map[*Output]bool{} // many rpcs may return one large bundle
	for _, h := range rpcs {
		add(h.Input)
		if h.Output != nil && !seen[h.Output] {
			seen[h.Output] = true
			for _, part := range h.Output.Parts {
				add(part.Event)
			}
		}
	}
	return topics
}

func (r *reader) checkHelperTopics(group string, rpcs []rpc) {
	for _, h := range rpcs {
		if CheckName(group) != nil || CheckName(h.Topic) != nil {
			continue // reported where they are named
		}
		at := site{element: h.Method}
		for _, kind := range helperKinds {
			name := Names{}.Helper(group, h.Topic, kind)
			if len(name) > maxNameLength {
				r.reportf(at, "its helper topic, <group>.<topic>.%s, would have %d characters, and Kafka allows %d; "+
					"shorten the group or the topic", kind, len(name), maxNameLength)
				break
			}
			if !r.claimTopic(at, topicClaim{name: name, stateOf: fmt.Sprintf("group %q on %q", group, h.Topic)}) {
				break
			}
		}
	}
}
