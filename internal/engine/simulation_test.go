package engine_test

import (
	"encoding/binary"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

// input is a record of the simulated log, with what its handler will do.
type input struct {
	key, id  int // 0 is none
	failures int // before it ends
	poison   bool
}

// stored is what the simulated Kafka holds for one partition.
type stored struct {
	log       []input
	committed int64
	marks     []engine.Marks
	outputs   []output
	parked    map[uint64]state.Parked
	// redrives are offsets of the log, and redriven is how many are committed.
	redrives []int64
	redriven int64
}

type output struct {
	offset         int64
	dead, redriven bool
}

// world is one process at a time, and Kafka.
type world struct {
	t      *rapid.T
	config engine.Config
	kafka  []*stored
	now    engine.Time
	// unclean says that work was thrown away, so that plain mode may repeat it.
	unclean bool

	engine   *engine.Engine
	sessions []*session
	running  [][]*engine.Task
	writing  []engine.Part // the checkpoint under way
	stage    int           // how much of it is written, outside transactions
}

type session struct {
	partition        *engine.Partition
	fetched          [2]int64 // by stream
	draining, halted bool
}

func newWorld(t *rapid.T) *world {
	w := &world{t: t, now: engine.FromMillis(1e12), config: engine.Config{
		ParkedBytes:   rapid.SampledFrom([]int{1 << 20, 2000}).Draw(t, "parked bytes"),
		WindowRecords: rapid.SampledFrom([]int{4, 16, 100}).Draw(t, "window"),
		WindowBytes:   rapid.SampledFrom([]int{400, 1 << 20}).Draw(t, "window bytes"),
		OutputBytes:   rapid.SampledFrom([]int{100, 1 << 20}).Draw(t, "output bytes"),
		Handlers: []engine.Policy{{
			ProbeAfter: func(int) time.Duration { return time.Second }, DedupWindow: 1000 * time.Hour, MaxIDs: 1000,
			MaxParked: rapid.SampledFrom([]int{1000, 1000, 0}).Draw(t, "parks"),
			BatchSize: rapid.SampledFrom([]int{0, 0, 4}).Draw(t, "batch"), BatchWait: time.Second / 2,
			Rate: rapid.SampledFrom([]engine.Rate{{}, {}, {Interval: time.Second / 10}, {Interval: time.Second / 2, PerKey: true}}).Draw(t, "rate"),
		}},
	}}
	ids := rapid.SampledFrom([]*rapid.Generator[int]{rapid.Just(0), rapid.IntRange(1, 40)}).Draw(t, "ids")
	switch rapid.IntRange(0, 4).Draw(t, "mode") {
	case 0, 1:
		w.config.HoldOutputs = true
	case 4:
		w.config.CommitFirst, ids = true, rapid.Just(0)
		w.config.Handlers[0].MaxParked, w.config.Handlers[0].BatchSize = 0, 0
	}
	inputs := rapid.Custom(func(t *rapid.T) input {
		return input{
			key: rapid.IntRange(0, 4).Draw(t, "key"), id: ids.Draw(t, "id"),
			failures: rapid.SampledFrom([]int{0, 0, 0, 1, 3}).Draw(t, "failures"), poison: rapid.IntRange(0, 9).Draw(t, "poison") == 9,
		}
	})
	for range 2 {
		w.kafka = append(w.kafka, &stored{log: rapid.SliceOfN(inputs, 10, 40).Draw(t, "log"), parked: map[uint64]state.Parked{}})
	}
	w.restart()
	return w
}

func (w *world) restart() {
	w.engine, w.running, w.writing = engine.New(w.config), nil, nil
	w.engine.Advance(w.now)
	w.sessions = make([]*session, len(w.kafka))
	for number := range w.kafka {
		w.open(number)
	}
}

func (w *world) open(number int) {
	kafka := w.kafka[number]
	start := w.engine.NewStart(engine.Source{Number: int32(number)})
	start.Position.Offset = kafka.committed
	for _, marks := range kafka.marks {
		start.Mark(marks)
	}
	for _, order := range slices.Sorted(maps.Keys(kafka.parked)) {
		start.Park(w.task(number, kafka.parked[order].Record.Offset()), kafka.parked[order])
	}
	w.sessions[number] = &session{partition: w.engine.Open(start), fetched: [2]int64{kafka.committed, kafka.redriven}}
}

func (w *world) task(number int, offset int64) *engine.Task {
	in := w.kafka[number].log[offset]
	b := record.Begin(nil, []byte{byte(in.key)}, nil)
	b.At(int32(number), offset)
	task := &engine.Task{Lane: uint64(in.key), ID: engine.ID{byte(in.id)}, HasID: in.id != 0, TopicID: new([16]byte)}
	_, task.Record = b.End("")
	return task
}

func (w *world) fetch(number int, from engine.Stream, most int) {
	s, kafka := w.sessions[number], w.kafka[number]
	room, _ := w.engine.Room(s.partition, from)
	end, next := [...]int{len(kafka.log), len(kafka.redrives)}[from], &s.fetched[from]
	var tasks []*engine.Task
	for ; !s.draining && len(tasks) < min(room, most) && int(*next) < end; *next++ {
		offset := *next
		if from == engine.FromRedrive {
			offset = kafka.redrives[offset]
		}
		task := w.task(number, offset)
		task.ReadAt = *next
		tasks = append(tasks, task)
	}
	if len(tasks) > 0 {
		w.engine.Admit(s.partition, from, tasks, *next)
	}
}

// redrive sends back each dead letter that has not been.
func (w *world) redrive(kafka *stored) {
	for _, out := range kafka.outputs {
		if out.dead && !slices.Contains(kafka.redrives, out.offset) {
			kafka.redrives = append(kafka.redrives, out.offset)
		}
	}
}

func (w *world) startOne() bool {
	job := w.engine.Next(nil)
	for i, task := range job {
		for j, other := range slices.Concat(job[:i], slices.Concat(w.running...)) {
			sameKey := task.Lane != 0 && other.Lane == task.Lane && j >= i
			if other.Record.Partition() == task.Record.Partition() && (sameKey || task.HasID && other.ID == task.ID) {
				w.t.Fatalf("offsets %d and %d run at once, with one key or id", other.Record.Offset(), task.Record.Offset())
			}
		}
		if kafka := w.kafka[task.Record.Partition()]; w.config.CommitFirst && task.ReadAt >= [...]int64{kafka.committed, kafka.redriven}[task.Stream] {
			w.t.Fatalf("offset %d runs before it is committed", task.ReadAt)
		}
	}
	if len(job) > 0 {
		w.running = append(w.running, job)
	}
	return len(job) > 0
}

// finish ends a job as its inputs say, unless hiccup is an outcome that spends no attempt.
func (w *world) finish(index int, hiccup engine.Outcome) {
	job := w.running[index]
	w.running = slices.Delete(w.running, index, index+1)
	for _, task := range job {
		in, redriven := w.kafka[task.Record.Partition()].log[task.Record.Offset()], task.Stream == engine.FromRedrive
		result := engine.Result{Outcome: hiccup, Wait: 1500 * time.Millisecond}
		if hiccup == engine.Handled && int(task.Attempts) < in.failures {
			result.Outcome = engine.Failed
		}
		if result.Outcome == engine.Handled || w.config.CommitFirst {
			out := output{task.Record.Offset(), in.poison && !redriven, redriven}
			if result.Outcome = engine.Handled; out.dead {
				result.Outcome = engine.DeadLettered
			}
			result.Outputs = out.encode()
		}
		w.engine.Finish(task, result)
	}
}

func (o output) encode() record.Batch {
	value, _ := binary.Append(nil, binary.BigEndian, outputBytes{o.offset, o.dead, o.redriven})
	b := record.Begin(nil, nil, value)
	batch, _ := b.End("")
	return batch
}

type outputBytes struct {
	Offset         int64
	Dead, Redriven bool
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.engine.Advance(w.now)
	w.engine.Sweep()
}

func (w *world) produce(parts []engine.Part) {
	for _, part := range parts {
		kafka := w.kafka[part.Partition.Source.Number]
		for rec := range part.Outputs.All() {
			var out outputBytes
			_, _ = binary.Decode(rec.Value(), binary.BigEndian, &out)
			kafka.outputs = append(kafka.outputs, output{out.Offset, out.Dead, out.Redriven})
		}
	}
}

// write takes the next step of a checkpoint, so that a crash can fall between any two.
func (w *world) write() {
	if w.writing == nil {
		w.writing, w.stage = w.engine.Checkpoint(), 0
		if !w.config.HoldOutputs {
			w.produce(append(w.writing, w.engine.TakeOutputs()...))
		}
		return
	}
	w.stage++
	parts := slices.DeleteFunc(slices.Clone(w.writing), func(part engine.Part) bool { return part.Partition.Dropped() })
	if w.config.HoldOutputs {
		w.produce(parts)
	}
	for _, part := range parts {
		kafka := w.kafka[part.Partition.Source.Number]
		if w.stage == 1 {
			kafka.marks = append(kafka.marks, part.Marks...)
		}
		if w.config.HoldOutputs || w.stage == 2 {
			w.commit(kafka, part)
		}
	}
	if w.config.HoldOutputs || w.stage == 2 {
		w.writing = nil
	}
}

func (w *world) commit(kafka *stored, part engine.Part) {
	if part.Position.Offset < kafka.committed && !w.config.CommitFirst {
		w.t.Fatalf("the commit goes back from %d to %d", kafka.committed, part.Position.Offset)
	}
	kafka.committed = part.Position.Offset
	for _, order := range part.Unparked {
		delete(kafka.parked, order)
	}
	for _, entry := range part.Parked {
		kafka.parked[entry.Order] = entry
	}
	if part.Redrive != nil {
		kafka.redriven = *part.Redrive
	}
	w.engine.Committed(part)
}

func (w *world) flush() {
	for w.writing != nil || w.engine.HasCheckpoint() {
		w.write()
	}
	w.produce(w.engine.TakeOutputs())
}

// handOver takes a drain's next step. Where records can be parked or are
// committed first, it is clean: nothing is repeated or lost.
func (w *world) handOver(number int) {
	switch s := w.sessions[number]; {
	case !s.draining:
		s.draining = true
		w.engine.Drain(s.partition, 2*time.Second)
	case !s.partition.Idle():
	case !s.halted:
		s.halted = true
		w.engine.Halt(s.partition)
	default:
		w.flush()
		w.reopen(number, w.config.CommitFirst || w.config.Handlers[0].MaxParked > 0 && w.config.ParkedBytes >= 1<<20)
	}
}

func (w *world) reopen(number int, clean bool) {
	w.unclean = w.unclean || !clean
	w.engine.Drop(w.sessions[number].partition)
	w.open(number)
}

func (w *world) step() {
	number := rapid.IntRange(0, len(w.kafka)-1).Draw(w.t, "partition")
	// Hashing spreads rapid's small numbers, while 0 still shrinks to the mildest step.
	switch action := rapid.Uint32().Draw(w.t, "action") * 2654435761 >> 8 % 100; {
	case action < 15:
		w.redrive(w.kafka[number])
		w.fetch(number, engine.Stream(action%5/4), rapid.IntRange(1, 10).Draw(w.t, "records"))
	case action < 42:
		w.startOne()
	case action < 67 && len(w.running) > 0:
		hiccups := []engine.Outcome{engine.Handled, engine.Handled, engine.Handled, engine.Handled, engine.Handled, engine.Postponed, engine.Unavailable, engine.Interrupted}
		w.finish(rapid.IntRange(0, len(w.running)-1).Draw(w.t, "task"), rapid.SampledFrom(hiccups).Draw(w.t, "hiccup"))
	case action < 77:
		w.pass(400 * time.Millisecond)
	case action < 82:
		w.produce(w.engine.TakeOutputs())
	case action < 91:
		w.write()
	case action < 98:
		w.handOver(number)
	case action < 99:
		w.reopen(number, false)
	default:
		w.unclean = true
		w.restart()
	}
}

func (k *stored) hasWork() bool {
	return int(k.committed) < len(k.log) || int(k.redriven) < len(k.redrives) || len(k.parked) > 0
}

// isIdle tells when at-most-once mode, whose commit runs ahead, is done: its windows are empty.
func (w *world) isIdle() bool {
	return !slices.ContainsFunc(w.sessions, func(s *session) bool {
		source, _ := w.engine.Room(s.partition, engine.FromSource)
		redrive, _ := w.engine.Room(s.partition, engine.FromRedrive)
		return s.draining || source+redrive < w.config.WindowRecords+w.config.WindowRecords/4
	})
}

// settle runs without faults until everything is committed.
func (w *world) settle() {
	for round := 0; slices.ContainsFunc(w.kafka, (*stored).hasWork) || !w.isIdle(); round++ {
		if round == 1000 {
			w.t.Fatalf("no progress: committed %d and %d", w.kafka[0].committed, w.kafka[1].committed)
		}
		for number, s := range w.sessions {
			w.fetch(number, engine.FromRedrive, 100)
			if w.fetch(number, engine.FromSource, 100); s.draining {
				w.handOver(number)
			}
		}
		for w.startOne() {
		}
		for len(w.running) > 0 {
			w.finish(0, engine.Handled)
		}
		w.pass(400 * time.Millisecond)
		w.flush()
	}
}

// check holds one partition's outputs to its mode's promise.
func (w *world) check(kafka *stored) {
	exact := w.config.HoldOutputs || w.config.CommitFirst || !w.unclean
	times, succeeded := map[output]int{}, map[int]int{}
	latest := map[int]int64{} // by key, of first outputs
	for _, out := range kafka.outputs {
		in := kafka.log[out.offset]
		if times[out]++; !out.dead && in.id != 0 {
			succeeded[in.id]++
		}
		if exact && (times[out] > 1 || succeeded[in.id] > 1) {
			w.t.Fatalf("offset %d took effect twice: %v", out.offset, kafka.outputs)
		}
		// A replay may run the copy of an id that was passed over before.
		if times[out] == 1 && in.key != 0 && !out.redriven && (exact || in.id == 0) {
			if latest[in.key] > out.offset {
				w.t.Fatalf("offset %d overtook %d: %v", latest[in.key], out.offset, kafka.outputs)
			}
			latest[in.key] = out.offset
		}
	}
	if w.config.CommitFirst && w.unclean {
		return
	}
	for i, in := range kafka.log {
		offset := int64(i)
		lost := times[output{offset, in.poison, false}] == 0 || slices.Contains(kafka.redrives, offset) && times[output{offset, false, true}] == 0
		if lost && succeeded[in.id] == 0 {
			w.t.Fatalf("offset %d was lost: %v", offset, kafka.outputs)
		}
	}
}

// TestSimulation runs random histories of handlers, checkpoints, hand-overs and
// crashes, and shrinks one that breaks a promise. -rapid.checks and
// -rapid.seed run more, or others.
func TestSimulation(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := newWorld(t)
		for range rapid.IntRange(0, 8).Draw(t, "length") * 50 {
			w.step()
		}
		w.settle()
		for _, kafka := range w.kafka {
			w.check(kafka)
		}
	})
}
