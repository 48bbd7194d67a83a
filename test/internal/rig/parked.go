package rig

import (
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kgo"
)

// redriveKey is the one key of a retry topic that is not a parked record's.
const redriveKey = "redrive"

// RetryTopic names the topic in which a group parks a topic's records.
func RetryTopic(group, topic string) string { return group + "." + topic + ".retry" }

// Parked returns the live entries of a group's retry topic, in no order. It
// waits for open transactions to end.
func (e *Env) Parked(group, topic string) []*kgo.Record {
	e.t.Helper()
	retry := RetryTopic(group, topic)
	if _, read := e.tails[retry]; !read && !slices.Contains(e.Topics(), retry) || slices.Max(e.Ends(retry)) == 0 {
		return nil
	}
	type place struct {
		partition int32
		key       string
	}
	live := map[place]*kgo.Record{}
	for _, entry := range e.Tail(retry).All() {
		if at := (place{entry.Partition, string(entry.Key)}); entry.Value == nil || at.key == redriveKey {
			delete(live, at)
		} else {
			live[at] = entry
		}
	}
	return slices.Collect(maps.Values(live))
}

// AwaitParkedIn waits until a group has committed the end of a topic, and n of its records are parked.
func (e *Env) AwaitParkedIn(group, topic string, n int) {
	e.t.Helper()
	e.AwaitCommitted(group, topic)
	e.Eventually(func() error {
		if got := len(e.Parked(group, topic)); got != n {
			return fmt.Errorf("%s has parked %d records of %s, waiting for %d", group, got, topic, n)
		}
		return nil
	})
}

// AwaitParked is AwaitParkedIn for the pipeline's group and input.
func (p *Pipeline) AwaitParked(n int) {
	p.t.Helper()
	p.AwaitParkedIn(p.Group, Jobs, n)
}
