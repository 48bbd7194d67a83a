package schema

import (
	"errors"
	"fmt"
	"strings"
)

// maxNameLength is Kafka's limit for a topic.
const maxNameLength = 249

const nameCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-"

// CheckName says why Kafka would refuse a topic name. Groups become part of
// topic names, so they follow the same rules.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New(`the name is empty; use letters, digits, ".", "_" and "-"`)
	case name == "." || name == "..":
		return fmt.Errorf("%q is reserved by Kafka; choose another name", name)
	case len(name) > maxNameLength:
		return fmt.Errorf("%.40q... is %d bytes long; shorten it to Kafka's limit of %d", name, len(name), maxNameLength)
	}
	for _, r := range name {
		if !strings.ContainsRune(nameCharacters, r) {
			return fmt.Errorf(`%q contains %+q; use only a-z, A-Z, 0-9, ".", "_" and "-"`, name, r)
		}
	}
	return nil
}

// Names turns a schema's topics and groups into a cluster's. Every method takes
// names as the schema spells them. The zero value renames nothing.
type Names struct {
	// Prefix goes before every name, renamed or not.
	Prefix string
	// Topics and Groups hold single renames.
	Topics, Groups map[string]string
}

// Topic returns the cluster's name for an event's topic.
func (n Names) Topic(topic string) string { return n.Prefix + rename(n.Topics, topic) }

// Group returns the cluster's name for a consumer group.
func (n Names) Group(group string) string { return n.Prefix + rename(n.Groups, group) }

// DeadLetterTopic returns the cluster's name for the topic that takes h's dead letters.
func (n Names) DeadLetterTopic(h *Handler) string {
	if h.DeadLetterTopic != "" {
		return n.Topic(h.DeadLetterTopic)
	}
	return n.Topic(h.Topic) + ".DLT"
}

// Helper returns the cluster's name for the topic in which a group keeps one
// kind of state, such as "dedup", about a topic that it reads.
func (n Names) Helper(group, topic, kind string) string {
	return n.Group(group) + "." + rename(n.Topics, topic) + "." + kind
}

func rename(renames map[string]string, name string) string {
	if renamed, ok := renames[name]; ok {
		return renamed
	}
	return name
}
