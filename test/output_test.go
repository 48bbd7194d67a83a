package test

import (
	"context"
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func TestBundle(t *testing.T) {
	e := env(t, 1, rig.Jobs, rig.Results, "verdicts", "notices", "audit")
	reports := map[string]*suitev1.Report{
		"full": {
			Summary: &result{Id: "chosen", Work: rig.Work("r", 1)},
			Details: []*result{{Work: rig.Work("r", 2)}, {Work: rig.Work("r", 3)}},
			Verdict: &suitev1.Report_Accepted{Accepted: &suitev1.Accepted{}},
			Notice:  &suitev1.Notice{Work: rig.Work("n", 1)},
		},
		"other verdict": {Verdict: &suitev1.Report_Rejected{Rejected: &suitev1.Rejected{}}},
		"empty":         {},
		"nil":           nil,
	}
	for _, id := range []string{"full", "other verdict", "empty", "nil"} {
		e.Write(e.Record(rig.Jobs, "key", &suitev1.Job{Work: &work{Id: id}}))
	}
	in := e.Start(suitev1kpipe.NewReportService(process[*suitev1.Job, *suitev1.Report](
		func(ctx context.Context, job *suitev1.Job) (*suitev1.Report, error) {
			kpipe.SetOutputHeader(ctx, job.GetWork().GetId(), "yes")
			return reports[job.GetWork().GetId()], nil
		})))
	in.AwaitMetric(len(reports), "kpipe_records_total", "outcome=handled")
	in.Stop()

	records := e.Tail(rig.Results).Exactly(3)
	results := rig.Decode[result](e, records)
	deliveredOnce(t, []*work{rig.Work("r", 3)}, results)
	equal(t, "an id that the handler set", results[0].GetId(), "chosen")
	equal(t, "the handler's own message's id", reports["full"].GetDetails()[0].GetId(), "")
	for _, record := range records {
		equalList(t, "headers", sorted(headers(record)), "full=yes", "kpipe-type=suite.v1.Result")
	}

	verdicts := e.Tail("verdicts").Exactly(2)
	equalList(t, "first verdict", sorted(headers(verdicts[0])), "full=yes", "kpipe-type=suite.v1.Accepted")
	equalList(t, "second verdict", sorted(headers(verdicts[1])), "kpipe-type=suite.v1.Rejected", "other verdict=yes")
	if verdicts[0].Key != nil || verdicts[0].Value == nil {
		t.Errorf("an empty event with no key has the key %#v and the value %#v; want a null key, and no tombstone", verdicts[0].Key, verdicts[0].Value)
	}

	notice, copied := e.Tail("notices").Exactly(1), e.Tail("audit").Exactly(1)
	equal(t, "the value on the second topic", string(copied[0].Value), string(notice[0].Value))
	if rig.Decode[suitev1.Notice](e, notice)[0].GetId() == "" {
		t.Error("the notice has no id")
	}
}

func TestAtomicBundleMakesItsServiceTransactional(t *testing.T) {
	e := env(t, 1, "legacy", rig.Jobs, rig.Results)
	commit := e.Proxy().Hold(kmsg.EndTxn)
	in := e.Start(suitev1kpipe.NewHandoverService(process[*suitev1.LegacyJob, *suitev1.Handover](
		func(_ context.Context, job *suitev1.LegacyJob) (*suitev1.Handover, error) {
			return &suitev1.Handover{Job: &suitev1.Job{Work: job.GetWork()}, Results: []*result{{Work: job.GetWork()}}}, nil
		})))
	e.Write(untyped(e.Record("legacy", "key", &suitev1.LegacyJob{Work: rig.Work("key", 1)})))
	e.Await("a commit", commit.Caught)
	equalList(t, "visible before the commit", []int64{e.Stable(rig.Jobs)[0], e.Stable(rig.Results)[0]}, 0, 0)
	commit.Release()
	e.Tail(rig.Jobs).Await(1)
	in.Stop()
	e.Tail(rig.Jobs).Exactly(1)
	e.Tail(rig.Results).Exactly(1)
}

func TestDerivedIDsAreStableOnRerun(t *testing.T) {
	rig.AllModes.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(20, 4)
		p.Send(sent...)
		p.Finish(len(sent), 0, p.Serve(rig.Echo))

		// Another group in the cluster reads everything again, under the same schema.
		p.Config.GroupMap = map[string]string{p.Group: "rerun"}
		p.Group = "rerun"
		repeats, err := rig.CheckDelivery(sent, p.Finish(2*len(sent), 0, p.Serve(rig.Echo)).Results)
		p.Must(err)
		equal(t, "results with their first run's id", repeats, len(sent))
	})
}

// javaKeys returns events with every kind of key, and the bytes that Java's serializers make of those keys.
func javaKeys() (*suitev1.Keys, []string) {
	keys := &suitev1.Keys{}
	var want []string
	numbers := []int64{0, -1, math.MinInt32, math.MaxInt32, math.MinInt64, math.MaxInt64}
	for i := range int64(20) {
		numbers = append(numbers, 1+i*i*i*7919)
	}
	for _, n := range numbers {
		text := fmt.Sprint("größe-", n)
		keys.Strings = append(keys.Strings, &suitev1.StringKeyed{Key: text})
		keys.Ids = append(keys.Ids, &suitev1.IdKeyed{Id: text + "-id"})
		keys.Blobs = append(keys.Blobs, &suitev1.BytesKeyed{Key: []byte("\x00\xff" + text)})
		keys.Int32S = append(keys.Int32S, &suitev1.Int32Keyed{Key: int32(n)})
		keys.Int64S = append(keys.Int64S, &suitev1.Int64Keyed{Key: n})
		want = append(want, text, text+"-id", "\x00\xff"+text,
			string(binary.BigEndian.AppendUint32(nil, uint32(n))), string(binary.BigEndian.AppendUint64(nil, uint64(n))))
	}
	return keys, want
}

func TestKeysArePlacedAsJavaDoes(t *testing.T) {
	t.Parallel()
	const partitions = 7
	keys, want := javaKeys()
	for name, emit := range map[string]func(*testing.T, *rig.Env){
		"published": func(t *testing.T, e *rig.Env) {
			e.Must(suitev1kpipe.PublishKeys(t.Context(), e.Producer(), keys))
		},
		"returned": func(_ *testing.T, e *rig.Env) {
			e.CreateTopics(1, rig.Jobs)
			e.Write(e.Record(rig.Jobs, "key", &suitev1.Job{}))
			e.Start(suitev1kpipe.NewKeysService(process[*suitev1.Job, *suitev1.Keys](
				func(context.Context, *suitev1.Job) (*suitev1.Keys, error) { return keys, nil })))
		},
	} {
		t.Run(name, func(t *testing.T) {
			e := env(t, partitions, "keyed")
			emit(t, e)
			records := e.Tail("keyed").Await(len(want))
			if got := sorted(each(records, func(r *kgo.Record) string { return string(r.Key) })); !slices.Equal(got, sorted(want)) {
				t.Errorf("got the keys %q, want %q", got, sorted(want))
			}
			for _, record := range records {
				equal(t, fmt.Sprintf("partition of %q", record.Key), record.Partition, rig.PartitionOf(record.Key, partitions))
			}
		})
	}
}
