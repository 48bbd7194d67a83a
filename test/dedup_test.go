package test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func awaitDuplicates(in *rig.Instance, n int) {
	in.AwaitMetric(n, "kpipe_records_total", "outcome=duplicate")
}

func TestDuplicatesAreDropped(t *testing.T) {
	rig.DedupModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(50, 5)
		for _, w := range sent {
			p.Send(w, w)
		}
		calls := p.Watch(rig.Echo)
		in := p.Serve(calls.Handle)
		p.Settle()
		p.Send(sent...)
		awaitDuplicates(in, 2*len(sent))
		in.AwaitMetric(len(sent), "kpipe_dedup_ids")
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		equal(t, "calls", len(calls.All()), len(sent))
	})
}

func TestWithoutDedupIDEveryCopyRuns(t *testing.T) {
	rig.Writers.Run(t, 1, func(_ *testing.T, p *rig.Pipeline) {
		p.Send(rig.Work("k", 1), rig.Work("k", 1))
		p.Finish(2, 0, p.Serve(rig.Echo))
	})
}

func TestDedupSurvivesRestart(t *testing.T) {
	rig.DedupModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(60, 6)
		calls := p.Watch(rig.Echo)
		for _, n := range []int{20, 40, 60} {
			p.Send(sent[:n]...) // These wait for the new owner while it restores.
			p.Finish(n, 0, p.Serve(calls.Handle))
		}
		equal(t, "calls", len(calls.All()), len(sent))
	})
}

// Each restart loses the answer to another of the questions that find the marks.
func TestDedupSurvivesLostRepliesInARestore(t *testing.T) {
	rig.DedupModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent, calls, network := rig.Works(5, 5), p.Watch(rig.Echo), p.Proxy()
		p.Send(sent...)
		p.Finish(len(sent), 0, p.Serve(calls.Handle))
		for answered := range 3 {
			for range answered {
				network.Hold(kmsg.ListOffsets).Release()
			}
			lost := network.DropReply(kmsg.ListOffsets)
			p.Send(sent...)
			p.Finish(len(sent), 0, p.Serve(calls.Handle))
			equal(t, "a reply was lost", lost.Answered(), true)
		}
		equal(t, "calls", len(calls.All()), len(sent))
	})
}

func TestDedupSurvivesRebalance(t *testing.T) {
	rig.DedupModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(40, 20)
		calls := p.Watch(rig.Echo)
		p.Send(sent...)
		first := p.Serve(calls.Handle)
		calls.Await(len(sent))

		second := p.Serve(calls.Handle)
		p.Await("the second instance to drop a duplicate", func() bool {
			p.Send(sent...)
			dropped, _ := second.Metric("kpipe_records_total", "outcome=duplicate")
			return dropped > 0
		})
		first.Stop()
		p.Send(sent...)
		p.Finish(len(sent), 0, second)
		equal(t, "calls", len(calls.All()), len(sent))
	})
}

func TestSourceGrowsWhileRunning(t *testing.T) {
	rig.DedupModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const partitions = 3
		p.Config.Kafka["topic.metadata.refresh.interval.ms"] = "500"
		gate := p.Gate()
		late := rig.KeyOn("late", partitions-1, partitions)
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if w.GetKey() == late && !gate.IsOpen() {
				return kpipe.RetryAfter(100*time.Millisecond, errNotYet)
			}
			return nil
		}))
		p.Send(rig.Work("early", 1))
		in := p.Serve(calls.Handle)
		p.Settle()

		p.AddPartitions(rig.Jobs, partitions)
		sent := append(rig.Works(30, 30), rig.Work(late, 1))
		p.Send(sent...)
		p.AwaitParked(1)
		equal(t, "partition of the parked record", p.Parked(p.Group, rig.Jobs)[0].Partition, partitions-1)
		gate.Open()
		p.Finish(len(sent)+1, 0, in)
		equal(t, "partitions of the dedup topic", len(p.Ends(p.Group+".jobs.dedup")), partitions)

		p.Send(sent...) // The new partitions' ids were stored.
		p.Finish(len(sent)+1, 0, p.Serve(calls.Handle))
	})
}

func TestTwoCopiesNeverRunAtOnce(t *testing.T) {
	rig.DedupModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			gate.Wait()
			if w.GetKey() == "doomed" {
				return kpipe.Permanent(errors.New("declined"))
			}
			return nil
		}))
		p.Send(
			&work{Id: "succeeds", Key: "a"}, &work{Id: "succeeds", Key: "b"},
			&work{Id: "fails first", Key: "doomed"}, &work{Id: "fails first", Key: "c"},
			&work{Id: "last", Key: "d"},
		)
		in := p.Serve(calls.Handle)
		calls.AwaitOf("last", 1)
		calls.Await(3)
		gate.Open()
		awaitDuplicates(in, 1)
		// An id whose first copy became a dead letter is not finished.
		equalList(t, "results", sorted(workIDs(p.Finish(3, 1, in).Results)), "fails first", "last", "succeeds")
		equal(t, "most calls at once", calls.Peak(), 3)
		equal(t, "calls for the id that succeeded", len(calls.Of("succeeds")), 1)
	})
}

func TestMaxIDs(t *testing.T) {
	p := pipeline(t, rig.NewMode("few-ids", suitev1kpipe.NewFewIdsService), 1)
	sent := rig.Works(100, 1)
	in := p.Serve(rig.Echo)
	p.Send(sent[:10]...)
	p.Settle()
	p.Send(sent[0]) // Nine newer ids are one short of the limit.
	awaitDuplicates(in, 1)

	p.Send(sent[10:]...)
	p.Settle()
	in.AwaitMetric(10, "kpipe_dedup_ids")
	p.Await("a warning that the count cuts the window short", func() bool { return p.Logs.Has("level=WARN", "max_ids") })
	p.Await("the window in force to shrink", func() bool {
		window, found := in.Metric("kpipe_dedup_window_seconds")
		return found && window < time.Hour.Seconds()
	})
	in.Stop()

	p.Send(sent[99], sent[0])
	results := p.Finish(101, 0, p.Serve(rig.Echo)).Results
	equal(t, "the id that ran again", results[100].GetWork().GetId(), sent[0].GetId())
}

func TestDedupWindow(t *testing.T) {
	const window = 2 * time.Second
	p := pipeline(t, rig.NewMode("short-window", suitev1kpipe.NewShortWindowService), 1)
	calls := p.Watch(rig.Echo)
	in := p.Serve(calls.Handle)
	p.Await("the id to be forgotten", func() bool {
		p.Send(rig.Work("k", 1))
		return len(calls.All()) >= 2
	})
	// Kafka's timestamps are whole milliseconds.
	if kept := calls.All()[1].At.Sub(calls.All()[0].At); kept < window-time.Millisecond {
		t.Errorf("the id was kept for %v, want %v", kept, window)
	}
	in.AwaitMetric(int(window.Seconds()), "kpipe_dedup_window_seconds")
}
