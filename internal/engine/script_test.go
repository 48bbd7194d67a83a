package engine_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

// TestScripts plays testdata/*.txt. Each line is a command, and after "=>"
// what it must answer. Records are named by key and offset: a0, b1, a2; "-" is
// no key, and a0#x has the id x. A record's one output is its name. A batch
// reads a0+b1, and a0(2) is a second attempt. A checkpoint lists outputs, #marks,
// +parked records, -deleted entries, the redrive position and the @offset.
func TestScripts(t *testing.T) {
	files, _ := filepath.Glob("testdata/*.txt")
	if len(files) == 0 {
		t.Fatal("no scripts")
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			text, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			var s script
			for n, line := range strings.Split(string(text), "\n") {
				command, want, _ := strings.Cut(line, "=>")
				words := strings.Fields(command)
				if len(words) == 0 || words[0] == "#" {
					continue
				}
				if got := s.do(words[0], words[1:]); got != strings.TrimSpace(want) {
					t.Fatalf("%s:%d: %s\n got: %s\nwant:%s", file, n+1, command, got, want)
				}
			}
		})
	}
}

type script struct {
	engine    *engine.Engine
	partition *engine.Partition
	now       engine.Time
	running   map[string]*engine.Task
	backoff   time.Duration
	taken     []engine.Part
	parked    map[uint64]state.Parked
}

var outcomes = map[string]engine.Outcome{
	"ok": engine.Handled, "skip": engine.Skipped, "dead": engine.DeadLettered, "fail": engine.Failed, "postpone": engine.Postponed,
	"unavailable": engine.Unavailable, "interrupt": engine.Interrupted, "stuck": engine.Stuck,
}

func (s *script) do(verb string, args []string) string {
	if outcome, ok := outcomes[verb]; ok {
		for _, name := range args {
			s.engine.Finish(s.running[name], engine.Result{Outcome: outcome, Outputs: named(name), Wait: s.backoff})
			delete(s.running, name)
		}
		return ""
	}
	switch verb {
	case "engine":
		s.start(args)
		s.open(0)
	case "open":
		s.open(number(args[0]))
	case "admit":
		s.admit(engine.FromSource, args)
	case "redrive":
		s.admit(engine.FromRedrive, args)
	case "end":
		s.engine.Admit(s.partition, engine.FromSource, nil, int64(number(args[0])))
	case "start":
		return s.startAll()
	case "wait":
		s.wait(duration(args[0]))
	case "room":
		records, _ := s.engine.Room(s.partition, engine.FromSource)
		return strconv.Itoa(records)
	case "send":
		return s.describe(s.engine.TakeOutputs(), false)
	case "checkpoint":
		s.taken = s.engine.Checkpoint()
		return s.describe(s.taken, true)
	case "committed":
		s.engine.Committed(s.taken[0])
	case "halt":
		s.engine.Halt(s.partition)
	case "drain":
		s.engine.Drain(s.partition, time.Second)
	case "idle":
		return strconv.FormatBool(s.partition.Idle())
	case "drop":
		s.engine.Drop(s.partition)
	default:
		return "no such command"
	}
	return ""
}

func number(text string) int {
	n, err := strconv.Atoi(text)
	if err != nil {
		panic(err)
	}
	return n
}

func duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	if err != nil {
		panic(err)
	}
	return d
}

func (s *script) start(options []string) {
	policy := engine.Policy{ProbeAfter: func(n int) time.Duration { return time.Duration(n) * time.Second }, DedupWindow: time.Hour, MaxIDs: 100}
	config := engine.Config{WindowRecords: 100, WindowBytes: 1 << 20, OutputBytes: 1 << 20}
	backoff := 250 * time.Millisecond
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "transactional":
			config.HoldOutputs = true
		case "window":
			config.WindowRecords = number(value)
		case "outputs":
			config.OutputBytes = number(value)
		case "at_most_once":
			config.CommitFirst = true
		case "park":
			policy.MaxParked, config.ParkedBytes = 1000, number(value)
		case "backoff":
			backoff = duration(value)
		case "batch":
			policy.BatchSize, policy.BatchWait = number(value), time.Second
		case "every":
			policy.Rate.Interval = duration(value)
		case "burst":
			policy.Rate.Slack = policy.Rate.Interval * time.Duration(number(value)-1)
		case "per_key":
			policy.Rate.PerKey = true
		case "delay":
			policy.Delay = duration(value)
		case "max_ids":
			policy.MaxIDs = number(value)
		default:
			panic(option)
		}
	}
	config.Handlers = []engine.Policy{policy}
	*s = script{engine: engine.New(config), running: map[string]*engine.Task{}, now: engine.FromMillis(1e12), backoff: backoff, parked: map[uint64]state.Parked{}}
	s.engine.Advance(s.now)
}

func (s *script) open(offset int) {
	start := s.engine.NewStart(engine.Source{Topic: "t"})
	start.Position.Offset = int64(offset)
	for _, order := range slices.Sorted(maps.Keys(s.parked)) {
		start.Park(taskOf(s.parked[order].Record), s.parked[order])
	}
	s.partition = s.engine.Open(start)
}

func taskOf(rec record.Record) *engine.Task {
	task := &engine.Task{Record: rec, ReadAt: rec.Offset(), TopicID: new([16]byte)}
	if key := rec.Key()[0]; key != '-' {
		task.Lane = uint64(key)
	}
	return task
}

func (s *script) admit(from engine.Stream, specs []string) {
	for _, spec := range specs {
		name, id, _ := strings.Cut(spec, "#")
		b := record.Begin(nil, []byte(name[:1]), []byte(name))
		b.At(0, int64(number(name[1:])))
		_, rec := b.End("")
		task := taskOf(rec)
		task.HasID = copy(task.ID[:], id) > 0
		s.engine.Admit(s.partition, from, []*engine.Task{task}, task.ReadAt+1)
	}
}

func (s *script) startAll() string {
	var jobs []string
	for job := s.engine.Next(nil); len(job) > 0; job = s.engine.Next(nil) {
		var names []string
		for _, task := range job {
			s.running[string(task.Record.Value())] = task
			names = append(names, nameOf(task.Record, task.Attempts))
		}
		jobs = append(jobs, strings.Join(names, "+"))
	}
	return strings.Join(jobs, " ")
}

func nameOf(rec record.Record, failures int32) string {
	if failures == 0 {
		return string(rec.Value())
	}
	return fmt.Sprintf("%s(%d)", rec.Value(), failures+1)
}

// wait lets time pass in the steps that the pool's clock takes.
func (s *script) wait(left time.Duration) {
	for step := max(engine.SweepInterval, left/1000); left > 0; left -= step {
		s.now = s.now.Add(min(step, left))
		s.engine.Advance(s.now)
		s.engine.Sweep()
	}
}

func named(name string) record.Batch {
	b := record.Begin(nil, nil, []byte(name))
	batch, _ := b.End("")
	return batch
}

// describe also keeps the retry entries, for open to restore.
func (s *script) describe(parts []engine.Part, withState bool) string {
	var words []string
	for _, part := range parts {
		for output := range part.Outputs.All() {
			words = append(words, string(output.Value()))
		}
		if !withState {
			continue
		}
		for _, marks := range part.Marks {
			for _, id := range marks.IDs {
				words = append(words, "#"+strings.TrimRight(string(id[:]), "\x00"))
			}
		}
		for _, entry := range part.Parked {
			s.parked[entry.Order] = entry
			words = append(words, "+"+nameOf(entry.Record, entry.Attempts))
		}
		for _, order := range part.Unparked {
			words = append(words, "-"+string(s.parked[order].Record.Value()))
			delete(s.parked, order)
		}
		if part.Redrive != nil {
			words = append(words, fmt.Sprintf("redrive@%d", *part.Redrive))
		}
		words = append(words, fmt.Sprintf("@%d", part.Position.Offset))
	}
	return strings.Join(words, " ")
}
