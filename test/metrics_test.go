package test

import (
	"net/http"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func eventName(p *rig.Pipeline) string { return string(proto.MessageName(p.Input(nil))) }

func TestMetrics(t *testing.T) {
	rig.AllModes.Run(t, 1, func(_ *testing.T, p *rig.Pipeline) {
		group, topic, event := "group="+p.Name(p.Group), "topic="+p.Name(rig.Jobs), "event="+eventName(p)
		gate := p.Gate()
		p.Send(rig.Works(25, 1)...)
		in := p.Serve(echoBehind(gate))
		in.AwaitMetric(25, "kpipe_lag_records", group, topic, "partition=0")

		gate.Open()
		in.AwaitMetric(0, "kpipe_lag_records", group, topic, "partition=0")
		in.AwaitMetric(25, "kpipe_records_total", group, topic, event, "outcome=handled")
		in.AwaitMetric(25, "kpipe_records_total")
		in.AwaitMetric(25, "kpipe_handler_seconds", group, topic, event)
		in.AwaitMetric(0, "kpipe_handler_held")
		p.Await("a checkpoint to be counted", func() bool {
			committed, _ := in.Metric("kpipe_checkpoints_total", group, "result=committed")
			return committed > 0
		})
		if p.Dedup {
			in.AwaitMetric(25, "kpipe_dedup_ids", group)
			in.AwaitMetric(24*60*60, "kpipe_dedup_window_seconds", group)
		}
	})
}

func TestFailedCheckpointsAreCounted(t *testing.T) {
	t.Parallel()
	// Kafka goes away before the commit is asked for, or just as it is.
	for outcome, request := range map[string]kmsg.Key{"aborted": kmsg.Produce, "unknown": kmsg.EndTxn} {
		t.Run(outcome, func(t *testing.T) {
			p := pipeline(t, rig.Transactional, 1)
			sent, in, network := goesAwayAt(p, request)
			count := func(outcome string) float64 {
				n, _ := in.Metric("kpipe_checkpoints_total", "group="+p.Name(p.Group), "result="+outcome)
				return n
			}
			p.Await("the checkpoint to be counted", func() bool { return count(outcome) > 0 })
			if outcome == "aborted" {
				equal(t, "checkpoints of unknown outcome", count("unknown"), 0)
			}
			network.Up()
			deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		})
	}
}

func TestLagEndsAtZeroBehindATransactionMarker(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	p.Send(rig.Work("k", 1))
	p.WriteAborted(p.Job(rig.Work("k", 2)))
	in := p.Serve(rig.Echo)
	p.Tail(rig.Results).Await(1)
	in.AwaitMetric(0, "kpipe_lag_records")
}

func TestReadiness(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	network := p.Proxy()
	network.Down()
	in := p.Serve(rig.Echo)
	status, _ := in.Get("/readyz")
	equal(t, "/readyz before the cluster answers", status, http.StatusServiceUnavailable)
	status, _ = in.Get("/healthz")
	equal(t, "/healthz before the cluster answers", status, http.StatusOK)

	join := network.Hold(kmsg.JoinGroup)
	if !rig.ClassicGroups() {
		join = network.Hold(kmsg.ConsumerGroupHeartbeat)
	}
	network.Up()
	in.AwaitPage("/readyz", true) // It needs no assignment.
	join.Release()
	p.Send(rig.Work("k", 1))
	p.Finish(1, 0, in)
}
