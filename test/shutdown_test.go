package test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// shortDrain is the least drain timeout that leaves the last checkpoint all of its usual time.
const shortDrain = 10 * time.Second

func TestDrainLetsRunningHandlersFinish(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
			if w.GetId() == "k0/1" {
				gate.Wait()
			}
			return ctx.Err()
		}))
		sent := rig.Works(9, 3)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		calls.Await(7) // All but the two behind the first.
		in.AwaitPage("/readyz", true)
		in.Shutdown()
		in.AwaitPage("/readyz", false)
		gate.Open()
		in.Stop()
		if committed := p.Committed(p.Group, rig.Jobs)[0]; committed == 0 || len(p.Tail(rig.Results).All()) < 7 {
			t.Errorf("after the drain, offset %d is committed and there are %d results", committed, len(p.Tail(rig.Results).Seen()))
		}

		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(calls.Handle)).Results)
		equal(t, "calls", len(calls.All()), len(sent))
	})
}

func TestCancelledHandlersSpendNoAttempt(t *testing.T) {
	rig.AllModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		const keys = 50
		p.Config.DrainTimeout = shortDrain
		calls := p.Watch(echoAfter(func(ctx context.Context, _ *work) error {
			if attempt(ctx) < rig.MaxAttempts { // One more failure would make a dead letter.
				return errors.New("not yet")
			}
			<-ctx.Done()
			return fmt.Errorf("call the bank: %w", ctx.Err())
		}))
		sent := rig.Works(2*keys, keys)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		calls.Await(keys * rig.MaxAttempts)
		in.Stop()
		equal(t, "calls", len(calls.All()), keys*rig.MaxAttempts)

		again := p.Watch(rig.Echo)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(again.Handle)).Results)
		for _, call := range again.All() {
			want := map[int64]int{1: rig.MaxAttempts, 2: 1}[call.Work.GetSeq()]
			equal(t, "attempt of "+call.Work.GetId(), call.Record.Attempt, want)
		}
	})
}

// stuck never gets past the first record of the key k0.
var stuck = echoAfter(func(_ context.Context, w *work) error {
	if w.GetId() == "k0/1" {
		return kpipe.RetryAfter(100*time.Millisecond, errors.New("not yet"))
	}
	return nil
})

func TestRetryingRecordSurvivesRestart(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(30, 3)
		p.Send(sent...)
		calls := p.Watch(stuck)
		in := p.Serve(calls.Handle)
		calls.AwaitOf("k2/10", 1)
		calls.AwaitOf("k0/1", 3)
		in.Stop()

		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(rig.Echo)).Results)
	})
}

func TestShutdownDoesNotWaitForAHandlerThatNeverReturns(t *testing.T) {
	p := pipeline(t, rig.Transactional, 1)
	p.Config.DrainTimeout = 2 * time.Second
	calls := p.Watch(echoBehind(p.Gate()))
	sent := rig.Works(2, 1)
	p.Send(sent...)
	in := p.Serve(calls.Handle)
	calls.Await(1)
	in.Shutdown()
	_ = in.Wait() // Either verdict will do, so long as it comes.

	p.Config.DrainTimeout = 0
	deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(rig.Echo)).Results)
}

func TestRunLeavesNoGoroutine(t *testing.T) {
	rig.AllModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		p.Send(rig.Works(20, 20)...)
		in := p.Serve(echoAfter(func(ctx context.Context, _ *work) error {
			child, cancel := context.WithCancel(ctx)
			defer cancel()
			if attempt(child) == 1 {
				panic("once")
			}
			return nil
		}))
		in.AwaitPage("/metrics", true)
		if in.Goroutines() == "" {
			t.Fatal("a running instance shows no goroutine, so this test would see no leak")
		}
		p.Finish(20, 0, in)
		p.Eventually(func() error {
			if left := in.Goroutines(); left != "" {
				return fmt.Errorf("goroutines are left:\n%s", left)
			}
			return nil
		})
	})
}
