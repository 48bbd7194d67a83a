package engine_test

import (
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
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
}

type output struct {
	offset int64
	dead   bool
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
	running  []*engine.Task
	writing  []engine.Part // the checkpoint under way
	stage    int           // how much of it is written, outside transactions
}

type session struct {
	partition *engine.Partition
	fetched   int64
	draining  bool
}

func newWorld(t *rapid.T) *world {
	w := &world{t: t, now: engine.FromMillis(1e12), config: engine.Config{
		HoldOutputs:   rapid.Bool().Draw(t, "transactional"),
		WindowRecords: rapid.SampledFrom([]int{4, 16, 100}).Draw(t, "window"),
		WindowBytes:   rapid.SampledFrom([]int{400, 1 << 20}).Draw(t, "window bytes"),
		OutputBytes:   rapid.SampledFrom([]int{100, 1 << 20}).Draw(t, "output bytes"),
		Handlers: []engine.Policy{{
			ProbeAfter: func(int) time.Duration { return time.Second }, DedupWindow: 1000 * time.Hour, MaxIDs: 1000,
		}},
	}}
	ids := rapid.SampledFrom([]*rapid.Generator[int]{rapid.Just(0), rapid.IntRange(1, 40)}).Draw(t, "ids")
	inputs := rapid.Custom(func(t *rapid.T) input {
		return input{
			key: rapid.IntRange(0, 4).Draw(t, "key"), id: ids.Draw(t, "id"),
			failures: rapid.SampledFrom([]int{0, 0, 0, 1, 3}).Draw(t, "failures"), poison: rapid.IntRange(0, 9).Draw(t, "poison") == 9,
		}
	})
	for range 2 {
		w.kafka = append(w.kafka, &stored{log: rapid.SliceOfN(inputs, 10, 40).Draw(t, "log")})
	}
	w.restart()
	return w
}

func (w *world) restart() {
	w.engine, w.running, w.writing = engine.New(w.config), nil, nil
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
	w.sessions[number] = &session{partition: w.engine.Open(start, w.now), fetched: kafka.committed}
}

func (w *world) fetch(number, most int) {
	s, log := w.sessions[number], w.kafka[number].log
	room, _ := w.engine.Room(s.partition)
	var tasks []*engine.Task
	for ; !s.draining && len(tasks) < min(room, most) && int(s.fetched) < len(log); s.fetched++ {
		in := log[s.fetched]
		b := record.Begin(nil, nil, nil)
		b.At(int32(number), s.fetched)
		task := &engine.Task{Lane: uint64(in.key), ID: engine.ID{byte(in.id)}, HasID: in.id != 0}
		_, task.Record = b.End("")
		tasks = append(tasks, task)
	}
	if len(tasks) > 0 {
		w.engine.Admit(s.partition, tasks, s.fetched)
	}
}

func (w *world) startOne() bool {
	task := w.engine.Next(w.now)
	if task == nil {
		return false
	}
	for _, other := range w.running {
		if other.Record.Partition() == task.Record.Partition() && (task.Lane != 0 && other.Lane == task.Lane || task.HasID && other.ID == task.ID) {
			w.t.Fatalf("offsets %d and %d run at once, with one key or id", other.Record.Offset(), task.Record.Offset())
		}
	}
	w.running = append(w.running, task)
	return true
}

// finish ends a running task as its input says, unless hiccup is an outcome that spends no attempt.
func (w *world) finish(index int, hiccup engine.Outcome) {
	task := w.running[index]
	w.running = slices.Delete(w.running, index, index+1)
	in := w.kafka[task.Record.Partition()].log[task.Record.Offset()]
	result := engine.Result{Outcome: hiccup, Wait: 700 * time.Millisecond}
	switch {
	case hiccup != engine.Handled:
	case int(task.Attempts) < in.failures:
		result.Outcome = engine.Failed
	default:
		var key []byte
		if in.poison {
			result.Outcome, key = engine.DeadLettered, []byte("dead")
		}
		b := record.Begin(nil, key, binary.AppendVarint(nil, task.Record.Offset()))
		result.Outputs, _ = b.End("")
	}
	w.engine.Finish(task, result, w.now)
}

func (w *world) pass(d time.Duration) {
	w.now = w.now.Add(d)
	w.engine.Tick(w.now)
	w.engine.Sweep(w.now)
}

func (w *world) produce(parts []engine.Part) {
	for _, part := range parts {
		kafka := w.kafka[part.Partition.Source.Number]
		for out := range part.Outputs.All() {
			offset, _ := binary.Varint(out.Value())
			kafka.outputs = append(kafka.outputs, output{offset, out.Key() != nil})
		}
	}
}

// write takes the next step of a checkpoint, so that a crash can fall between any two.
func (w *world) write() {
	if w.writing == nil {
		w.writing, w.stage = w.engine.Checkpoint(w.now), 0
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
	if part.Position.Offset < kafka.committed {
		w.t.Fatalf("the commit goes back from %d to %d", kafka.committed, part.Position.Offset)
	}
	kafka.committed = part.Position.Offset
}

func (w *world) flush() {
	for w.writing != nil || w.engine.HasCheckpoint() {
		w.write()
	}
}

// handOver starts a drain, or ends one that is idle.
func (w *world) handOver(number int) {
	s := w.sessions[number]
	if !s.draining {
		s.draining = true
		w.engine.Drain(s.partition)
	} else if s.partition.Idle() {
		w.flush()
		w.lose(number)
	}
}

func (w *world) lose(number int) {
	w.unclean = true
	w.engine.Drop(w.sessions[number].partition)
	w.open(number)
}

func (w *world) step() {
	number := rapid.IntRange(0, len(w.kafka)-1).Draw(w.t, "partition")
	// Hashing spreads rapid's small numbers, while 0 still shrinks to the mildest step.
	switch action := rapid.Uint32().Draw(w.t, "action") * 2654435761 >> 8 % 100; {
	case action < 15:
		w.fetch(number, rapid.IntRange(1, 10).Draw(w.t, "records"))
	case action < 42:
		w.startOne()
	case action < 67 && len(w.running) > 0:
		hiccups := []engine.Outcome{engine.Handled, engine.Handled, engine.Handled, engine.Handled, engine.Handled, engine.Postponed, engine.Unavailable, engine.Interrupted}
		w.finish(rapid.IntRange(0, len(w.running)-1).Draw(w.t, "task"), rapid.SampledFrom(hiccups).Draw(w.t, "hiccup"))
	case action < 77:
		w.pass(400 * time.Millisecond)
	case action < 82:
		w.produce(w.engine.TakeOutputs())
	case action < 95:
		w.write()
	case action < 98:
		w.handOver(number)
	case action < 99:
		w.lose(number)
	default:
		w.unclean = true
		w.restart()
	}
}

// settle runs without faults until everything is committed.
func (w *world) settle() {
	for round := 0; slices.ContainsFunc(w.kafka, func(k *stored) bool { return int(k.committed) < len(k.log) }); round++ {
		if round == 1000 {
			w.t.Fatalf("no progress: committed %d and %d", w.kafka[0].committed, w.kafka[1].committed)
		}
		for number, s := range w.sessions {
			if w.fetch(number, 100); s.draining {
				w.handOver(number)
			}
		}
		for w.startOne() {
		}
		for len(w.running) > 0 {
			w.finish(0, engine.Handled)
		}
		w.pass(400 * time.Millisecond)
		w.produce(w.engine.TakeOutputs())
		w.flush()
	}
}

// check holds one partition's outputs to its mode's promise.
func (w *world) check(kafka *stored) {
	exact := w.config.HoldOutputs || !w.unclean
	times, succeeded := map[int64]int{}, map[int]int{}
	latest := map[int]int64{} // by key, of first outputs
	for _, out := range kafka.outputs {
		in := kafka.log[out.offset]
		if times[out.offset]++; !out.dead && in.id != 0 {
			succeeded[in.id]++
		}
		if exact && (times[out.offset] > 1 || succeeded[in.id] > 1) {
			w.t.Fatalf("offset %d took effect twice: %v", out.offset, kafka.outputs)
		}
		// A replay may run the copy of an id that was passed over before.
		if times[out.offset] == 1 && in.key != 0 && (exact || in.id == 0) {
			if latest[in.key] > out.offset {
				w.t.Fatalf("offset %d overtook %d: %v", latest[in.key], out.offset, kafka.outputs)
			}
			latest[in.key] = out.offset
		}
	}
	for offset, in := range kafka.log {
		if times[int64(offset)] == 0 && succeeded[in.id] == 0 {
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
