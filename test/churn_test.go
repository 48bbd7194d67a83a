package test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// trickle sends a few records for the handler "paced" while a test waits for something else.
type trickle struct {
	*rig.Pipeline
	sent   []*work
	inputs []*kgo.Record
	sentAt time.Time
}

func (f *trickle) until(what string, done func() bool) {
	const keys, atOnce, pause = 60, 4, 80 * time.Millisecond
	f.Await(what, func() bool {
		if time.Since(f.sentAt) >= pause {
			for range atOnce {
				n, pace := len(f.sent), 300*time.Millisecond
				if rand.N(25) == 0 {
					pace = 3 * time.Second // Most such calls last long enough to be parked.
				}
				w := rig.Work(fmt.Sprint("k", n%keys), n/keys+1)
				w.Payload = binary.BigEndian.AppendUint64(nil, uint64(pace))
				f.sent = append(f.sent, w)
			}
			f.inputs, f.sentAt = append(f.inputs, f.Send(f.sent[len(f.inputs):]...)...), time.Now()
		}
		return done()
	})
}

// TestNoCommitPassesAnUnfinishedRecord has workers join, close and die under a
// trickle: 12 times, or 200 where KPIPE_TEST_RECORDS is set.
func TestNoCommitPassesAnUnfinishedRecord(t *testing.T) {
	rig.NeedKafka(t, "the embedded broker can leave a group stuck when members die during a rebalance")
	changes := 12
	if os.Getenv("KPIPE_TEST_RECORDS") != "" {
		changes = 200
	}
	rig.AllModes.Run(t, 6, func(t *testing.T, p *rig.Pipeline) {
		const fewest, most = 1, 4
		f, workers := &trickle{Pipeline: p}, map[int]*rig.Worker{}
		join := func() {
			slot := 0
			for workers[slot] != nil {
				slot++
			}
			workers[slot] = p.Spawn(fmt.Sprint("slot-", slot), "paced")
			f.until("a new worker to get work", func() bool { return workers[slot].Started() > 0 })
		}
		takeBusy := func() (busy *rig.Worker) {
			f.until("a busy worker", func() bool {
				for _, slot := range rand.Perm(most) {
					if busy = workers[slot]; busy != nil && busy.Running() > 0 {
						delete(workers, slot)
						return true
					}
				}
				return false
			})
			return busy
		}

		join()
		stopSampling := p.SampleCommits()
		var joins, closes, kills int
		for range changes {
			before := p.Committed(p.Group, rig.Jobs)
			f.until("a commit", func() bool { return !slices.Equal(p.Committed(p.Group, rig.Jobs), before) })
			switch {
			case len(workers) == fewest || len(workers) < most && rand.N(2) == 0:
				join()
				joins++
			case kills <= closes:
				takeBusy().Kill()
				kills++
			default:
				takeBusy().Stop()
				closes++
			}
		}
		p.Settle()
		p.AwaitMembers(p.Group, len(workers))
		for _, worker := range workers {
			worker.Stop()
		}

		samples := stopSampling()
		passedOnlyFinished(t, p, f.inputs, f.sent, samples)
		repeats := p.Verify(f.sent)
		t.Logf("%d records, %d joins, %d closes, %d kills, %d sampled commits, %d repeats", len(f.sent), joins, closes, kills, len(samples), repeats)
		if len(samples) < changes {
			t.Errorf("only %d commits were sampled", len(samples))
		}
	})
}

// passedOnlyFinished checks that each input below a sampled commit had a result by then, or was parked.
func passedOnlyFinished(t *testing.T, p *rig.Pipeline, inputs []*kgo.Record, sent []*work, samples []rig.Sample) {
	t.Helper()
	outputs, entries := p.Tail(rig.Results).All(), p.Tail(rig.RetryTopic(p.Group, rig.Jobs)).All()
	firstOutput := map[string]*kgo.Record{}
	for i, id := range slices.Backward(workIDs(rig.Decode[result](p.Env, outputs))) {
		firstOutput[id] = outputs[i]
	}
	for i, input := range inputs {
		first := slices.IndexFunc(samples, func(s rig.Sample) bool { return s.Committed[input.Partition] > input.Offset })
		if first < 0 {
			continue
		}
		sample, output := samples[first], firstOutput[sent[i].GetId()]
		parks := func(entry *kgo.Record) bool {
			return entry.Offset < sample.RetryEnds[entry.Partition] && bytes.Contains(entry.Value, input.Value)
		}
		finished := output != nil && output.Offset < sample.ResultEnds[output.Partition]
		if !finished && !slices.ContainsFunc(entries, parks) {
			t.Fatalf("partition %d was committed at %d while %s, at offset %d, had no result and was not parked",
				input.Partition, sample.Committed[input.Partition], sent[i].GetId(), input.Offset)
		}
	}
}
