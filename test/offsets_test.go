package test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// awaitStopped waits for a partition to stop, and checks that the log and /healthz give the cause.
func awaitStopped(t *testing.T, p *rig.Pipeline, in *rig.Instance, partitions int, cause string) {
	t.Helper()
	in.AwaitMetric(partitions, "kpipe_partition_stopped")
	mentions(t, "/healthz", in.AwaitPage("/healthz", false), p.Name(rig.Jobs), cause)
	p.Await("an error in the log", func() bool { return p.Logs.Has("level=ERROR", p.Name(rig.Jobs), cause) })
}

func TestOffsetPastTheEndStopsOnlyItsPartition(t *testing.T) {
	rig.Writers.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		p.Send(rig.Works(20, 20)...)
		p.Commit(p.Group, rig.Jobs, 0, 98765)
		in := p.Serve(rig.Echo)
		awaitStopped(t, p, in, 1, "98765")

		healthy := p.Ends(rig.Jobs)[1]
		p.Tail(rig.Results).Await(int(healthy))
		in.Stop()
		p.Tail(rig.Results).Exactly(int(healthy))
		equalList(t, "committed", p.Committed(p.Group, rig.Jobs), 98765, healthy)
	})
}

func TestStateWithoutAnOffsetStopsThePartition(t *testing.T) {
	p := pipeline(t, rig.Idempotent, 1)
	p.Send(rig.Work("k", 1))
	p.Finish(1, 0, p.Serve(rig.Echo))
	p.Eventually(func() error {
		_, err := p.Admin.DeleteGroup(t.Context(), p.Name(p.Group))
		return err
	})
	p.Send(rig.Work("k", 2))
	in := p.Serve(rig.Echo)
	awaitStopped(t, p, in, 1, "offset")
	in.Stop()
	p.Tail(rig.Results).Exactly(1)

	p.Commit(p.Group, rig.Jobs, 0, 0)
	deliveredOnce(t, []*work{rig.Work("k", 2)}, p.Finish(2, 0, p.Serve(rig.Echo)).Results)
}

func TestRecreatedTopicStopsThePartition(t *testing.T) { everyMode.Run(t, 1, topicIsRecreated) }

func topicIsRecreated(t *testing.T, p *rig.Pipeline) {
	p.Send(rig.Works(2, 1)...)
	p.Finish(2, 0, p.Serve(rig.Echo))
	before, err := p.Admin.FetchOffsets(t.Context(), p.Name(p.Group))
	p.Must(err)

	p.DeleteTopic(rig.Jobs)
	p.CreateTopics(1, rig.Jobs)
	p.Send(rig.Works(5, 1)...)
	// Kafka drops a deleted topic's offsets in time. This is a group that still has them.
	stale, _ := before.Lookup(p.Name(rig.Jobs), 0)
	offsets := kadm.Offsets{}
	offsets.Add(kadm.Offset{Topic: stale.Topic, At: stale.At, LeaderEpoch: -1, Metadata: stale.Metadata})
	// Kafka refuses this until a static member's session is over.
	p.Eventually(func() error { return p.Admin.CommitAllOffsets(t.Context(), p.Name(p.Group), offsets) })

	in := p.Serve(rig.Echo)
	awaitStopped(t, p, in, 1, "created")
	in.Stop()
	p.Tail(rig.Results).Exactly(2)
}

func TestRewindByAnOperator(t *testing.T) {
	everyMode.Run(t, 1, func(_ *testing.T, p *rig.Pipeline) {
		p.Send(rig.Works(5, 1)...)
		p.Finish(5, 0, p.Serve(rig.Echo))
		p.Commit(p.Group, rig.Jobs, 0, 2)
		want := 8
		if p.Dedup {
			want = 5
		}
		p.Finish(want, 0, p.Serve(rig.Echo))
	})
}

func TestExpiredRecordsAreCounted(t *testing.T) { everyMode.Run(t, 1, retentionPassesTheOffset) }

func retentionPassesTheOffset(t *testing.T, p *rig.Pipeline) {
	sent := rig.Works(10, 1)
	p.Send(sent[:2]...)
	p.Finish(2, 0, p.Serve(rig.Echo))
	p.Send(sent[2:]...)
	p.DeleteRecords(rig.Jobs, 0, 9)

	in := p.Serve(rig.Echo)
	in.AwaitMetric(7, "kpipe_records_expired_total")
	equalList(t, "results", workIDs(p.Finish(3, 0, in).Results), "k0/1", "k0/2", "k0/10")
	equal(t, "the loss is logged", p.Logs.Has(p.Name(rig.Jobs), "retention"), true)
}
