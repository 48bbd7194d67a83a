package test

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// blockedKey is the key whose first record, blockedID, does not finish.
const blockedKey, blockedID = "blocked", "blocked/1"

var errNotYet = errors.New("not yet")

// blockedAmong returns n records of blockedKey, each followed by ten of other keys.
func blockedAmong(n int) (all, others []*work) {
	others = rig.Works(10*n, 5)
	for i := range n {
		all = append(append(all, rig.Work(blockedKey, i+1)), others[10*i:][:10]...)
	}
	return all, others
}

// failUntil returns a handler that fails for blockedID, and spends no attempt, until a gate opens.
func failUntil(gate rig.Gate) rig.Handler {
	return echoAfter(func(_ context.Context, w *work) error {
		if w.GetId() == blockedID && !gate.IsOpen() {
			return kpipe.RetryAfter(100*time.Millisecond, errNotYet)
		}
		return nil
	})
}

// runUntil returns a handler whose call for blockedID lasts until a gate opens.
func runUntil(gate rig.Gate) rig.Handler {
	return echoAfter(func(ctx context.Context, w *work) error {
		if w.GetId() == blockedID {
			return gate.WaitOr(ctx)
		}
		return nil
	})
}

// sendMarked is Send with a timestamp and headers that tell each record from the others.
func sendMarked(p *rig.Pipeline, works []*work) map[string]*kgo.Record {
	inputs := map[string]*kgo.Record{}
	p.Write(each(works, func(w *work) *kgo.Record {
		input := p.Job(w)
		input.Timestamp = time.Now().Add(-time.Duration(len(inputs)) * time.Minute)
		input.Headers = append(input.Headers,
			kgo.RecordHeader{Key: "id", Value: []byte(w.GetId())}, kgo.RecordHeader{Key: "null"}, kgo.RecordHeader{Key: "empty", Value: []byte{}})
		inputs[w.GetId()] = input
		return input
	})...)
	return inputs
}

// sawOriginals checks that each call was told where, when and how its input was written.
func sawOriginals(t *testing.T, calls []rig.Call, inputs map[string]*kgo.Record) {
	t.Helper()
	for _, call := range calls {
		got, input := *call.Record, inputs[call.Work.GetId()]
		want := kpipe.Record{
			Topic: input.Topic, Partition: input.Partition, Offset: input.Offset, Key: input.Key,
			Timestamp: got.Timestamp, Attempt: got.Attempt,
			Headers: each(input.Headers, func(h kgo.RecordHeader) kpipe.Header { return kpipe.Header{Key: h.Key, Value: h.Value} }),
		}
		if !reflect.DeepEqual(got, want) || got.Timestamp.UnixMilli() != input.Timestamp.UnixMilli() {
			t.Errorf("%s came as %#v, want %#v at %v", call.Work.GetId(), got, want, input.Timestamp)
		}
	}
}

func callIDs(calls []rig.Call) []string {
	return each(calls, func(c rig.Call) string { return c.Work.GetId() })
}

func resultsNow(p *rig.Pipeline) []*result {
	return rig.Decode[result](p.Env, p.Tail(rig.Results).All())
}

func TestFailingRecordBlocksOnlyItsKey(t *testing.T) {
	rig.AllModes.Run(t, 1, parksAndResolves(failUntil))
}

func TestRunningRecordBlocksOnlyItsKey(t *testing.T) {
	rig.AllModes.Run(t, 1, parksAndResolves(runUntil))
}

func parksAndResolves(blockUntil func(rig.Gate) rig.Handler) func(*testing.T, *rig.Pipeline) {
	return func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		calls := p.Watch(blockUntil(gate))
		sent, others := blockedAmong(3)
		inputs := sendMarked(p, sent)
		in := p.Serve(calls.Handle)
		p.AwaitParked(3)
		deliveredOnce(t, others, resultsNow(p))
		equal(t, "calls behind the blocked record", len(calls.Of("blocked/2"))+len(calls.Of("blocked/3")), 0)

		gate.Open()
		sent = append(sent, rig.Work(blockedKey, 4)) // It must not overtake those that are parked.
		inputs["blocked/4"] = sendMarked(p, sent[len(sent)-1:])["blocked/4"]
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		equal(t, "calls for other records", len(calls.All())-len(calls.Of(blockedID)), len(sent)-1)
		sawOriginals(t, calls.All(), inputs)
		equal(t, "cleanup.policy", p.TopicSetting(rig.RetryTopic(p.Group, rig.Jobs), "cleanup.policy"), "compact")
	}
}

func TestParkedMetrics(t *testing.T) {
	rig.Writers.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
		const payload = 10_000
		gate := p.Gate()
		sent := append(rig.Works(10, 10), rig.Work(blockedKey, 1))
		sent[10].Payload = noise(payload)
		began := time.Now()
		partition := p.Send(sent...)[10].Partition
		labels := func(partition int32) []string {
			return []string{"group=" + p.Name(p.Group), "topic=" + p.Name(rig.Jobs), fmt.Sprint("partition=", partition)}
		}
		areZero := func(in *rig.Instance, partition int32) {
			for _, name := range []string{"records", "bytes", "oldest_age_seconds"} {
				in.AwaitMetric(0, "kpipe_parked_"+name, labels(partition)...)
			}
		}
		showsOne := func(in *rig.Instance, leastAge float64) {
			in.AwaitMetric(1, "kpipe_parked_records", labels(partition)...)
			if size, _ := in.Metric("kpipe_parked_bytes", labels(partition)...); size < payload || size > 2*payload {
				t.Errorf("%v bytes are parked, want a little over %d", size, payload)
			}
			age, _ := in.Metric("kpipe_parked_oldest_age_seconds", labels(partition)...)
			if most := time.Since(began).Seconds(); age < leastAge || age > most {
				t.Errorf("the age is %v s, want %v to %v", age, leastAge, most)
			}
			areZero(in, 1-partition)
		}

		in := p.Serve(failUntil(gate))
		p.AwaitParked(1)
		showsOne(in, 0)
		in.AwaitMetric(0, "kpipe_lag_records")
		p.Await("the age to grow", func() bool {
			age, _ := in.Metric("kpipe_parked_oldest_age_seconds", labels(partition)...)
			return age > 3
		})
		in.Stop()

		in = p.Serve(failUntil(gate))
		showsOne(in, 3)
		gate.Open()
		areZero(in, partition)
		p.Finish(len(sent), 0, in)
	})
}

func TestParkedRecordEndsAsADeadLetter(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent, _ := blockedAmong(2)
		inputs := sendMarked(p, sent)
		in := p.Serve(failUntil(p.Gate()))
		p.AwaitParked(2)
		in.Stop()

		outcome := p.Finish(len(sent)-1, 1, p.Serve(echoAfter(func(_ context.Context, w *work) error {
			if w.GetId() == blockedID {
				return errors.New("card declined")
			}
			return nil
		})))
		isCopy(t, outcome.DeadLetters[0], inputs[blockedID])
		equal(t, "original topic", rig.Header(outcome.DeadLetters[0], "kafka_dlt-original-topic"), p.Name(rig.Jobs))
		equal(t, "last result", outcome.Results[len(sent)-2].GetWork().GetId(), "blocked/2")
	})
}

// errUntil is failUntil with an error that spends attempts.
func errUntil(gate rig.Gate) rig.Handler {
	return echoAfter(func(_ context.Context, w *work) error {
		if w.GetId() == blockedID && !gate.IsOpen() {
			return errNotYet
		}
		return nil
	})
}

// pastDefaultAttempts is well over the default max_attempts. At the schema's
// back-off, it also takes longer than a record waits to be parked.
const pastDefaultAttempts = 40

func TestRetryForever(t *testing.T) {
	rig.ForeverModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		calls := p.Watch(errUntil(gate))
		sent, _ := blockedAmong(2)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		calls.AwaitOf(blockedID, pastDefaultAttempts)
		p.AwaitParked(2)
		in.Stop()

		gate.Open()
		p.Send(rig.Work("hopeless", 1))
		deliveredOnce(t, sent, p.Finish(len(sent), 1, p.Serve(func(ctx context.Context, w *work) (*result, error) {
			if w.GetKey() == "hopeless" {
				return nil, kpipe.Permanent(errors.New("no such user"))
			}
			return calls.Handle(ctx, w)
		})).Results)
		for i, got := range calls.Attempts(blockedID) {
			equal(t, "attempt", got, i+1)
		}
	})
}

var neverParking = rig.Modes{
	rig.NewMode("in-place", suitev1kpipe.NewInPlaceService),
	rig.NewMode("in-place-idempotent", suitev1kpipe.NewInPlaceIdempotentService),
	rig.NewMode("in-place-transactional", suitev1kpipe.NewInPlaceTransactionalService).AsAtomic(),
	rig.NewMode("serial", suitev1kpipe.NewSerialService),
}

func TestInPlaceAndPartitionOrderNeverPark(t *testing.T) {
	neverParking.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Config.DrainTimeout = shortDrain
		gate := p.Gate()
		calls := p.Watch(failUntil(gate))
		sent, _ := blockedAmong(2)
		sent = append([]*work{rig.Work("first", 1)}, sent...)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		calls.AwaitOf(blockedID, pastDefaultAttempts)
		in.Stop()
		equalList(t, "committed", p.Committed(p.Group, rig.Jobs), 1)
		equal(t, "parked records", len(p.Parked(p.Group, rig.Jobs)), 0)

		gate.Open()
		in = p.Serve(calls.Handle)
		p.AwaitDelivery(sent)
		in.Stop()
		p.Verify(sent)
	})
}

func TestRewindBelowParkedRecords(t *testing.T) {
	t.Parallel()
	// The blocked key's records are at the offsets 0, 11 and 22.
	for _, offset := range []int{0, 11, 12} {
		t.Run(fmt.Sprint("to ", offset), func(t *testing.T) {
			rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
				gate := p.Gate()
				sent, others := blockedAmong(3)
				p.Send(sent...)
				for run := range 2 { // The second run parks again what the rewind took back.
					p.Send(rig.Work("fresh", run+1)) // Nothing is parked just to get past duplicates.
					in := p.Serve(failUntil(gate))
					p.AwaitParked(3)
					in.Stop()
					p.Commit(p.Group, rig.Jobs, 0, int64(offset))
				}

				gate.Open()
				want := len(sent) + 2
				if !p.Dedup { // Each rewind asked for the other keys' records again.
					want += 2*(len(others)-offset+(offset+10)/11) + 3
				}
				var blocked []*result
				for _, r := range p.Finish(want, 0, p.Serve(rig.Echo)).Results {
					if r.GetWork().GetKey() == blockedKey {
						blocked = append(blocked, r)
					}
				}
				equalList(t, "results of the blocked key", workIDs(blocked), "blocked/1", "blocked/2", "blocked/3")
			})
		})
	}
}
