package engine

import "github.com/kpipe-go/kpipe/internal/record"

// ID is the hash of a dedup id.
type ID = [16]byte

// Stream says where a partition's task was read.
type Stream uint8

// The streams.
const (
	FromSource Stream = iota
	FromRedrive
	streams
)

// Task is one record on its way through the engine. The caller fills in the
// first group of fields. Between Next and Finish, the engine changes none of
// the exported ones.
type Task struct {
	// Record has its original coordinates, in the topic with TopicID.
	Record  record.Record
	TopicID *[16]byte
	// ReadAt is its offset in its Stream.
	ReadAt int64
	// Lane is shared by the tasks of a partition that must run in order. 0 is no lane.
	Lane    uint64
	ID      ID
	Handler int32
	HasID   bool
	Stream  Stream

	// Attempts counts its failures, and Outages the times it met an unavailable handler.
	Attempts, Outages int32

	phase     phase
	led       bool   // an earlier task of its lane is unfinished
	parked    bool   // and so not in the window
	marks     bool   // its id is to be stored when it retires
	arrival   uint64 // orders all tasks of an engine
	admitted  Time
	partition *Partition
	behind    *Task        // the next in the window
	follower  *Task        // the next in the lane
	neighbour *Task        // the last of another lane in the same bucket
	outputs   record.Batch // held back until it retires
	history   *history
}

// history is what only a task that has had to wait needs.
type history struct {
	due      Time // it starts no earlier
	delayed  Time // and is not parked before this
	reason   string
	probed   int32 // the handler's count of probes when it was last Unavailable
	reserved bool  // its key's rate limit has allowed for it

	order      uint64 // its key in the retry topic
	since      Time
	stored     bool // a checkpoint has taken an entry for it
	unstored   bool // the next checkpoint must
	ownsRecord bool // it no longer pins the batch that it was fetched in
}

func (t *Task) past() *history {
	if t.history == nil {
		t.history = &history{}
	}
	return t.history
}

func (t *Task) due() Time {
	if t.history == nil {
		return 0
	}
	return t.history.due
}

// Partition returns the partition that admitted t.
func (t *Task) Partition() *Partition { return t.partition }

type phase uint8

const (
	gone     phase = iota // not admitted, or retired, or dropped with its partition
	blocked               // behind its lane, or another copy of its id
	ready                 // in its handler's queue
	running               // between Next and Finish
	sleeping              // until due
	shelved               // its partition may not start it now
	stuck                 // until its partition is dropped
	finished              // not yet retired
)

// move is the only way to change a task's phase, since it keeps the counts.
func (e *Engine) move(t *Task, to phase) {
	e.count(t, -1)
	t.phase = to
	e.count(t, 1)
}

func (e *Engine) count(t *Task, n int) {
	switch p := t.partition; t.phase {
	case ready:
		p.ready += n
		e.handlers[t.Handler].ready += n
		e.handlers[t.Handler].queued += n
	case blocked:
		e.handlers[t.Handler].queued += n
	case running:
		p.running += n
	case finished:
		p.finished.records += n
		p.finished.bytes += n * len(t.Record)
	default:
	}
}
