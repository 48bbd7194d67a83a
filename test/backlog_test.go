package test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// acrossPartitions returns the works from one sequence number to another, for one key on each partition.
func acrossPartitions(stem string, partitions, from, to int) (works []*work) {
	var keys []string
	for partition := range int32(partitions) {
		keys = append(keys, rig.KeyOn(stem, partition, partitions))
	}
	for seq := from; seq <= to; seq++ {
		for _, key := range keys {
			works = append(works, rig.Work(key, seq))
		}
	}
	return works
}

// crawlUntil returns a handler that is too slow to get through a backlog
// within a test's patience, until a gate opens.
func crawlUntil(gate rig.Gate) rig.Handler {
	return echoAfter(func(context.Context, *work) error {
		if !gate.IsOpen() {
			time.Sleep(100 * time.Millisecond)
		}
		return nil
	})
}

// firstCalls returns when each partition had its first call.
func firstCalls(calls *rig.Calls) map[int32]time.Time {
	first := map[int32]time.Time{}
	for _, call := range slices.Backward(calls.All()) {
		first[call.Record.Partition] = call.At
	}
	return first
}

// A rebalance that waited for the backlog, or for a timeout, would outlast the test.
func TestRebalanceDoesNotWaitForTheBacklog(t *testing.T) {
	const partitions = 4
	everyMode.Run(t, partitions, func(t *testing.T, p *rig.Pipeline) {
		p.Config.DrainTimeout = 3 * rig.Patience
		rebalanced := p.Gate()
		all := p.Watch(crawlUntil(rebalanced))
		sent := acrossPartitions("k", partitions, 1, 1000)
		p.Send(sent...)
		instances := []*rig.Instance{p.Serve(all.Handle)}
		p.Await("outputs of every partition", func() bool { return slices.Min(p.Stable(rig.Results)) > 0 })

		joiners := []*rig.Calls{p.Watch(all.Handle), p.Watch(all.Handle), p.Watch(all.Handle)}
		for _, calls := range joiners {
			instances = append(instances, p.Serve(calls.Handle))
		}
		for _, calls := range joiners {
			calls.Await(1)
		}
		p.AwaitMembers(p.Group, len(instances))
		rebalanced.Open()
		deliveredOnce(t, sent, p.Finish(len(sent), 0, instances...).Results)
		equal(t, "calls", len(all.All()), len(sent))
	})
}

func TestCooperativeRevokeWithFullQueues(t *testing.T) { everyMode.Run(t, 4, revokeWithFullQueues) }

func TestEagerRevokeWithFullQueues(t *testing.T) { eagerly(t, rig.Writers, 4, revokeWithFullQueues) }

// revokeWithFullQueues takes the new owner's first call as proof that a revoke is over.
func revokeWithFullQueues(t *testing.T, p *rig.Pipeline) {
	const partitions, pastAWindow = 4, 2500
	p.Config.Kafka["queued.min.messages"] = "100" // The client's queues are full too.
	moved := p.Gate()
	before, after := p.Watch(crawlUntil(moved)), p.Watch(crawlUntil(moved))
	sent := acrossPartitions("k", partitions, 1, pastAWindow)
	p.Send(sent...)
	first := p.Serve(before.Handle)
	for _, w := range acrossPartitions("k", partitions, 3, 3) {
		before.AwaitOf(w.GetId(), 1)
	}

	second := p.Serve(after.Handle)
	p.Await("half of the partitions to move", func() bool { return len(firstCalls(after)) == partitions/2 })
	moved.Open()
	p.AwaitDelivery(sent)
	movedAt := firstCalls(after)
	for _, call := range before.All() {
		if at, ok := movedAt[call.Record.Partition]; ok && call.At.After(at) {
			t.Fatalf("the former owner started %s after partition %d had moved", call.Work.GetId(), call.Record.Partition)
		}
	}
	deliveredOnce(t, sent, p.Finish(len(sent), 0, first, second).Results)
	equal(t, "calls", len(before.All())+len(after.All()), len(sent))
}
