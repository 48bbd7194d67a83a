package test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

var (
	limitedModes = rig.Modes{
		rig.NewMode("limited", suitev1kpipe.NewLimitedService),
		rig.NewMode("limited-idempotent", suitev1kpipe.NewLimitedIdempotentService),
		rig.NewMode("limited-transactional", suitev1kpipe.NewLimitedTransactionalService).AsAtomic(),
	}
	fairModes = rig.Modes{
		rig.NewMode("fair", suitev1kpipe.NewFairService),
		rig.NewMode("fair-idempotent", suitev1kpipe.NewFairIdempotentService),
		rig.NewMode("fair-transactional", suitev1kpipe.NewFairTransactionalService).AsAtomic(),
	}
	delayedModes = rig.Modes{
		rig.NewMode("delayed", suitev1kpipe.NewDelayedService),
		rig.NewMode("delayed-idempotent", suitev1kpipe.NewDelayedIdempotentService),
		rig.NewMode("delayed-transactional", suitev1kpipe.NewDelayedTransactionalService).AsAtomic(),
	}
)

// withinRate checks calls whose records were all sent after from. It counts from
// there, and not between calls, so that a call which starts late cannot fail it.
func withinRate(t *testing.T, calls []rig.Call, from time.Time, perSecond, burst int) {
	t.Helper()
	slices.SortFunc(calls, func(a, b rig.Call) int { return a.At.Compare(b.At) })
	for i := 0; i < len(calls) && !t.Failed(); i++ {
		waited(t, calls[i], from, time.Duration(i+1-burst)*time.Second/time.Duration(perSecond))
	}
}

func TestRateLimit(t *testing.T) {
	limitedModes.Run(t, 3, func(t *testing.T, p *rig.Pipeline) {
		calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
			if w.GetSeq() == 2 && attempt(ctx) == 1 { // Retries count too.
				return errNotYet
			}
			return nil
		}))
		sent := rig.Works(121, 40)
		p.Send(sent[0])
		in := p.Serve(calls.Handle)
		p.Settle()
		time.Sleep(time.Second) // A pause saves up no more than the burst.

		began := time.Now()
		p.Send(sent[1:]...)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		equal(t, "calls", len(calls.All()), len(sent)+40)
		withinRate(t, calls.All()[1:], began, 50, 5)
	})
}

func TestNoisyKeyStarvesNoOther(t *testing.T) {
	fairModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		// At five a second, no test would outlast the noisy key, or the quiet ones if they shared a limit.
		const noisy, quiet = 20_000, 1000
		calls := p.Watch(rig.Echo)
		p.Send(rig.Work("first", 1))
		in := p.Serve(calls.Handle)
		p.Settle()
		began := time.Now()
		p.Send(rig.Works(noisy, 1)...)
		p.Send(rig.Works(quiet+1, quiet+1)[1:]...)
		isQuiet := func(key string) bool { return key != "k0" }
		p.Await("the quiet keys' results", func() bool {
			keys := each(p.Tail(rig.Results).Seen(), func(r *kgo.Record) string { return string(r.Key) })
			return len(keys)-len(slices.DeleteFunc(keys, isQuiet)) == quiet+1
		})
		calls.AwaitOf("k0/10", 1)
		in.Stop()
		withinRate(t, slices.DeleteFunc(calls.All(), func(c rig.Call) bool { return isQuiet(c.Work.GetKey()) }), began, 5, 1)
	})
}

// sendAt is Send for one record with a timestamp.
func sendAt(p *rig.Pipeline, w *work, at time.Time) {
	input := p.Job(w)
	input.Timestamp = at
	p.Write(input)
}

func TestDelayCountsFromTheTimestampAcrossRestarts(t *testing.T) {
	delayedModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const delay = time.Hour
		sent := rig.Works(3, 3)
		stamp := time.Now().Add(8*time.Second - delay).Truncate(time.Millisecond)
		sendAt(p, sent[0], stamp.Add(-delay))
		sendAt(p, sent[1], stamp)
		sendAt(p, sent[2], time.Now())
		calls := p.Watch(rig.Echo)
		in := p.Serve(calls.Handle)
		calls.Await(1)
		in.Stop()

		in = p.Serve(calls.Handle)
		p.Tail(rig.Results).Await(2)
		in.Stop()
		equalList(t, "calls", callIDs(calls.All()), "k0/1", "k1/1")
		waited(t, calls.All()[1], stamp, delay)
		equalList(t, "committed", p.Committed(p.Group, rig.Jobs), 2)
		equal(t, "parked records", len(p.Parked(p.Group, rig.Jobs)), 0)
	})
}

func TestDelayOfARecordFromTheFuture(t *testing.T) {
	p := pipeline(t, rig.NewMode("brief-delay", suitev1kpipe.NewBriefDelayService), 1)
	calls := p.Watch(rig.Echo)
	in := p.Serve(calls.Handle)
	// It counts from the fetch. Kafka refuses a timestamp that is over an hour ahead.
	for i, ahead := range []time.Duration{0, 30 * time.Minute} {
		began := time.Now()
		sendAt(p, rig.Work("k", i+1), began.Add(ahead))
		waited(t, calls.Await(i + 1)[i], began, 2*time.Second)
	}
	p.Finish(2, 0, in)
}
