package test

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func neverWentDown(t *testing.T, samples []rig.Sample) {
	t.Helper()
	if len(samples) < 2 {
		t.Errorf("only %d commits were sampled", len(samples))
	}
	for i := 1; i < len(samples); i++ {
		for partition, last := range samples[i-1].Committed {
			if next := samples[i].Committed[partition]; next < last {
				t.Errorf("the commit of partition %d went down from %d to %d", partition, last, next)
			}
		}
	}
}

// Each partition has a call that ignores its context, since the group chooses which one moves.
func TestHandlerOutlivesItsPartition(t *testing.T) {
	const partitions = 2
	slices.Concat(rig.AllModes, inPlaceModes).Run(t, partitions, func(t *testing.T, p *rig.Pipeline) {
		p.Config.DrainTimeout = shortDrain
		var sent []*work
		send := func(stem string, from, to int) {
			works := acrossPartitions(stem, partitions, from, to)
			p.Send(works...)
			sent = append(sent, works...)
		}
		gates := map[string]rig.Gate{}
		for _, w := range acrossPartitions("slow", partitions, 1, 1) {
			gates[w.GetId()] = p.Gate()
		}
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if gate, slow := gates[w.GetId()]; slow {
				gate.Wait()
			}
			return nil
		}))
		send("slow", 1, 1)
		first := p.Serve(calls.Handle)
		calls.Await(partitions)
		stopSampling := p.SampleCommits()

		away := p.Watch(rig.Echo)
		second := p.Serve(away.Handle)
		outlived := away.Await(1)[0].Work
		for id, gate := range gates {
			if id != outlived.GetId() {
				gate.Open()
			}
		}
		send("slow", 2, 3)
		send("k", 1, 10)
		p.Settle()
		second.Stop()
		send("k", 11, 20)
		p.Settle()

		next := rig.Work(outlived.GetKey(), 4)
		send("slow", 4, 4)
		send("k", 21, 21)
		calls.AwaitOf(rig.Work(rig.KeyOn("k", away.All()[0].Record.Partition, partitions), 21).GetId(), 1)
		equal(t, "calls of the slow key beside the one that still runs", len(calls.Of(next.GetId())), 0)
		gates[outlived.GetId()].Open()
		deliveredOnce(t, sent, p.Finish(len(sent), 0, first).Results)
		p.AwaitCommitted(p.Group, rig.Jobs)
		neverWentDown(t, stopSampling())
	})
}

// With StartLatest, an owner that lost sight of its offset would skip what came meanwhile.
func TestRecordsArriveDuringARestore(t *testing.T) {
	everyMode.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		hasState := p.Group != rig.AtMostOnce.Group
		sent, _ := blockedAmong(4)
		quarters := slices.Collect(slices.Chunk(sent, len(sent)/4))
		p.Send(quarters[0]...)
		if hasState {
			last := p.Serve(failUntil(p.Gate()))
			p.AwaitParked(1)
			last.Stop()
		} else {
			p.Finish(len(quarters[0]), 0, p.Serve(rig.Echo))
		}

		p.Config.Start = kpipekafka.StartLatest
		network, calls := p.Proxy(), p.Watch(rig.Echo)
		// It asks for its offset, for the end of a partition, and then for the first of its state.
		steps := each([]kmsg.Key{kmsg.OffsetFetch, kmsg.ListOffsets, kmsg.Fetch}, network.Hold)
		in := p.Serve(calls.Handle)
		for i, step := range steps {
			p.Await("a step of the restore", step.Caught)
			if p.Send(quarters[i+1]...); p.Dedup {
				p.Send(quarters[0]...)
			}
			equal(t, "calls during the restore", len(calls.All()), 0)
			step.Release()
		}
		p.Settle()
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
	})
}

// queuing keeps each call for a key of blockedKey's stem running until the worker is released, and logs its start.
var queuing = echoAfter(func(_ context.Context, w *work) error {
	if strings.HasPrefix(w.GetKey(), blockedKey) {
		fmt.Fprintf(os.Stderr, "began=%s;\n", w.GetId())
		rig.Released.Wait()
	}
	return nil
})

func TestMembersJoinAndFreezeDuringCommits(t *testing.T) {
	const partitions, members = 3, 3
	everyMode.Run(t, partitions, func(t *testing.T, p *rig.Pipeline) {
		commit, direct := kmsg.OffsetCommit, p.Config.Brokers
		if p.Atomic {
			commit = kmsg.TxnOffsetCommit
		}
		var sent []*work
		send := func(stem string, from, to int) []*work {
			works := acrossPartitions(stem, partitions, from, to)
			p.Send(works...)
			sent = append(sent, works...)
			return works
		}
		network, round := p.Proxy(), 0
		sendRound := func() {
			round++
			send("k", round, round)
		}
		holdACommit := func() (release func()) {
			p.AwaitCommitted(p.Group, rig.Jobs)
			held := network.Hold(commit)
			sendRound()
			p.Await("a commit", held.Caught)
			return held.Release
		}
		worker := p.Spawn("frozen", "queuing")
		sendRound()
		p.Settle()
		stopSampling := p.SampleCommits()

		p.Config.Brokers = direct
		var others []*rig.Instance
		for len(others) < members-1 {
			release, calls := holdACommit(), p.Watch(rig.Echo)
			others = append(others, p.Serve(calls.Handle))
			p.Await("a member to join", func() bool { return p.CountMembers(p.Group) == len(others)+1 })
			release()
			p.Await("the new member to get work", func() bool {
				sendRound()
				return len(calls.All()) > 0
			})
		}

		p.Settle()
		send(blockedKey, 1, 1)
		queued := send(blockedKey, 2, 4)
		sendRound() // Finished records have the blocked ones parked.
		p.Await("a blocked call", func() bool { return p.Logs.Has("began=") })
		release := holdACommit()
		worker.Signal(syscall.SIGSTOP)
		p.AwaitMembers(p.Group, members-1)
		sendRound()
		p.Settle()
		release()
		worker.Signal(syscall.SIGCONT)
		p.AwaitMembers(p.Group, members)
		worker.Release()

		// A key's new record runs after any old one that the worker has kept.
		for _, in := range others {
			in.Stop()
		}
		for _, w := range send(blockedKey, 5, 5) {
			p.Await("the woken worker to handle "+w.GetId(), func() bool { return p.Logs.Has("began=" + w.GetId() + ";") })
		}
		p.Settle()
		worker.Stop()
		for _, w := range queued {
			equal(t, "the woken worker ran "+w.GetId(), p.Logs.Has("began="+w.GetId()+";"), false)
		}
		if p.Group == rig.AtMostOnce.Group { // It loses what it dropped, and a drain moves its commit back.
			ids := sorted(workIDs(resultsNow(p)))
			equal(t, "distinct results", len(slices.Compact(slices.Clone(ids))), len(ids))
			return
		}
		neverWentDown(t, stopSampling())
		p.Verify(sent)
	})
}
