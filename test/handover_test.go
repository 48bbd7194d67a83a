package test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// longWait outlasts a restart, and the session of a member that was killed.
const longWait = 15 * time.Second

var errLater = errors.New("come back later")

// deferring spends one attempt on blockedID, and then asks for longWait.
var deferring = echoAfter(func(ctx context.Context, w *work) error {
	switch {
	case w.GetId() != blockedID:
		return nil
	case attempt(ctx) == 1:
		return errNotYet
	}
	return kpipe.RetryAfter(longWait, errLater)
})

// awaitParkedFor waits until a parked record's entry tells of cause.
func awaitParkedFor(p *rig.Pipeline, cause error) {
	p.Await(fmt.Sprintf("an entry that says %q", cause), func() bool {
		return slices.ContainsFunc(p.Parked(p.Group, rig.Jobs), func(entry *kgo.Record) bool {
			return bytes.Contains(entry.Value, []byte(cause.Error()))
		})
	})
}

// waited checks that a call came no sooner than wait after from. Stored times are whole milliseconds.
func waited(t *testing.T, call rig.Call, from time.Time, wait time.Duration) {
	t.Helper()
	if got := call.At.Sub(from); got < wait-time.Millisecond {
		t.Errorf("%s came after %v, want %v or more", call.Work.GetId(), got, wait)
	}
}

func TestParkedRecordsSurviveRestart(t *testing.T) {
	rig.AllModes.Run(t, 1, survives((*rig.Worker).Stop))
}

func TestParkedRecordsSurviveKill(t *testing.T) { rig.AllModes.Run(t, 1, survives((*rig.Worker).Kill)) }

func survives(end func(*rig.Worker)) func(*testing.T, *rig.Pipeline) {
	return func(t *testing.T, p *rig.Pipeline) {
		worker := p.Spawn("slot", "deferring")
		p.AwaitMembers(p.Group, 1)
		sent, _ := blockedAmong(3)
		began := time.Now()
		inputs := sendMarked(p, sent)
		p.AwaitParked(3)
		awaitParkedFor(p, errLater)
		end(worker)

		calls := p.Watch(rig.Echo)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(calls.Handle)).Results)
		equalList(t, "calls", callIDs(calls.All()), "blocked/1", "blocked/2", "blocked/3")
		equalList(t, "attempts", each(calls.All(), func(c rig.Call) int { return c.Record.Attempt }), 2, 1, 1)
		waited(t, calls.All()[0], began, longWait)
		sawOriginals(t, calls.All(), inputs)
	}
}

func TestCooperativeRebalanceDuringABackoff(t *testing.T) {
	rig.PatientModes.Run(t, 2, joinAndLeaveDuringABackoff)
}

func TestEagerRebalanceDuringABackoff(t *testing.T) {
	eagerly(t, rig.PatientModes, 2, joinAndLeaveDuringABackoff)
}

func joinAndLeaveDuringABackoff(t *testing.T, p *rig.Pipeline) {
	calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
		if w.GetSeq() == 1 && attempt(ctx) == 1 {
			return errNotYet
		}
		return nil
	}))
	// Whichever partition moves has a record in its back-off.
	keys := []string{rig.KeyOn("k", 0, 2), rig.KeyOn("k", 1, 2)}
	sent := []*work{rig.Work(keys[0], 1), rig.Work(keys[1], 1), rig.Work(keys[0], 2), rig.Work(keys[1], 2)}
	p.Send(sent...)
	first := p.Serve(calls.Handle)
	calls.Await(2)
	second := p.Serve(calls.Handle)
	p.Await("the second instance to restore a partition", func() bool {
		_, restored := second.Metric("kpipe_parked_records")
		return restored
	})
	second.Stop()

	deliveredOnce(t, sent, p.Finish(len(sent), 0, first).Results)
	for _, w := range sent[:2] {
		equalList(t, "attempts", calls.Attempts(w.GetId()), 1, 2)
		tries := calls.Of(w.GetId())
		waited(t, tries[1], tries[0].At, rig.PatientBackoff)
	}
}

func TestShutdownWithSlowCallsAndALongBackoff(t *testing.T) {
	rig.PatientModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const slow = 100
		p.Config.DrainTimeout = shortDrain
		sent := append([]*work{rig.Work(blockedKey, 1)}, rig.Works(2*slow, slow)...)
		p.Send(sent...)
		calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
			if w.GetId() == blockedID {
				return errNotYet
			}
			<-ctx.Done()
			return ctx.Err()
		}))
		in := p.Serve(calls.Handle, kpipe.WithConcurrency(2*slow))
		calls.Await(slow + 1)
		in.Stop()
		failed := calls.Of(blockedID)
		equal(t, "slow calls", len(calls.All())-len(failed), slow)

		again := p.Watch(rig.Echo)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(again.Handle)).Results)
		for _, call := range again.All() {
			if call.Work.GetId() != blockedID {
				equal(t, "attempt of "+call.Work.GetId(), call.Record.Attempt, 1)
			}
		}
		equalList(t, "attempts after the back-off", again.Attempts(blockedID), len(failed)+1)
		waited(t, again.Of(blockedID)[0], failed[len(failed)-1].At, rig.PatientBackoff)
	})
}

func TestRollingDeployRepeatsNoSuccess(t *testing.T) {
	rig.AllModes.Run(t, 4, func(t *testing.T, p *rig.Pipeline) {
		p.Config.DrainTimeout = shortDrain
		mended := p.Gate()
		succeeded := p.Watch(rig.Echo)
		handler := func(ctx context.Context, w *work) (*result, error) {
			switch trouble := string(w.GetPayload()); {
			case trouble == "failing" && !mended.IsOpen():
				return nil, kpipe.RetryAfter(100*time.Millisecond, errNotYet)
			case trouble == "slow":
				// On a slow machine, timeouts must not use up the record's attempts.
				if err := mended.WaitOr(ctx); err != nil {
					return nil, kpipe.RetryAfter(0, err)
				}
			case w.GetSeq()%5 == 0 && attempt(ctx) == 1:
				return nil, errNotYet
			}
			time.Sleep(rand.N(60 * time.Millisecond))
			return succeeded.Handle(ctx, w)
		}

		f := feeder{Pipeline: p, calls: succeeded}
		var troubled []*work
		old := []*rig.Instance{f.join(handler), f.join(handler)}
		for round, in := range old {
			// Each hand-over finds trouble on every partition, some of it parked and some fresh.
			for partition := range int32(4) {
				for _, trouble := range []string{"failing", "slow"} {
					w := rig.Work(rig.KeyOn(trouble, partition, 4), round+1)
					w.Payload, troubled = []byte(trouble), append(troubled, w)
					p.Send(w)
				}
			}
			old[round] = f.join(handler)
			f.leave(in)
		}
		mended.Open()
		sent := slices.Concat(f.sent, troubled)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, old...).Results)
		equal(t, "calls that succeeded", len(succeeded.All()), len(sent))
	})
}
