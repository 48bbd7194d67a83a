package schema

import (
	"fmt"
	"strings"
)

// TopicsOf returns the cluster's names for the topics that an output, which may be nil, is written to.
func (n Names) TopicsOf(output *Output) []string {
	if output == nil {
		return nil
	}
	var names []string
	for _, part := range output.Parts {
		for _, topic := range part.Event.Topics {
			names = append(names, n.Topic(topic))
		}
	}
	return names
}

// Check reports names that were sound in the schema and are not after renaming.
func (n Names) Check(service *Service) error {
	read := map[string]string{} // the schema's name, by the cluster's
	for _, h := range service.Handlers {
		topic := n.Topic(h.Topic)
		if other, ok := read[topic]; ok && other != h.Topic {
			return fmt.Errorf("topics %s and %s are both renamed to %s, and one service reads both: give each its own name", other, h.Topic, topic)
		}
		read[topic] = h.Topic
	}
	for _, h := range service.Handlers {
		if _, ok := read[n.DeadLetterTopic(h)]; ok {
			return fmt.Errorf("the dead-letter topic %s is, after renaming, one that the service reads: give it another name", n.DeadLetterTopic(h))
		}
		for _, name := range append(n.TopicsOf(h.Output), n.DeadLetterTopic(h), n.Helper(service.Group, h.Topic, "redrive")) {
			if err := CheckName(name); err != nil {
				return fmt.Errorf("after renaming, topic %s: %w", name, err)
			}
		}
	}
	return n.checkHelpers(service)
}

// checkHelpers reports a topic of the service that renaming has made one of its helpers.
func (n Names) checkHelpers(service *Service) error {
	helpers := map[string]string{} // by folded name
	for _, h := range service.Handlers {
		for _, kind := range helperKinds {
			name := n.Helper(service.Group, h.Topic, kind)
			helpers[fold(name)] = name
		}
	}
	for _, h := range service.Handlers {
		for _, name := range append(n.TopicsOf(h.Output), n.Topic(h.Topic), n.DeadLetterTopic(h)) {
			if helper, ok := helpers[fold(name)]; ok {
				return fmt.Errorf("after renaming, topic %s clashes with %s, which holds the service's state: give it another name", name, helper)
			}
		}
	}
	return nil
}

// fold gives one name to topics that Kafka cannot hold side by side.
func fold(topic string) string { return strings.ReplaceAll(topic, "_", ".") }
