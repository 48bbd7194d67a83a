package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Kind is a way of breaking a promise.
type Kind string

// The kinds of anomaly.
const (
	Loss            Kind = "loss"
	Duplicate       Kind = "duplicate"
	Disorder        Kind = "key order"
	Torn            Kind = "torn bundle"
	AbortedRead     Kind = "aborted read"
	WrongResult     Kind = "wrong result"
	WrongVerdict    Kind = "wrong verdict"
	Unbalanced      Kind = "wrong balance"
	CommitWentBack  Kind = "commit went back"
	OpenTransaction Kind = "open transaction"
	LeftParked      Kind = "left parked"
)

const examplesPerKind = 5

// Report is the judgement of a History.
type Report struct {
	Anomalies map[Kind]int
	examples  map[Kind][]string
	// Records counts the stages' inputs, and DeadLetters and Dropped those that
	// had to end as such and as copies of a finished id.
	Records, DeadLetters, Dropped int
	// Repeats are outputs that the mode allows to come again. Excused are those of
	// them that were not held to the order of a replay, since their writer was soon deposed.
	Repeats, Excused int
}

// Judge holds a history to its mode's promise.
func Judge(h *History) *Report {
	r := &Report{Anomalies: map[Kind]int{}, examples: map[Kind][]string{}}
	r.publishes(h)
	for stage := range Stages {
		r.stage(h, stage)
	}
	r.balances(h)
	r.liveReads(h)
	r.commits(h)
	for _, entry := range h.Parked {
		r.add(LeftParked, "%s", entry)
	}
	for _, transaction := range h.Open {
		r.add(OpenTransaction, "%s", transaction)
	}
	return r
}

func (r *Report) add(kind Kind, format string, args ...any) {
	if r.Anomalies[kind]++; r.Anomalies[kind] <= examplesPerKind {
		r.examples[kind] = append(r.examples[kind], fmt.Sprintf(format, args...))
	}
}

// Err describes the anomalies, and is nil if there are none.
func (r *Report) Err() error {
	if len(r.Anomalies) == 0 {
		return nil
	}
	var text strings.Builder
	for _, kind := range slices.Sorted(maps.Keys(r.Anomalies)) {
		fmt.Fprintf(&text, "\n  %s: %d\n    %s", kind, r.Anomalies[kind], strings.Join(r.examples[kind], "\n    "))
	}
	return fmt.Errorf("the promise is broken:%s", &text)
}

// liveReads compares what was read during the faults with what stayed.
func (r *Report) liveReads(h *History) {
	for topic, partitions := range h.Live {
		for partition, seen := range partitions {
			final := h.Logs[topic][partition]
			for i, s := range seen {
				if i >= len(final) || final[i].Sighting != s {
					r.add(AbortedRead, "%s[%d]: from offset %d on, a reader during the faults saw other records than one after them", topic, partition, s.Offset)
					break
				}
			}
		}
	}
}

func (r *Report) commits(h *History) {
	highest := map[Commit]int64{}
	for _, c := range h.Commits {
		key := Commit{Group: c.Group, Partition: c.Partition}
		if c.Offset < highest[key] {
			r.add(CommitWentBack, "%s[%d]: %d after %d", c.Group, c.Partition, c.Offset, highest[key])
		}
		highest[key] = c.Offset
	}
}
