package test

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// damage harms a helper topic, on one partition or on all, and returns the fix.
type damage func(p *rig.Pipeline, topic string, partition int32) (fix func())

func wrongPolicy(policy string) damage {
	return func(p *rig.Pipeline, topic string, _ int32) func() {
		right := p.TopicSetting(topic, "cleanup.policy")
		p.SetTopicSetting(topic, "cleanup.policy", policy)
		return func() { p.SetTopicSetting(topic, "cleanup.policy", right) }
	}
}

// badEntry writes value under a key that starts with stem. A value's first byte is its format's version.
func badEntry(stem, value string) damage {
	return func(p *rig.Pipeline, topic string, partition int32) func() {
		entry := &kgo.Record{Topic: p.Name(topic), Key: []byte(rig.KeyOn(stem, partition, 2)), Value: []byte(value)}
		p.Write(entry)
		if p.TopicSetting(topic, "cleanup.policy") == "compact" {
			return func() { p.Write(&kgo.Record{Topic: entry.Topic, Key: entry.Key}) }
		}
		return func() { p.DeleteRecords(topic, partition, entry.Offset+1) }
	}
}

func TestBadStateStopsItsPartitionUntilMended(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		modes      rig.Modes
		helper     string
		damage     damage
		partitions int
		cause      string
	}{
		"retry policy":  {rig.Writers, "retry", wrongPolicy("compact,delete"), 2, "cleanup.policy"},
		"retry corrupt": {rig.Writers, "retry", badEntry("900", "\x01\xff\xff"), 1, "corrupt"},
		"retry key":     {rig.Writers, "retry", badEntry("stray", "\x01"), 1, "stray"},
		"retry newer":   {rig.Writers, "retry", badEntry("900", "\x63later"), 1, "newer"},
		"dedup policy":  {rig.DedupModes, "dedup", wrongPolicy("compact"), 2, "cleanup.policy"},
		"dedup corrupt": {rig.DedupModes, "dedup", badEntry("k", "\x01short"), 1, "corrupt"},
		"dedup newer":   {rig.DedupModes, "dedup", badEntry("k", "\x63later"), 1, "newer"},
	} {
		t.Run(name, func(t *testing.T) {
			c.modes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
				harmed, topic := rig.PartitionOf([]byte(blockedKey), 2), p.Group+".jobs."+c.helper
				near, far := rig.KeyOn("k", harmed, 2), rig.KeyOn("k", 1-harmed, 2)
				sent := []*work{rig.Work(blockedKey, 1), rig.Work(near, 1), rig.Work(blockedKey, 2), rig.Work(near, 2), rig.Work(far, 1)}
				p.Send(sent[:2]...)
				in := p.Serve(failUntil(p.Gate()))
				p.AwaitParked(1)
				in.Stop()

				fix := c.damage(p, topic, harmed)
				p.Send(sent[2:]...)
				calls := p.Watch(rig.Echo)
				in = p.Serve(calls.Handle)
				awaitStopped(t, p, in, c.partitions, c.cause)
				mentions(t, "/healthz", in.AwaitPage("/healthz", false), p.Name(topic))
				if c.partitions == 1 {
					calls.AwaitOf(far+"/1", 1)
				}
				equal(t, "calls", len(calls.All()), 2-c.partitions)
				equal(t, "committed", p.Committed(p.Group, rig.Jobs)[harmed], 2)

				fix()
				in.AwaitPage("/healthz", true)
				in.AwaitMetric(0, "kpipe_partition_stopped")
				deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
			})
		})
	}
}

func TestNewerCommitMetadataEndsRun(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Send(rig.Works(3, 1)...)
		offsets := kadm.Offsets{}
		offsets.Add(kadm.Offset{Topic: p.Name(rig.Jobs), At: 1, LeaderEpoch: -1, Metadata: "kpipe/99?later=1"})
		p.Eventually(func() error { return p.Admin.CommitAllOffsets(t.Context(), p.Name(p.Group), offsets) })
		refused(t, p.Refused(p.Service(rig.Echo)), p.Name(rig.Jobs), "newer")
		p.Tail(rig.Results).Exactly(0)
		equalList(t, "committed", p.Committed(p.Group, rig.Jobs), 1)
	})
}
