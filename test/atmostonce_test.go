package test

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// telling has an effect that a kill cannot take back: a line in the log.
var telling = echoAfter(func(_ context.Context, w *work) error {
	fmt.Fprintf(os.Stderr, "effect=%s\n", w.GetId())
	time.Sleep(20 * time.Millisecond)
	return nil
})

func TestAtMostOnceNeverRepeatsAcrossKills(t *testing.T) {
	p := pipeline(t, rig.AtMostOnce, 2)
	const rounds, perRound, keys = 3, 1000, 20
	sent := rig.Works(rounds*perRound, keys)
	for round := range rounds {
		p.Send(sent[round*perRound:][:perRound]...)
		worker := p.Spawn("slot", "telling")
		if round == rounds-1 {
			p.Await("each key's last record", func() bool {
				return !slices.ContainsFunc(sent[len(sent)-keys:], func(w *work) bool { return !p.Logs.Has("effect=" + w.GetId()) })
			})
			worker.Stop()
			break
		}
		p.Await("a busy worker", func() bool { return worker.Started() >= 100 })
		worker.Kill()
	}

	effects := map[string]int{}
	for _, match := range regexp.MustCompile(`effect=(\S+)`).FindAllStringSubmatch(p.Logs.String(), -1) {
		if effects[match[1]]++; effects[match[1]] > 1 {
			t.Fatalf("%s ran twice", match[1])
		}
	}
	for _, w := range sent[len(sent)-perRound:] {
		equal(t, "calls for "+w.GetId()+", sent after the last kill", effects[w.GetId()], 1)
	}
	t.Logf("%d of %d records were lost", len(sent)-len(effects), len(sent))
}

func TestAtMostOnceRunsOnlyAfterItsCommit(t *testing.T) {
	p := pipeline(t, rig.AtMostOnce, 1)
	network := p.Proxy()
	calls := p.Watch(rig.Echo)
	p.Send(rig.Work("k", 1))
	in := p.Serve(calls.Handle)
	p.Tail(rig.Results).Await(1)
	p.Settle()

	commit := network.Hold(kmsg.OffsetCommit)
	p.Send(rig.Work("k", 2))
	p.Await("the commit", commit.Caught)
	time.Sleep(time.Second)
	equalList(t, "calls before the commit", callIDs(calls.All()), "k/1")
	commit.Release()
	p.Finish(2, 0, in)
	equal(t, "the log states the mode", p.Logs.Has("mode=at-most-once"), true)
}

func TestAtMostOnceDeadLettersAnyFailure(t *testing.T) {
	p := pipeline(t, rig.AtMostOnce, 1)
	failures := map[string]func() error{
		"error":       func() error { return errNotYet },
		"permanent":   func() error { return kpipe.Permanent(errNotYet) },
		"retry after": func() error { return kpipe.RetryAfter(time.Millisecond, errNotYet) },
		"unavailable": func() error { return kpipe.Unavailable(errNotYet) },
		"panic":       func() error { panic(errNotYet) },
		"goexit":      func() error { runtime.Goexit(); return nil },
	}
	calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
		if w.GetSeq() == 1 {
			return failures[w.GetKey()]()
		}
		return nil
	}))
	for key := range failures {
		p.Send(rig.Work(key, 1), rig.Work(key, 2))
	}
	p.Finish(len(failures), len(failures), p.Serve(calls.Handle))
	equal(t, "calls", len(calls.All()), 2*len(failures))
}

func TestAtMostOnceLosesNothingInACleanStop(t *testing.T) {
	p := pipeline(t, rig.AtMostOnce, 2)
	// The backlog takes longer than a drain may.
	p.Config.DrainTimeout = shortDrain
	hurry := p.Gate()
	calls := p.Watch(echoAfter(func(context.Context, *work) error {
		if !hurry.IsOpen() {
			time.Sleep(20 * time.Millisecond)
		}
		return nil
	}))
	sent := rig.Works(4000, 4)
	p.Send(sent...)
	for range 2 {
		from := len(calls.All())
		in := p.Serve(calls.Handle)
		calls.Await(from + 20)
		in.Stop()
	}
	hurry.Open()
	deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(calls.Handle)).Results)
	equal(t, "calls", len(calls.All()), len(sent))
}

func TestRateLimitedAtMostOnceLosesNothingInACleanStop(t *testing.T) {
	p := pipeline(t, rig.NewMode("limited-at-most-once", suitev1kpipe.NewLimitedAtMostOnceService), 2)
	calls := p.Watch(rig.Echo)
	sent := rig.Works(1200, 40)
	var inputs []*kgo.Record
	for _, w := range sent {
		// A skipped neighbour is finished at once, and must not take the offset past a record that waits.
		inputs = append(inputs, p.Job(w), p.Record(rig.Jobs, "other", &suitev1.Accepted{}))
	}
	began := time.Now()
	p.Write(inputs...)
	in := p.Serve(calls.Handle)
	calls.Await(20)
	in.Stop()
	withinRate(t, calls.All(), began, 200, 2)
	deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(calls.Handle)).Results)
	equal(t, "calls", len(calls.All()), len(sent))
}
