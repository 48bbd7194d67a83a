package test

import (
	"errors"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/proxy"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

const numberedRecords, numberedPerRound = 100_000, 20_000

// shakyLeader disturbs the writes to a topic of one partition.
type shakyLeader struct {
	*rig.Env
	cluster *rig.Brisk
	network *proxy.Proxy
	topic   string
}

func newShakyLeader(e *rig.Env, cluster *rig.Brisk, topic string) shakyLeader {
	e.Config.Kafka["batch.num.messages"] = "500" // So that several batches are on their way at once.
	e.Config.Kafka["transaction.timeout.ms"] = "80000"
	return shakyLeader{e, cluster, e.Proxy(), topic}
}

// disturb follows the writes that start begins. One is stored and loses its
// acknowledgement. The next is on its way to the leader when that changes.
func (s shakyLeader) disturb(start func()) {
	lost, late := s.network.DropReply(kmsg.Produce), s.network.HoldNaming(kmsg.Produce, s.Name(s.topic))
	start()
	s.Await("a lost acknowledgement, and another write", func() bool { return lost.Answered() && late.Caught() })
	s.cluster.MoveLeader(s.Env, s.topic)
	late.Release()
}

func TestOutputsKeepTheirOrderThroughLeaderChanges(t *testing.T) {
	cluster := rig.UseBrisk(t)
	cluster.Run(t, rig.Writers, func(t *testing.T, p *rig.Pipeline) {
		leader := newShakyLeader(p.Env, cluster, rig.Results)
		in := p.Serve(rig.Echo)
		sent := rig.Works(numberedRecords, 1)
		for round := range slices.Chunk(sent, numberedPerRound) {
			leader.disturb(func() { p.Send(round...) })
			p.AwaitCommitted(p.Group, rig.Jobs)
		}
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
	})
}

func TestPublishesKeepTheirOrderThroughLeaderChanges(t *testing.T) {
	cluster := rig.UseBrisk(t)
	t.Parallel()
	for name, way := range map[string]publishing{"plain": plainPublishing, "atomic": atomicPublishing} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			e := cluster.New(t)
			e.CreateTopics(1, way.topics...)
			leader, producer := newShakyLeader(e, cluster, way.topics[0]), e.Producer()
			var acknowledged []string
			unknown := map[string]bool{}
			for round := range slices.Chunk(rig.Works(numberedRecords, 1), numberedPerRound) {
				verdict := make(chan error, 1)
				leader.disturb(func() { go func() { verdict <- way.publish(t.Context(), producer, round...) }() })
				if err := <-verdict; err == nil {
					acknowledged = append(acknowledged, each(round, (*work).GetId)...)
				} else if t.Log(err); errors.Is(err, kpipe.ErrOutcomeUnknown) {
					for _, w := range round {
						unknown[w.GetId()] = true
					}
				}
			}
			if len(acknowledged) < numberedRecords/2 {
				t.Errorf("only %d records were acknowledged", len(acknowledged))
			}
			for _, topic := range way.topics {
				got := slices.DeleteFunc(way.read(e, topic), func(id string) bool { return unknown[id] })
				if !slices.Equal(got, acknowledged) {
					t.Errorf("the %d records of %s are not the %d that were acknowledged, in order", len(got), topic, len(acknowledged))
				}
			}
		})
	}
}
