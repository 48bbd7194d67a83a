package engine_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
)

// TestScripts plays testdata/*.txt. Each line is a command, and after "=>"
// what it must answer. Records are named by key and offset: a0, b1, a2; "-" is
// no key, and a0#x has the id x. A record's one output is its name.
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
}

var outcomes = map[string]engine.Outcome{
	"ok": engine.Handled, "dead": engine.DeadLettered, "fail": engine.Failed, "postpone": engine.Postponed,
	"unavailable": engine.Unavailable, "interrupt": engine.Interrupted, "stuck": engine.Stuck,
}

func (s *script) do(verb string, args []string) string {
	if outcome, ok := outcomes[verb]; ok {
		for _, name := range args {
			s.engine.Finish(s.running[name], engine.Result{Outcome: outcome, Outputs: named(name), Wait: 250 * time.Millisecond}, s.now)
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
		s.admit(args)
	case "end":
		s.engine.Admit(s.partition, nil, int64(number(args[0])))
	case "start":
		return s.startAll()
	case "wait":
		s.wait(args[0])
	case "room":
		records, _ := s.engine.Room(s.partition)
		return strconv.Itoa(records)
	case "send":
		return describe(s.engine.TakeOutputs(), false)
	case "checkpoint":
		return describe(s.engine.Checkpoint(s.now), true)
	case "drain":
		s.engine.Drain(s.partition)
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

func (s *script) start(options []string) {
	policy := engine.Policy{ProbeAfter: func(n int) time.Duration { return time.Duration(n) * time.Second }, DedupWindow: time.Hour, MaxIDs: 100}
	config := engine.Config{WindowRecords: 100, WindowBytes: 1 << 20, OutputBytes: 1 << 20}
	for _, option := range options {
		switch name, value, _ := strings.Cut(option, "="); name {
		case "transactional":
			config.HoldOutputs = true
		case "window":
			config.WindowRecords = number(value)
		case "outputs":
			config.OutputBytes = number(value)
		case "max_ids":
			policy.MaxIDs = number(value)
		default:
			panic(option)
		}
	}
	config.Handlers = []engine.Policy{policy}
	*s = script{engine: engine.New(config), running: map[string]*engine.Task{}, now: engine.FromMillis(1e12)}
}

func (s *script) open(offset int) {
	start := s.engine.NewStart(engine.Source{Topic: "t"})
	start.Position.Offset = int64(offset)
	s.partition = s.engine.Open(start, s.now)
}

func (s *script) admit(specs []string) {
	for _, spec := range specs {
		name, id, _ := strings.Cut(spec, "#")
		b := record.Begin(nil, nil, []byte(name))
		b.At(0, int64(number(name[1:])))
		task := &engine.Task{HasID: id != ""}
		_, task.Record = b.End("")
		if copy(task.ID[:], id); name[0] != '-' {
			task.Lane = uint64(name[0])
		}
		s.engine.Admit(s.partition, []*engine.Task{task}, task.Record.Offset()+1)
	}
}

func (s *script) startAll() string {
	var names []string
	for task := s.engine.Next(s.now); task != nil; task = s.engine.Next(s.now) {
		name := string(task.Record.Value())
		s.running[name] = task
		if task.Attempts > 0 {
			name += fmt.Sprintf("(%d)", task.Attempts+1)
		}
		names = append(names, name)
	}
	return strings.Join(names, " ")
}

// wait lets time pass in the steps that the pool's clock takes.
func (s *script) wait(text string) {
	left, err := time.ParseDuration(text)
	if err != nil {
		panic(err)
	}
	for step := max(100*time.Millisecond, left/1000); left > 0; left -= step {
		s.now = s.now.Add(min(step, left))
		s.engine.Tick(s.now)
		s.engine.Sweep(s.now)
	}
}

func named(name string) record.Batch {
	b := record.Begin(nil, nil, []byte(name))
	batch, _ := b.End("")
	return batch
}

func describe(parts []engine.Part, withState bool) string {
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
		words = append(words, fmt.Sprintf("@%d", part.Position.Offset))
	}
	return strings.Join(words, " ")
}
