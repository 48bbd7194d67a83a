// Package check judges a run of the fault harness by what Kafka holds. It reads
// with franz-go, and shares no code with kpipe's runtime.
package check

import (
	"cmp"
	"slices"
	"time"

	chaosv1 "github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1"
)

// Mode is the promise that a pipeline is held to.
type Mode string

// The modes.
const (
	Transactional Mode = "transactional"
	Idempotent    Mode = "idempotent"
	AtLeastOnce   Mode = "at-least-once"
)

// The event topics, without a pipeline's prefix.
const (
	Transfers = "transfers"
	Audits    = "audits"
	Cleared   = "cleared"
	Ledger    = "ledger"
	Postings  = "postings"
)

// Stage is one consumer group.
type Stage struct{ Group, Input, Output string }

// Stages are in the order that a transfer passes them.
var Stages = []Stage{{"screen", Transfers, Cleared}, {"bank", Cleared, Ledger}, {"post", Ledger, Postings}}

// Letters is the stage's dead-letter topic.
func (s Stage) Letters() string { return s.Input + ".DLT" }

// Retries is the topic of the stage's parked records.
func (s Stage) Retries() string { return s.Group + "." + s.Input + ".retry" }

// History is all that is known of a run. Topics have no prefix.
type History struct {
	Mode Mode
	// Logs holds what was read after the run, and Live what was read during it.
	Logs map[string]Log
	Live map[string][][]Sighting
	// Calls is indexed by their numbers.
	Calls []Call
	// Deposed says when each writer died, or found that it had lost partitions.
	Deposed map[int32][]time.Time
	// Commits are in the order that they took effect.
	Commits []Commit
	// Parked and Open describe the entries and transactions that were left.
	Parked, Open []string
}

// Call is one publish.
type Call struct {
	Lines   int
	Verdict chaosv1.Verdict
}

// Commit is one committed offset.
type Commit struct {
	Group     string
	Partition int32
	Offset    int64
}

// Log is a topic's committed records, by partition.
type Log [][]Record

// Sighting is a record in brief.
type Sighting struct {
	Offset int64
	// Digest is that of the key and value.
	Digest uint64
}

// Record is an event or a dead letter.
type Record struct {
	Sighting
	Key      string
	Millis   int64
	Producer Producer
	// Origin is the input of a stage's output or dead letter.
	Origin Place
	// Corrupt records have none of the rest.
	Corrupt, Deposit        bool
	Number, Sequence, Cents int64
	Payee                   string
	// ID is the digest of the dedup id.
	ID           uint64
	Call         int64
	Line, Writer int32
	// DiesAt is the index of the stage that must dead-letter it, or -1.
	DiesAt int8
}

// Producer is who wrote a record, as Kafka knows it.
type Producer struct {
	ID            int64
	Epoch         int16
	Transactional bool
}

// Place is where a record is in its topic.
type Place struct {
	Partition int32
	Offset    int64
}

// index finds a place's record within its partition.
func (l Log) index(at Place) (int, bool) {
	if at.Partition < 0 || int(at.Partition) >= len(l) {
		return 0, false
	}
	return slices.BinarySearchFunc(l[at.Partition], at.Offset, func(r Record, offset int64) int { return cmp.Compare(r.Offset, offset) })
}

// each visits the records, each partition's in order.
func (l Log) each(visit func(Place, *Record)) {
	for partition, records := range l {
		for i := range records {
			visit(Place{int32(partition), records[i].Offset}, &records[i])
		}
	}
}
