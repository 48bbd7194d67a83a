package test

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"testing"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func TestBatchErrorNamesTheRecordsThatFailed(t *testing.T) {
	rig.BatchModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		var batches *rig.Batches
		batches = p.WatchBatches(perRecord(echoAfter(func(_ context.Context, w *work) error {
			switch id := w.GetId(); {
			case id == "k0/2" && len(batches.Of(id)) == 1:
				return errNotYet
			case id == "hopeless/1":
				return kpipe.Permanent(errors.New("no such user"))
			}
			return nil
		})))
		sent := rig.Works(9, 3)
		p.Send(append([]*work{rig.Work("hopeless", 1)}, sent...)...)
		outcome := p.Finish(len(sent), 1, p.ServeBatches(batches.Handle))
		deliveredOnce(t, sent, outcome.Results)
		equal(t, "reason", reason(outcome.DeadLetters[0]), "no such user")
		equal(t, "size of the first batch", sizes(batches)[0], rig.BatchSize)
		equalList(t, "attempts of the record that failed", batches.Attempts("k0/2"), 1, 2)
		equalList(t, "attempts of the record behind it", batches.Attempts("k0/3"), 1, 1)
		equal(t, "events handled", len(batches.All()), rig.BatchSize+2)
	})
}

func TestBatchErrorWithoutResults(t *testing.T) {
	rig.BatchWriters.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		batches := p.WatchBatches(func(ctx context.Context, works []*work) ([]*result, error) {
			if i := slices.IndexFunc(works, func(w *work) bool { return w.GetId() == blockedID }); i >= 0 {
				return nil, kpipe.BatchError{i: errNotYet}
			}
			return rig.EchoBatch(ctx, works)
		})
		others := rig.Works(9, 3)
		p.Send(slices.Insert(slices.Clone(others), 4, &work{Id: blockedID, Key: "k0"})...) // Its key has records before and after it.
		deliveredOnce(t, others, p.Finish(len(others), 1, p.ServeBatches(batches.Handle)).Results)
		spentNoAttempt(t, batches, blockedID)
	})
}

func TestFailedBatchIsSplitUntilTheBadRecordStandsAlone(t *testing.T) {
	t.Parallel()
	// One result too few for one event is none, which would mean that there is nothing to emit.
	tooFewAlone := func(results []*result) error { return map[int]error{1: errNotYet}[len(results)] }
	type outcome = func(results []*result) ([]*result, error)
	for name, c := range map[string]struct {
		modes    rig.Modes
		fail     outcome
		attempts []int
		reason   string
	}{
		"error":     {rig.BatchModes, func(r []*result) ([]*result, error) { return r, errNotYet }, []int{1, 2, 3}, "not yet"},
		"permanent": {rig.BatchWriters, func(r []*result) ([]*result, error) { return r, kpipe.Permanent(errNotYet) }, []int{1}, "not yet"},
		"panic":     {rig.BatchWriters, func([]*result) ([]*result, error) { panic("out of range") }, []int{1, 2, 3}, "out of range"},
		"goexit":    {rig.BatchWriters, func([]*result) ([]*result, error) { runtime.Goexit(); return nil, nil }, []int{1, 2, 3}, "Goexit"},
		"too few":   {rig.BatchWriters, func(r []*result) ([]*result, error) { return r[1:], tooFewAlone(r) }, nil, "not yet"},
		"joined":    {rig.BatchWriters, func(r []*result) ([]*result, error) { return r, errors.Join(errNotYet, kpipe.BatchError{0: errLater}) }, []int{1, 2, 3}, "not yet"},
		"too many":  {rig.BatchWriters, func(r []*result) ([]*result, error) { return append(r, r[0]), nil }, nil, "result"},
		"no index":  {rig.BatchWriters, func(r []*result) ([]*result, error) { return r, kpipe.BatchError{len(r): errNotYet} }, nil, "BatchError"},
	} {
		t.Run(name, func(t *testing.T) {
			c.modes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
				alone := p.WatchBatches(rig.EchoBatch)
				batches := p.WatchBatches(func(ctx context.Context, works []*work) ([]*result, error) {
					results, _ := rig.EchoBatch(ctx, works)
					if !holds(works, "bad") {
						return results, nil
					}
					if len(works) == 1 {
						_, _ = alone.Handle(ctx, works)
					}
					return c.fail(results)
				})
				good := rig.Works(24, 4)
				inputs := p.Send(slices.Insert(slices.Clone(good), 5, &work{Id: "bad", Key: "k1"})...)
				// With one worker, a failure that took its goroutine along would stop everything.
				outcome := p.Finish(len(good), 1, p.ServeBatches(batches.Handle, kpipe.WithConcurrency(1)))
				deliveredOnce(t, good, outcome.Results)
				isCopy(t, outcome.DeadLetters[0], inputs[5])
				mentions(t, "reason", reason(outcome.DeadLetters[0]), c.reason)
				spentNoAttempt(t, batches, "bad")
				if c.attempts != nil {
					equalList(t, "attempts alone", alone.Attempts("bad"), c.attempts...)
				}
			})
		})
	}
}

func TestBadInputAndOutputSpareTheirBatch(t *testing.T) {
	rig.BatchModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		good := rig.Works(6, 2)
		undecodable := p.Job(good[0])
		undecodable.Value = []byte("\xff\xff not protobuf")
		p.Write(slices.Insert(each(good, p.Job), 2, undecodable, p.Job(&work{Id: "quiet", Key: "k0"}), p.Job(&work{Id: "keyless", Key: "other"}))...)
		batches := p.WatchBatches(perRecord(func(ctx context.Context, w *work) (*result, error) {
			switch w.GetId() {
			case "quiet":
				return nil, nil
			case "keyless":
				return &result{}, nil
			}
			return rig.Echo(ctx, w)
		}))
		outcome := p.Finish(len(good), 2, p.ServeBatches(batches.Handle))
		deliveredOnce(t, good, outcome.Results)
		mentions(t, "reasons", reason(outcome.DeadLetters[0])+reason(outcome.DeadLetters[1]), "decode", "work.key")
		spentNoAttempt(t, batches, "")
		for _, call := range batches.All() {
			equal(t, "key in the record of "+call.Work.GetId(), string(call.Record.Key), call.Work.GetKey())
		}
	})
}
