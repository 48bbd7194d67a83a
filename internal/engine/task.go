package engine

import "github.com/kpipe-go/kpipe/internal/record"

// ID is the hash of a dedup id.
type ID = [16]byte

// Task is one record on its way through the engine. The caller fills in the
// first group of fields. Between Next and Finish, the engine changes none of
// the exported ones.
type Task struct {
	Record record.Record
	// Lane is shared by the tasks of a partition that must run in order. 0 is no lane.
	Lane    uint64
	ID      ID
	HasID   bool
	Handler int32

	// Attempts counts failures; Waits counts the tries that spent no attempt.
	Attempts, Waits int32

	state     state
	marks     bool   // its id is to be stored when it retires
	arrival   uint64 // orders all tasks of an engine
	due       Time
	probed    int32 // the handler's count of probes when this task was last Unavailable
	partition *Partition
	behind    *Task        // the next in the window
	follower  *Task        // the next in the lane
	outputs   record.Batch // held back until it retires
}

// Partition returns the partition that admitted t.
func (t *Task) Partition() *Partition { return t.partition }

type state uint8

const (
	blocked  state = iota // behind its lane, or another copy of its id
	ready                 // in its handler's queue
	running               //
	sleeping              // until due
	shelved               // ready, but its partition may not start it now
	stuck                 // until its partition is dropped
	finished              // not yet retired
	gone                  // retired, or dropped with its partition
)
