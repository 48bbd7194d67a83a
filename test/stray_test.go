package test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// A commit is held up in the network, and resent. Its first copy arrives when
// the next transaction has its output but not yet its offset.
func TestStrayCommitTearsNoTransaction(t *testing.T) {
	p := pipeline(t, rig.Transactional, 1)
	p.Config.Kafka["transaction.timeout.ms"] = "80000"
	p.CreateTopics(1, "other")
	network := p.Proxy()
	in := p.Serve(rig.Echo)
	sent := rig.Works(3, 1)
	p.Send(sent[0])
	p.Settle()

	stray := network.Hold(kmsg.EndTxn)
	p.Send(sent[1])
	p.Await("the commit", stray.Caught)
	network.Cut()
	p.Settle()
	p.Tail(rig.Results).Await(2)

	offsets := network.Hold(kmsg.AddOffsetsToTxn)
	p.Send(sent[2])
	p.Await("the next transaction's offsets", offsets.Caught)
	output := p.Ends(rig.Results)[0]
	stray.Release()
	p.Await("the stray commit to be answered", stray.Answered)
	p.WriteAborted(p.Record("other", "k", sent[0])) // By its end, the stray's markers would be there too.
	if p.Stable(rig.Results)[0] >= output {
		t.Fatal("the stray commit ended the next transaction, without its offset")
	}
	offsets.Release()
	deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
}

func TestInstancesWithOneIDEndWithAHint(t *testing.T) {
	p := pipeline(t, rig.Transactional, 2)
	p.Config.InstanceID = "twin"
	var twins []*rig.Instance
	for _, member := range []string{"first", "second"} {
		if rig.StaticMembers() {
			p.Config.Kafka["group.instance.id"] = member // Or the group would shut one out first.
		}
		twins = append(twins, p.StartFallible(p.Service(rig.Echo)))
	}
	var sent []*work
	p.Await("one of them to end", func() bool {
		for partition := range int32(2) {
			sent = append(sent, rig.Work(rig.KeyOn("k", partition, 2), len(sent)/2+1))
		}
		p.Send(sent[len(sent)-2:]...)
		return twins[0].Ended() || twins[1].Ended()
	})
	if twins[1].Ended() {
		twins[0], twins[1] = twins[1], twins[0]
	}
	if err := twins[0].Wait(); err == nil || !rig.ContainsAll(err.Error(), "fenced", "KPIPE_INSTANCE_ID") {
		t.Fatalf("Run ended with %v", err)
	}

	// The other may have been fenced as often.
	twins[1].Shutdown()
	_ = twins[1].Wait()
	in := p.Serve(rig.Echo)
	p.AwaitDelivery(sent)
	in.Stop()
	p.Verify(sent)
}

// A classic group shuts out the earlier member, and KIP-848 the later one.
func TestStaticMembersWithOneIDLeaveOne(t *testing.T) {
	rig.NeedKafka(t, "it is the broker that tells the members apart")
	p := pipeline(t, rig.Transactional, 2)
	p.Config.Kafka["group.instance.id"] = "twin"
	sent := rig.Works(20, 10)
	p.Send(sent[:10]...)
	loser := p.StartFallible(p.Service(rig.Echo))
	p.Settle()
	winner := p.StartFallible(p.Service(rig.Echo))
	if !rig.ClassicGroups() {
		loser, winner = winner, loser
	}
	if err := loser.Wait(); err == nil || !rig.ContainsAll(err.Error(), "instance") {
		t.Fatalf("Run ended with %v", err)
	}
	p.Send(sent[10:]...)
	deliveredOnce(t, sent, p.Finish(len(sent), 0, winner).Results)
}
