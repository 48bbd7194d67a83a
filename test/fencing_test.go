package test

import (
	"context"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// hanging keeps its call for blockedID running until the worker is released.
var hanging = echoAfter(func(_ context.Context, w *work) error {
	if w.GetId() == blockedID {
		rig.Released.Wait()
	}
	return nil
})

// spawnReady starts a worker, and has it finish one record, so that it is known to own the partition.
func spawnReady(p *rig.Pipeline, handler string) (*rig.Worker, *work) {
	worker, first := p.Spawn("first", handler), rig.Work("first", 1)
	p.Send(first)
	p.Settle()
	return worker, first
}

func TestDeadOwnersTransactionTimesOut(t *testing.T) {
	rig.AllModes.Run(t, 1, diesInATransaction(false))
}

func TestDeadOwnersTransactionCommitsLate(t *testing.T) {
	rig.AllModes.Run(t, 1, diesInATransaction(true))
}

func diesInATransaction(deliverCommit bool) func(*testing.T, *rig.Pipeline) {
	return func(t *testing.T, p *rig.Pipeline) {
		retry, direct := rig.RetryTopic(p.Group, rig.Jobs), p.Config.Brokers
		network := p.Proxy()
		if deliverCommit {
			p.Config.Kafka["transaction.timeout.ms"] = "80000"
		}
		worker, first := spawnReady(p, "hanging")
		dead := p.AwaitMembers(p.Group, 1)
		// Nothing retires until the slow head is parked, so one checkpoint holds the parks and the marks.
		commit := network.Hold(kmsg.EndTxn)
		sent, others := blockedAmong(2)
		p.Send(sent...)
		p.Await("the commit", commit.Caught)
		worker.Kill()
		parks := p.Ends(retry)[0]
		isOpen := func() bool { return p.Stable(retry)[0] < parks }
		if !isOpen() {
			t.Fatal("the open transaction holds no parked record")
		}

		p.Config.Brokers = direct
		sent = append(sent, rig.Work(blockedKey, 3), first)
		p.Send(rig.Work(blockedKey, 3))
		if p.Dedup {
			p.Send(others...)
		}
		calls := p.Watch(rig.Echo)
		second := p.Serve(calls.Handle)
		p.Await("the dead member to be replaced", func() bool { return !slices.Equal(p.AwaitMembers(p.Group, 1), dead) })
		third := p.Serve(calls.Handle)
		p.AwaitMembers(p.Group, 2)
		second.Shutdown()
		p.Await("the transaction to end", func() bool {
			called, open := len(calls.All()), isOpen()
			if called > 0 && open {
				t.Fatalf("%d records ran while the last owner's transaction was open", called)
			}
			if deliverCommit && second.Ended() {
				commit.Release()
			}
			return !open
		})

		second.Stop()
		p.AwaitDelivery(sent)
		third.Stop()
		p.Verify(sent)
		committed := slices.ContainsFunc(p.Tail(retry).All(), func(entry *kgo.Record) bool { return entry.Offset < parks })
		equal(t, "the dead owner's transaction committed", committed, deliverCommit)
		if committed {
			equalList(t, "calls", callIDs(calls.All()), "blocked/1", "blocked/2", "blocked/3")
		}
	}
}

// retrying fails once for every record but the first. Its second call lasts
// until the worker is released, and then succeeds for blockedID alone.
var retrying = echoAfter(func(ctx context.Context, w *work) error {
	switch {
	case w.GetKey() == "first":
		return nil
	case attempt(ctx) == 1:
		return errNotYet
	}
	if rig.Released.Wait(); w.GetId() != blockedID {
		return kpipe.RetryAfter(100*time.Millisecond, errLater)
	}
	return nil
})

// wake lets a frozen worker go on, and waits until it has rejoined, taken over from successor and done new work.
func wake(p *rig.Pipeline, worker *rig.Worker, successor *rig.Instance) (last *work) {
	worker.Signal(syscall.SIGCONT)
	p.AwaitMembers(p.Group, 2)
	successor.Stop()
	last = rig.Work("first", 2)
	p.Send(last)
	p.Settle()
	worker.Stop()
	return last
}

func TestOwnerFrozenInAHandlerIsRefused(t *testing.T) {
	rig.AllModes.Run(t, 1, freezesWhileRetrying(false))
}

func TestOwnerFrozenInACheckpointIsRefused(t *testing.T) {
	rig.AllModes.Run(t, 1, freezesWhileRetrying(true))
}

func freezesWhileRetrying(inCheckpoint bool) func(*testing.T, *rig.Pipeline) {
	return func(t *testing.T, p *rig.Pipeline) {
		retry, direct := rig.RetryTopic(p.Group, rig.Jobs), p.Config.Brokers
		network := p.Proxy()
		worker, first := spawnReady(p, "retrying")
		// When it wakes, the owner would delete one entry and write the other again.
		sent := []*work{rig.Work(blockedKey, 1), rig.Work("failing", 1)}
		p.Send(sent...)
		p.AwaitParked(2)
		p.Await("both retries", func() bool { return worker.Started() == 5 })
		goOn := worker.Release
		if inCheckpoint {
			begin := network.Hold(kmsg.AddPartitionsToTxn)
			worker.Release()
			p.Await("a checkpoint", begin.Caught)
			goOn = begin.Release
		}
		worker.Signal(syscall.SIGSTOP)

		p.Config.Brokers = direct
		successor := p.Serve(rig.Echo)
		p.Settle()
		entries := len(p.Tail(retry).All())
		goOn()
		p.Verify(append(sent, first, wake(p, worker, successor)))
		p.Tail(retry).Exactly(entries)
	}
}

func TestIDThatFailsOnceTakesEffectOnce(t *testing.T) {
	rig.DedupModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
			if attempt(ctx) == 1 {
				return errNotYet
			}
			return gate.WaitOr(ctx)
		}))
		original := rig.Work(blockedKey, 1)
		p.Send(original, original, &work{Id: blockedID, Key: "another key"})
		in := p.Serve(calls.Handle)
		p.Await("a second attempt", func() bool { return slices.Contains(calls.Attempts(blockedID), 2) })
		p.Await("the record to be parked", func() bool { return len(p.Parked(p.Group, rig.Jobs)) > 0 })
		gate.Open()
		p.Finish(1, 0, in)

		p.Send(original) // The mark was written when the parked record resolved.
		p.Finish(1, 0, p.Serve(calls.Handle))
		// The other key's copy may have had its turn during the back-off.
		equalList(t, "attempts", slices.Compact(calls.Attempts(blockedID)), 1, 2)
		equal(t, "calls that succeeded", len(slices.DeleteFunc(calls.Attempts(blockedID), func(n int) bool { return n == 1 })), 1)
		equal(t, "most calls at once", calls.Peak(), 1)
	})
}

func TestIDKilledInsideItsHandlerTakesEffectOnce(t *testing.T) {
	rig.DedupModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent, _ := blockedAmong(1)
		p.Send(append([]*work{sent[0]}, sent...)...)
		worker := p.Spawn("slot", "hanging")
		p.AwaitParked(2) // Parking must not mark the id as finished.
		worker.Kill()
		equal(t, "calls cut short", worker.Running(), 1)

		p.Send(sent...)
		calls := p.Watch(rig.Echo)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(calls.Handle)).Results)
		equalList(t, "calls", callIDs(calls.All()), blockedID)
	})
}

func TestIDInTwoMembersAtOnceTakesEffectOnce(t *testing.T) {
	rig.DedupModes.Run(t, 1, func(_ *testing.T, p *rig.Pipeline) {
		worker, first := spawnReady(p, "hanging")
		contested := rig.Work(blockedKey, 1)
		p.Send(contested, contested)
		p.Await("the first member's call", func() bool { return worker.Started() == 2 })
		worker.Signal(syscall.SIGSTOP)

		gate := p.Gate()
		calls := p.Watch(runUntil(gate))
		successor := p.Serve(calls.Handle)
		calls.AwaitOf(blockedID, 1)
		worker.Release()
		worker.Signal(syscall.SIGCONT)
		p.Await("the first member's call to succeed", func() bool { return worker.Running() == 0 })
		gate.Open()
		// Outside a transaction both outputs may leave, and Verify checks that they share an id.
		p.Verify([]*work{first, contested, wake(p, worker, successor)})
	})
}
