package test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// echoBatchAfter is echoAfter for batches.
func echoBatchAfter(step func(context.Context, []*work) error) rig.BatchHandler {
	return func(ctx context.Context, works []*work) ([]*result, error) {
		results, _ := rig.EchoBatch(ctx, works)
		return results, step(ctx, works)
	}
}

// perRecord returns a batch handler that runs handler for each event, and reports failures in a BatchError.
func perRecord(handler rig.Handler) rig.BatchHandler {
	return func(ctx context.Context, works []*work) ([]*result, error) {
		results, failed := make([]*result, len(works)), kpipe.BatchError{}
		for i, w := range works {
			var err error
			if results[i], err = handler(ctx, w); err != nil {
				failed[i] = err
			}
		}
		return results, failed
	}
}

func holds(works []*work, id string) bool {
	return slices.ContainsFunc(works, func(w *work) bool { return w.GetId() == id })
}

func sizes(batches *rig.Batches) []int {
	return each(batches.Each(), func(batch []rig.Call) int { return len(batch) })
}

// spentNoAttempt checks that every call was a first attempt, but for the work with an id.
func spentNoAttempt(t *testing.T, batches *rig.Batches, except string) {
	t.Helper()
	for _, call := range batches.All() {
		if call.Work.GetId() != except {
			equal(t, "attempt of "+call.Work.GetId(), call.Record.Attempt, 1)
		}
	}
}

func TestBatches(t *testing.T) {
	rig.BatchModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		var busy sync.Map
		batches := p.WatchBatches(echoBatchAfter(func(ctx context.Context, works []*work) error {
			if _, single := kpipe.RecordFromContext(ctx); single {
				t.Error("RecordFromContext gives a record in a batch handler")
			}
			for _, w := range works {
				if holder, _ := busy.LoadOrStore(w.GetKey(), works[0]); holder != works[0] {
					t.Errorf("the key %s is in two batches at once", w.GetKey())
				}
				defer busy.CompareAndDelete(w.GetKey(), works[0])
			}
			time.Sleep(5 * time.Millisecond)
			return nil
		}))
		sent := rig.Works(205, 4) // So few keys fill a batch only by repeating.
		inputs := sendMarked(p, sent)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.ServeBatches(batches.Handle)).Results)
		equal(t, "largest batch", slices.Max(sizes(batches)), rig.BatchSize)
		sawOriginals(t, batches.All(), inputs)
		handled := map[string]int64{}
		for _, call := range slices.Concat(batches.Each()...) {
			handled[call.Work.GetKey()]++
			equal(t, "place of "+call.Work.GetId(), call.Work.GetSeq(), handled[call.Work.GetKey()])
		}
	})
}

func TestBatchWaitsToFill(t *testing.T) {
	p := pipeline(t, rig.NewBatchMode("full-batch", suitev1kpipe.NewFullBatchService), 1)
	batches := p.WatchBatches(rig.EchoBatch)
	sent := rig.Works(3*rig.BatchSize, 3*rig.BatchSize)
	p.Send(sent[:25]...)
	in := p.ServeBatches(batches.Handle)
	p.Tail(rig.Results).Await(20)
	time.Sleep(time.Second) // Longer than the default max_wait.
	p.Send(sent[25:]...)
	deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
	equalList(t, "sizes", sizes(batches), 10, 10, 10)
}

func TestShortBatchRunsAfterMaxWait(t *testing.T) {
	rig.BatchWriters.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		batches := p.WatchBatches(rig.EchoBatch)
		in := p.ServeBatches(batches.Handle)
		for i, w := range rig.Works(3, 1) {
			began := time.Now()
			p.Send(w)
			waited(t, batches.Await(i + 1)[i], began, rig.BatchWait)
			p.Settle()
		}
		p.Finish(3, 0, in)
	})
}

func TestBatchNeverRepeatsAnID(t *testing.T) {
	rig.BatchDedupModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(30, 3)
		var copies []*work
		for _, w := range sent {
			copies = append(copies, w, w, w)
		}
		p.Send(append(copies, &work{Id: "twin", Key: "a"}, &work{Id: "twin", Key: "b"})...)
		batches := p.WatchBatches(rig.EchoBatch)
		p.Finish(len(sent)+1, 0, p.ServeBatches(batches.Handle))

		p.Send(sent...)
		results := p.Finish(len(sent)+1, 0, p.ServeBatches(batches.Handle)).Results
		deliveredOnce(t, sent, slices.DeleteFunc(results, func(r *result) bool { return r.GetWork().GetId() == "twin" }))
		equal(t, "events handled", len(batches.All()), len(sent)+1)
	})
}

func TestBatchRecordsPark(t *testing.T) {
	rig.BatchModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent, others := blockedAmong(3)
		inputs := sendMarked(p, sent)
		in := p.ServeBatches(perRecord(failUntil(p.Gate())))
		p.AwaitParked(3)
		in.Stop()
		deliveredOnce(t, others, resultsNow(p))

		batches := p.WatchBatches(rig.EchoBatch)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.ServeBatches(batches.Handle)).Results)
		equalList(t, "calls", callIDs(batches.All()), "blocked/1", "blocked/2", "blocked/3")
		sawOriginals(t, batches.All(), inputs)
	})
}

func TestRunningBatchParks(t *testing.T) {
	rig.BatchModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		batches := p.WatchBatches(perRecord(runUntil(gate)))
		sent := []*work{rig.Work(blockedKey, 1), rig.Work(blockedKey, 2)}
		p.Send(sent...)
		in := p.ServeBatches(batches.Handle)
		batches.Await(2)
		others := rig.Works(20, 5)
		p.Send(others...)
		p.AwaitParked(2)
		deliveredOnce(t, others, resultsNow(p))

		gate.Open()
		deliveredOnce(t, append(sent, others...), p.Finish(22, 0, in).Results)
		equal(t, "events handled", len(batches.All()), 22)
	})
}

func TestDerivedIDsDoNotDependOnTheBatch(t *testing.T) {
	rig.BatchWriters.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(25, 1)
		p.Send(sent...)
		p.Finish(25, 0, p.ServeBatches(rig.EchoBatch))
		p.Commit(p.Group, rig.Jobs, 0, 3) // Every record gets another index.
		repeats, err := rig.CheckDelivery(sent, p.Finish(47, 0, p.ServeBatches(rig.EchoBatch)).Results)
		p.Must(err)
		equal(t, "repeats", repeats, 22)
	})
}
