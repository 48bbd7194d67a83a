package test

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// declineBlocked dead-letters blockedID.
var declineBlocked = echoAfter(func(_ context.Context, w *work) error {
	if w.GetId() == blockedID {
		return kpipe.Permanent(errors.New("card declined"))
	}
	return nil
})

// between returns the input records for w, at offset 1, and for two good neighbours.
func between(p *rig.Pipeline, w *work) []*kgo.Record {
	return each([]*work{rig.Work("before", 1), w, rig.Work("after", 1)}, p.Job)
}

func sourceLimit(p *rig.Pipeline) int {
	limit, err := strconv.Atoi(p.TopicSetting(rig.Jobs, "max.message.bytes"))
	p.Must(err)
	return limit
}

func TestLargestInputIsParkedAndDeadLetteredWhole(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const framing = 130 // The key, the header, the other fields, and Kafka's batch of one record.
		large := rig.Work(blockedKey, 1)
		large.Payload = noise(sourceLimit(p) - 100 - framing)
		inputs := between(p, large)
		for _, input := range inputs {
			p.Write(input)
		}
		in := p.Serve(failUntil(p.Gate()))
		p.AwaitParked(1)
		in.Stop()
		isCopy(t, p.Finish(2, 1, p.Serve(declineBlocked)).DeadLetters[0], inputs[1])
	})
}

func TestFailingInputThatFitsOnlyCompressed(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		large := rig.Work(blockedKey, 1)
		large.Payload = make([]byte, 3*sourceLimit(p))
		inputs := between(p, large)
		p.Write(inputs[0])
		p.Finish(1, 0, p.Serve(rig.Echo))
		p.WriteCompressed(inputs[1:]...)
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if w.GetId() == blockedID {
				time.Sleep(time.Second) // Time to be parked, if it can be.
				return errNotYet
			}
			return nil
		}))
		in := p.StartFallible(p.Service(calls.Handle))

		letters := p.Tail(rig.DeadLetters)
		stopped := func() bool { return p.Logs.Has("level=ERROR", p.Name(rig.Jobs), "offset 1") }
		p.Await("a dead letter or a stop", func() bool { return len(letters.Seen()) > 0 || in.Ended() || stopped() })
		switch {
		case len(letters.Seen()) > 0:
			isCopy(t, p.Finish(2, 1, in).DeadLetters[0], inputs[1])
		case in.Ended():
			refused(t, in.Wait(), p.Name(rig.Jobs), "offset 1")
			fallthrough
		default:
			in.Shutdown()
			_ = in.Wait() // It has named the offset.
			equalList(t, "committed", p.Committed(p.Group, rig.Jobs), 1)
		}
		equalList(t, "attempts", calls.Attempts(blockedID), 1, 2, 3)
	})
}

func TestDeadLetterTopicIsUnavailable(t *testing.T) {
	rig.AllModes.Run(t, 1, refusesDeadLetters(kerr.NotEnoughReplicas))
}

func TestDeadLetterTopicIsForbidden(t *testing.T) {
	rig.AllModes.Run(t, 1, refusesDeadLetters(kerr.TopicAuthorizationFailed))
}

func refusesDeadLetters(cause *kerr.Error) func(*testing.T, *rig.Pipeline) {
	return func(t *testing.T, p *rig.Pipeline) {
		p.Config.DrainTimeout, p.Config.InstanceID = 2*time.Second, "slot"
		p.ShortenSessions()
		refusal := p.Proxy().RefuseWrites(p.Name(rig.DeadLetters), cause)
		inputs := between(p, rig.Work(blockedKey, 1))
		p.Write(inputs[0])
		in := p.StartFallible(p.Service(declineBlocked))
		p.Settle()
		p.Write(inputs[1:]...)
		p.Await("a refused write", func() bool { return refusal.Count() > 0 })
		if cause.Retriable {
			p.Await("the trouble to show", func() bool {
				status, _ := in.Get("/healthz")
				return status != http.StatusOK || p.Logs.Has("level=WARN", "checkpoint failed") || p.Logs.Has("level=WARN", "not acknowledged", "offset=1")
			})
			in.Shutdown()
			refused(t, in.Wait())
		} else {
			refused(t, in.Wait(), p.Name(rig.Jobs), "offset 1")
		}
		equalList(t, "committed", p.Committed(p.Group, rig.Jobs), 1)

		p.Config.DrainTimeout = 0
		if !cause.Retriable {
			refusal.End()
		}
		refusals := refusal.Count()
		in = p.Serve(declineBlocked)
		if cause.Retriable {
			p.Await("the next instance to be refused", func() bool { return refusal.Count() > refusals+2 })
			equalList(t, "committed after the restart", p.Committed(p.Group, rig.Jobs), 1)
			refusal.End()
		}
		p.Settle()
		in.Stop()
		isCopy(t, p.Tail(rig.DeadLetters).Exactly(1)[0], inputs[1])
		repeats, err := rig.CheckDelivery([]*work{rig.Work("before", 1), rig.Work("after", 1)}, resultsNow(p))
		if err != nil || p.Atomic && repeats > 0 {
			t.Errorf("%d repeats; error: %v", repeats, err)
		}
	}
}
