package test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// publishing is one way to publish: an event that goes to two topics.
type publishing struct {
	topics  []string
	publish func(context.Context, kpipe.Publisher, ...*work) error
	read    func(*rig.Env, string) []string
	// last is the request that decides a call.
	last kmsg.Key
}

var (
	plainPublishing = publishing{
		topics: []string{"notices", "audit"},
		publish: func(ctx context.Context, p kpipe.Publisher, works ...*work) error {
			return suitev1kpipe.PublishNotice(ctx, p, each(works, func(w *work) *suitev1.Notice { return &suitev1.Notice{Id: w.GetId(), Work: w} })...)
		},
		read: func(e *rig.Env, topic string) []string {
			return workIDs(rig.Decode[suitev1.Notice](e, e.Tail(topic).All()))
		},
		last: kmsg.Produce,
	}
	atomicPublishing = publishing{
		topics: []string{"debits", "credits"},
		publish: func(ctx context.Context, p kpipe.Publisher, works ...*work) error {
			return suitev1kpipe.PublishTransfer(ctx, p, each(works, func(w *work) *suitev1.Transfer { return &suitev1.Transfer{Work: w} })...)
		},
		read: func(e *rig.Env, topic string) []string {
			return workIDs(rig.Decode[suitev1.Transfer](e, e.Tail(topic).All()))
		},
		last: kmsg.EndTxn,
	}
)

func eachPublishing(t *testing.T, test func(*testing.T, *rig.Env, publishing)) {
	t.Parallel()
	for name, way := range map[string]publishing{"plain": plainPublishing, "atomic": atomicPublishing} {
		t.Run(name, func(t *testing.T) { test(t, env(t, 1, way.topics...), way) })
	}
}

// holds checks that each topic has exactly these works, in order.
func (way publishing) holds(t *testing.T, e *rig.Env, ids ...string) {
	t.Helper()
	for _, topic := range way.topics {
		equalList(t, topic, way.read(e, topic), ids...)
	}
}

// refused checks for an error that promises that nothing was written.
func refused(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || errors.Is(err, kpipe.ErrOutcomeUnknown) {
		t.Fatalf("got the error %v, want a refusal", err)
	}
	mentions(t, "error", err.Error(), parts...)
}

func TestPublish(t *testing.T) {
	eachPublishing(t, func(t *testing.T, e *rig.Env, way publishing) {
		producer := e.Producer()
		ctx := kpipe.ContextWithHeader(kpipe.ContextWithHeader(t.Context(), "tenant", "a"), "trace", "b")
		e.Must(way.publish(ctx, producer))
		e.Must(way.publish(ctx, producer, rig.Work("k", 1), rig.Work("k", 2)))
		e.Must(way.publish(t.Context(), producer, rig.Work("k", 3)))
		way.holds(t, e, "k/1", "k/2", "k/3")
		for _, topic := range way.topics {
			records := e.Tail(topic).Seen()
			equal(t, "key", string(records[0].Key), "k")
			equalList(t, "headers from the context", sorted(headers(records[1]))[1:], "tenant=a", "trace=b")
			equal(t, "headers of the next call", len(records[2].Headers), 1)
		}
	})
}

func TestPublishRefusesBadEvents(t *testing.T) {
	eachPublishing(t, func(t *testing.T, e *rig.Env, way publishing) {
		ctx, producer, good := t.Context(), e.Producer(), rig.Work("k", 1)
		refused(t, way.publish(ctx, producer, good, &work{Id: "no key"}), "work.key")
		refused(t, way.publish(ctx, producer, good, &work{Id: "huge", Key: "k", Payload: noise(2 << 20)}), "max.message.bytes")
		refused(t, way.publish(ctx, producer, good, &work{Id: "\xff", Key: "k"}), "UTF-8")
		refused(t, way.publish(kpipe.ContextWithHeader(ctx, "kpipe-type", "x"), producer, good), "reserved")
		e.Must(way.publish(ctx, producer, rig.Work("k", 2)))
		way.holds(t, e, "k/2")
	})
}

func TestPublishRefusesWhatIsNoEvent(t *testing.T) {
	e := env(t, 1, rig.Results)
	ctx, producer := t.Context(), e.Producer()
	refused(t, suitev1kpipe.PublishResult(ctx, producer, &result{Work: rig.Work("k", 1)}), "idempotency key", "kpipe.NewID()")
	refused(t, suitev1kpipe.PublishResult(ctx, producer, nil), "nil")
	refused(t, producer.Publish(ctx, rig.Work("k", 1)), "suite.v1.Work")
	e.Tail(rig.Results).Exactly(0)
}

func TestPublishToMissingTopic(t *testing.T) {
	eachPublishing(t, func(t *testing.T, e *rig.Env, way publishing) {
		missing := way.topics[1]
		e.DeleteTopic(missing)
		producer := e.Producer()
		refused(t, way.publish(t.Context(), producer, rig.Work("k", 1)), e.Name(missing), "KPIPE_CREATE_TOPICS")
		equalList(t, "topics", e.Topics(), way.topics[0])

		e.CreateTopics(1, missing)
		e.Eventually(func() error { return way.publish(t.Context(), producer, rig.Work("k", 2)) })
		way.holds(t, e, "k/2")
	})
}

func TestPublishWithEndedContext(t *testing.T) {
	eachPublishing(t, func(t *testing.T, e *rig.Env, way publishing) {
		network := e.Proxy()
		producer := e.Producer()
		e.Must(way.publish(t.Context(), producer, rig.Work("k", 1)))

		ctx, cancel := context.WithCancel(t.Context())
		held, verdict := network.Hold(way.last), make(chan error, 1)
		go func() { verdict <- way.publish(ctx, producer, rig.Work("k", 2)) }()
		e.Await("the request", held.Caught)
		cancel()
		if err := <-verdict; !errors.Is(err, kpipe.ErrOutcomeUnknown) || !errors.Is(err, context.Canceled) {
			t.Errorf("cancelled in flight: got %v, want ErrOutcomeUnknown and context.Canceled", err)
		}
		held.Release()

		err := way.publish(ctx, producer, rig.Work("k", 3))
		refused(t, err)
		equal(t, "the error wraps context.Canceled", errors.Is(err, context.Canceled), true)
		e.Must(way.publish(t.Context(), producer, rig.Work("k", 4)))
		way.holds(t, e, "k/1", "k/2", "k/4")
	})
}

func TestPublishAfterClose(t *testing.T) {
	eachPublishing(t, func(t *testing.T, e *rig.Env, way publishing) {
		network := e.Proxy()
		producer := e.Producer()
		held, verdicts := network.Hold(way.last), make(chan error, 2)
		go func() { verdicts <- way.publish(t.Context(), producer, rig.Work("k", 1)) }()
		e.Await("the request", held.Caught)
		go func() { verdicts <- producer.Close(t.Context()) }()
		held.Release()
		e.Must(errors.Join(<-verdicts, <-verdicts)) // Close lets a call in flight finish.

		refused(t, way.publish(t.Context(), producer, rig.Work("k", 2)), "closed")
		e.Must(producer.Close(t.Context()))
		way.holds(t, e, "k/1")
	})
}

func TestPublishWithLostReply(t *testing.T) {
	eachPublishing(t, func(t *testing.T, e *rig.Env, way publishing) {
		network := e.Proxy()
		producer := e.Producer()
		lost := network.DropReply(way.last)
		if err := way.publish(t.Context(), producer, rig.Work("k", 1)); err != nil && !errors.Is(err, kpipe.ErrOutcomeUnknown) {
			t.Errorf("the events were written, and the error is %v", err)
		}
		equal(t, "a reply was lost", lost.Answered(), true)
		e.Must(way.publish(t.Context(), producer, rig.Work("k", 2)))
		way.holds(t, e, "k/1", "k/2")
	})
}

func TestAtomicBundleIsHiddenUntilItsCommit(t *testing.T) {
	e := env(t, 1, rig.Jobs, rig.Results)
	commit := e.Proxy().Hold(kmsg.EndTxn)
	producer, verdict := e.Producer(), make(chan error, 1)
	go func() {
		verdict <- suitev1kpipe.PublishHandover(t.Context(), producer, &suitev1.Handover{
			Job:     &suitev1.Job{Work: rig.Work("k", 1)},
			Results: []*result{{Id: "a", Work: rig.Work("k", 1)}, {Id: "b", Work: rig.Work("k", 2)}},
		})
	}()
	e.Await("a commit", commit.Caught)
	equalList(t, "written", slices.Concat(e.Ends(rig.Jobs), e.Ends(rig.Results)), 1, 2)
	equalList(t, "visible", slices.Concat(e.Stable(rig.Jobs), e.Stable(rig.Results)), 0, 0)
	equal(t, "verdicts before the commit", len(verdict), 0)
	commit.Release()
	e.Must(<-verdict)
	e.Tail(rig.Jobs).Exactly(1)
	e.Tail(rig.Results).Exactly(2)
}

// publishTogether has each of callers publish its own key's works, one call at a time.
func publishTogether(callers, calls int, publish func(*work) error) map[string]error {
	var (
		mu       sync.Mutex
		running  sync.WaitGroup
		verdicts = map[string]error{}
	)
	for caller := range callers {
		running.Go(func() {
			for seq := 1; seq <= calls; seq++ {
				w := rig.Work(fmt.Sprint("k", caller), seq)
				err := publish(w)
				mu.Lock()
				verdicts[w.GetId()] = err
				mu.Unlock()
			}
		})
	}
	running.Wait()
	return verdicts
}

// matchVerdicts checks that both topics hold the same works, once each, and that every verdict is true.
func matchVerdicts(t *testing.T, e *rig.Env, verdicts map[string]error) (written int) {
	t.Helper()
	debits := sorted(atomicPublishing.read(e, "debits"))
	equalList(t, "credits beside debits", sorted(atomicPublishing.read(e, "credits")), debits...)
	equal(t, "distinct debits", len(slices.Compact(slices.Clone(debits))), len(debits))
	for id, err := range verdicts {
		if _, found := slices.BinarySearch(debits, id); found != (err == nil) && !errors.Is(err, kpipe.ErrOutcomeUnknown) {
			t.Errorf("%s: written is %t, and the error is %v", id, found, err)
		}
	}
	return len(debits)
}

func TestConcurrentCallsShareTransactions(t *testing.T) {
	const callers, calls = 40, 10
	e := env(t, 3, atomicPublishing.topics...)
	network := e.Proxy()
	producer, huge := e.Producer(), noise(2<<20)
	verdicts := publishTogether(callers, calls, func(w *work) error {
		if w.GetKey() == "k0" { // A bad record fails its own call, and no other.
			return atomicPublishing.publish(t.Context(), producer, w, &work{Key: "k0", Payload: huge})
		}
		return atomicPublishing.publish(t.Context(), producer, w)
	})
	equal(t, "calls written", matchVerdicts(t, e, verdicts), (callers-1)*calls)
	if commits := network.Requests(kmsg.EndTxn); commits > callers*calls/2 {
		t.Errorf("%d calls took %d transactions", callers*calls, commits)
	}
}

func TestVerdictsHoldWhileConnectionsBreak(t *testing.T) {
	e := env(t, 3, atomicPublishing.topics...)
	network := e.Proxy()
	producer := e.Producer()
	verdicts := publishTogether(20, 15, func(w *work) error {
		if w.GetKey() == "k0" {
			switch w.GetSeq() {
			case 3:
				network.DropReply(kmsg.Produce)
			case 6:
				network.DropReply(kmsg.EndTxn)
			case 9, 12:
				network.Cut()
			}
		}
		return atomicPublishing.publish(t.Context(), producer, w)
	})
	e.Eventually(func() error {
		return atomicPublishing.publish(t.Context(), producer, &work{Id: kpipe.NewID(), Key: "after"})
	})
	if written := matchVerdicts(t, e, verdicts); written < len(verdicts)/2 {
		t.Errorf("only %d of %d calls were written", written, len(verdicts))
	}
}
