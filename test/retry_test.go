package test

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

var impatient = rig.NewMode("impatient", suitev1kpipe.NewImpatientService)

func attempt(ctx context.Context) int {
	record, _ := kpipe.RecordFromContext(ctx)
	return record.Attempt
}

func TestRetryKeepsKeyOrder(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
			if w.GetSeq() == 2 && attempt(ctx) < rig.MaxAttempts {
				kpipe.SetOutputHeader(ctx, "from-a-failed-attempt", "yes")
				return errors.New("not yet")
			}
			return nil
		}))
		sent := rig.Works(12, 3)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		in.AwaitMetric(3*(rig.MaxAttempts-1), "kpipe_retries_total",
			"group="+p.Name(p.Group), "topic="+p.Name(rig.Jobs), "event="+eventName(p))
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		equalList(t, "attempts", calls.Attempts("k0/2"), 1, 2, 3)
		for _, record := range p.Tail(rig.Results).Seen() {
			equalList(t, "output headers", headers(record), "kpipe-type=suite.v1.Result")
		}
		// The schema asks for 20 ms and then 40 ms. Jitter may take up to half.
		if tries := calls.Of("k0/2"); tries[2].At.Sub(tries[0].At) < 30*time.Millisecond {
			t.Errorf("three attempts took only %v", tries[2].At.Sub(tries[0].At))
		}
	})
}

func TestFailuresEndAsDeadLetters(t *testing.T) {
	all := []int{1, 2, 3}
	failures := map[string]struct {
		fail     func() error
		attempts []int
		reason   string
	}{
		"error":         {func() error { return errors.New("card declined") }, all, "card declined"},
		"cancelled":     {func() error { return context.Canceled }, all, "canceled"},
		"panic":         {func() error { panic("out of range") }, all, "out of range"},
		"goexit":        {func() error { runtime.Goexit(); return nil }, all, "Goexit"},
		"permanent":     {func() error { return kpipe.Permanent(errors.New("no such user")) }, all[:1], "no such user"},
		"wrapped":       {func() error { return fmt.Errorf("charge: %w", kpipe.Permanent(errors.New("closed"))) }, all[:1], "charge: closed"},
		"permanent nil": {func() error { return kpipe.Permanent(nil) }, all[:1], "no cause"},
	}
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if w.GetSeq() == 1 {
				return failures[w.GetKey()].fail()
			}
			return nil
		}))
		for key := range failures {
			p.Send(rig.Work(key, 1), rig.Work(key, 2))
		}
		// With one worker, a failure that took its goroutine along would stop everything.
		outcome := p.Finish(len(failures), len(failures), p.Serve(calls.Handle, kpipe.WithConcurrency(1)))
		for _, letter := range outcome.DeadLetters {
			key := string(letter.Key)
			mentions(t, key+": reason", reason(letter), failures[key].reason)
			equalList(t, key+": attempts", calls.Attempts(key+"/1"), failures[key].attempts...)
			equalList(t, key+": attempts of the next record", calls.Attempts(key+"/2"), 1)
			if key == "panic" {
				mentions(t, "stack", rig.Header(letter, "kafka_dlt-exception-stacktrace"), "retry_test.go")
			}
		}
		for _, r := range outcome.Results {
			equal(t, "sequence number of a result", r.GetWork().GetSeq(), 2)
		}
	})
}

func TestRetryAfterSpendsNoAttempt(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const wait, refusals = 150 * time.Millisecond, rig.MaxAttempts + 1
		var calls *rig.Calls
		calls = p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if w.GetSeq() == 1 && len(calls.Of(w.GetId())) <= refusals {
				return kpipe.RetryAfter(wait, errors.New("too many requests"))
			}
			return nil
		}))
		sent := rig.Works(2, 1)
		p.Send(sent...)
		deliveredOnce(t, sent, p.Finish(2, 0, p.Serve(calls.Handle)).Results)
		equalList(t, "attempts", calls.Attempts("k0/1"), 1, 1, 1, 1, 1)
		for i, tries := 1, calls.Of("k0/1"); i < len(tries); i++ {
			if waited := tries[i].At.Sub(tries[i-1].At); waited < wait-time.Millisecond {
				t.Errorf("call %d came after %v, want %v", i+1, waited, wait)
			}
		}
	})
}

func TestUnavailableHoldsTheHandler(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		restored := p.Gate()
		probes := p.Watch(echoAfter(func(context.Context, *work) error {
			time.Sleep(5 * time.Millisecond)
			return kpipe.Unavailable(errors.New("the database is down"))
		}))
		calls := p.Watch(func(ctx context.Context, w *work) (*result, error) {
			if restored.IsOpen() {
				return rig.Echo(ctx, w)
			}
			return probes.Handle(ctx, w)
		})
		sent := rig.Works(30, 10)
		p.Send(sent[0])
		in := p.Serve(calls.Handle)
		in.AwaitMetric(1, "kpipe_handler_held")
		probes.Await(rig.MaxAttempts + 1)

		p.Send(sent[1:]...)
		p.Await("a probe with another key", func() bool { return len(probes.All()) > len(probes.Of("k0/1")) })
		from := len(probes.All())
		later := probes.Await(from + 3)[from-1:]
		for i := 1; i < len(later); i++ {
			if key := later[i].Work.GetKey(); key == later[i-1].Work.GetKey() {
				t.Errorf("two probes in a row used the key %s", key)
			}
		}
		equal(t, "most probes at once", probes.Peak(), 1)

		restored.Open()
		in.AwaitMetric(0, "kpipe_handler_held")
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		for _, call := range calls.All() {
			equal(t, "attempt", call.Record.Attempt, 1)
		}
	})
}

func TestOneUnavailableKeyDoesNotStarveTheRest(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	p.Send(rig.Work("down", 1))
	in := p.Serve(echoAfter(func(_ context.Context, w *work) error {
		if w.GetKey() == "down" {
			return kpipe.Unavailable(errors.New("its shard is down"))
		}
		return nil
	}))
	in.AwaitMetric(1, "kpipe_handler_held")
	sent := rig.Works(20, 5)
	p.Send(sent...)
	deliveredOnce(t, sent, rig.Decode[result](p.Env, p.Tail(rig.Results).Await(len(sent))))
}

func TestTimeout(t *testing.T) {
	p := pipeline(t, impatient, 1)
	calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
		if deadline, ok := ctx.Deadline(); !ok || time.Until(deadline) > 200*time.Millisecond {
			t.Errorf("the deadline is %v, want one within 200 ms", deadline)
		}
		<-ctx.Done()
		if w.GetKey() == "late" {
			return nil // What it returns after its timeout counts.
		}
		return ctx.Err()
	}))
	p.Send(rig.Work("late", 1), rig.Work("gives up", 1))
	in := p.Serve(calls.Handle)
	letter := p.Tail("failures").Await(1)[0] // The schema's dead_letter_topic.
	equalList(t, "results", workIDs(p.Finish(1, 0, in).Results), "late/1")
	mentions(t, "reason", reason(letter), "deadline")
	equalList(t, "attempts that gave up", calls.Attempts("gives up/1"), 1, 2, 3)
	equalList(t, "attempts that were late", calls.Attempts("late/1"), 1)
}

func TestHandlerThatNeverReturns(t *testing.T) {
	p := pipeline(t, impatient, 1)
	gate := p.Gate()
	calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
		if w.GetId() == "stuck/1" {
			gate.Wait()
		}
		return nil
	}))
	sent := append(rig.Works(137, 5), rig.Work("stuck", 1), rig.Work("stuck", 2))
	p.Send(sent...)
	in := p.Serve(calls.Handle)

	page := in.AwaitPage("/healthz", false)
	mentions(t, "/healthz", page, p.Name(rig.Jobs))
	if !regexp.MustCompile(`\b137\b`).MatchString(strings.ReplaceAll(page, p.Config.Prefix, "")) {
		t.Errorf("/healthz does not name offset 137: %q", page)
	}
	equalList(t, "calls for the stuck key", []int{len(calls.Of("stuck/1")), len(calls.Of("stuck/2"))}, 1, 0)

	gate.Open()
	in.AwaitPage("/healthz", true)
	deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
}
