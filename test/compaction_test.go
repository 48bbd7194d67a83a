package test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// The unfinished record is either at the committed offset, or parked. A parked one has a copy, which still runs.
func TestCompactionRemovesAnUnfinishedRecord(t *testing.T) {
	rig.UseBrisk(t).Run(t, slices.Concat(rig.AllModes, inPlaceModes), func(t *testing.T, p *rig.Pipeline) {
		parks := !slices.ContainsFunc(inPlaceModes, func(m rig.Mode) bool { return m.Group == p.Group })
		rest := rig.Works(10, 10)
		inputs := p.Send(slices.Concat(rest[:1], []*work{rig.Work(blockedKey, 1)}, rest[1:])...)
		unfinished := inputs[1].Offset
		calls := p.Watch(failUntil(p.Gate()))
		in := p.Serve(calls.Handle)
		calls.AwaitOf(blockedID, 2)
		if parks {
			p.AwaitParked(1)
		}
		in.Stop()
		if !parks {
			equalList(t, "committed", p.Committed(p.Group, rig.Jobs), unfinished)
		}

		p.SetTopicSetting(rig.Jobs, "min.cleanable.dirty.ratio", "0.0")
		p.SetTopicSetting(rig.Jobs, "segment.ms", "100")
		p.SetTopicSetting(rig.Jobs, "cleanup.policy", "compact")
		rest = append(rest, rig.Work(blockedKey, 2))
		p.Send(rest[len(rest)-1])
		p.Await("compaction", func() bool {
			rest = append(rest, rig.Work(fmt.Sprint("filler", len(rest)), 1)) // Only a write ends a segment.
			p.Send(rest[len(rest)-1])
			return !slices.ContainsFunc(p.Stored(rig.Jobs), func(r *kgo.Record) bool { return r.Offset == unfinished })
		})

		in = p.Serve(rig.Echo)
		p.Settle()
		in.AwaitMetric(0, "kpipe_lag_records")
		in.AwaitPage("/healthz", true)
		in.Stop()
		want, got := each(rest, (*work).GetId), sorted(workIDs(resultsNow(p)))
		if parks {
			want = append(want, blockedID)
		} else if !p.Atomic {
			got = slices.Compact(got) // What had finished behind the commit comes again.
		}
		equalList(t, "results", got, sorted(want)...)
		p.Tail(rig.DeadLetters).Exactly(0)
	})
}
