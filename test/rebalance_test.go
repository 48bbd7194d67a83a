package test

import (
	"context"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// feeder keeps a pipeline busy while a test waits for something else.
type feeder struct {
	*rig.Pipeline
	calls *rig.Calls
	sent  []*work
}

// feedUntil tops the backlog up on each poll, until done reports true.
func (f *feeder) feedUntil(what string, done func() bool) {
	const keys, backlog = 32, 256
	f.Await(what, func() bool {
		if from, to := len(f.sent), len(f.calls.All())+backlog; to-from >= backlog/4 {
			f.sent = rig.Works(to, keys)
			f.Send(f.sent[from:]...)
		}
		return done()
	})
}

// join starts an instance, and keeps the pipeline busy until the instance has work.
func (f *feeder) join(handler rig.Handler) *rig.Instance {
	own := f.Watch(handler)
	in := f.Serve(own.Handle)
	f.feedUntil("a new instance to get work", func() bool { return len(own.All()) > 0 })
	return in
}

func (f *feeder) leave(in *rig.Instance) {
	in.Shutdown()
	f.feedUntil("an instance to leave", in.Ended)
	in.Stop()
}

func TestCooperativeRebalances(t *testing.T) { rig.AllModes.Run(t, 4, joinAndLeaveUnderLoad) }

func TestEagerRebalances(t *testing.T) { eagerly(t, rig.AllModes, 4, joinAndLeaveUnderLoad) }

// eagerly is modes.Run with an eager assignor.
func eagerly(t *testing.T, modes rig.Modes, partitions int32, test func(*testing.T, *rig.Pipeline)) {
	if !rig.ClassicGroups() {
		t.Skip("only the classic group protocol has eager assignors")
	}
	modes.Run(t, partitions, func(t *testing.T, p *rig.Pipeline) {
		p.Config.Kafka["partition.assignment.strategy"] = "range"
		test(t, p)
	})
}

// joinAndLeaveUnderLoad checks that clean joins and leaves repeat nothing, in any mode.
func joinAndLeaveUnderLoad(t *testing.T, p *rig.Pipeline) {
	// Uneven calls leave finished records behind unfinished ones at each hand-over.
	all := p.Watch(echoAfter(func(context.Context, *work) error {
		time.Sleep(rand.N(60 * time.Millisecond))
		return nil
	}))
	f := feeder{Pipeline: p, calls: all}
	first, second, third := f.join(all.Handle), f.join(all.Handle), f.join(all.Handle)
	f.leave(first)
	fourth := f.join(all.Handle)
	f.leave(second)
	f.leave(third)
	deliveredOnce(t, f.sent, p.Finish(len(f.sent), 0, fourth).Results)
	equal(t, "calls", len(all.All()), len(f.sent))
}

func TestRetryingRecordsMoveWithTheirPartitions(t *testing.T) {
	rig.AllModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		mended := p.Gate()
		handler := echoAfter(func(_ context.Context, w *work) error {
			if w.GetSeq() == 2 && !mended.IsOpen() {
				return kpipe.RetryAfter(100*time.Millisecond, errNotYet)
			}
			return nil
		})
		sent := rig.Works(30, 10)
		p.Send(sent...)
		calls, moved := p.Watch(handler), p.Watch(handler)
		first := p.Serve(calls.Handle)
		calls.AwaitOf("k0/2", 2)
		second := p.Serve(moved.Handle)
		moved.Await(1)
		first.Stop()

		mended.Open()
		deliveredOnce(t, sent, p.Finish(len(sent), 0, second).Results)
	})
}
