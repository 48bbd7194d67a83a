package test

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// brokenUntil returns a handler that fails every attempt until it is fixed.
func brokenUntil(fixed rig.Gate) rig.Handler {
	return echoAfter(func(context.Context, *work) error {
		if fixed.IsOpen() {
			return nil
		}
		return errors.New("a bug")
	})
}

func redriveTopicOf(p *rig.Pipeline) string { return p.Group + "." + rig.Jobs + ".redrive" }

func TestRedriveGivesTheHandlerTheOriginal(t *testing.T) {
	rig.AllModes.Run(t, 3, func(t *testing.T, p *rig.Pipeline) {
		sent := rig.Works(18, 6)
		inputs := each(sent, p.Job)
		for _, input := range inputs {
			input.Headers = append(input.Headers, kgo.RecordHeader{Key: "trace", Value: []byte("abc")}, kgo.RecordHeader{Key: "null"})
		}
		p.Write(inputs...)
		fixed := p.Gate()
		calls := p.Watch(brokenUntil(fixed))
		in := p.Serve(calls.Handle)
		p.Tail(rig.DeadLetters).Await(len(sent))
		p.Tail(rig.DeadLetters).All()

		fixed.Open()
		equal(t, "first run", redriveJobs(p.Env), redriveCounts{Sent: len(sent)})
		equal(t, "second run", redriveJobs(p.Env), redriveCounts{Already: len(sent)})
		deliveredOnce(t, sent, p.Finish(len(sent), len(sent), in).Results)
		for i, w := range sent {
			equalList(t, "attempts", calls.Attempts(w.GetId()), 1, 2, 3, 1)
			first, last := calls.Of(w.GetId())[0].Record, calls.Of(w.GetId())[rig.MaxAttempts].Record
			if !reflect.DeepEqual(last, first) || last.Offset != inputs[i].Offset || len(last.Headers) != len(inputs[i].Headers) {
				t.Errorf("the redriven record is %+v, and was first %+v", last, first)
			}
		}
	})
}

func TestRedriveReachesOnlyItsGroup(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	fixed := p.Gate()
	ours, theirs := p.Watch(brokenUntil(fixed)), p.Watch(brokenUntil(fixed))
	in := p.Start(p.Service(ours.Handle), rig.Transactional.Service(theirs.Handle))
	p.Send(rig.Work("k", 1))
	p.Tail(rig.DeadLetters).Await(2)
	fixed.Open()
	equal(t, "counts", redriveJobs(p.Env, "--group", p.Group), redriveCounts{Sent: 1})
	p.Finish(1, 2, in)
	equalList(t, "attempts of the chosen group", ours.Attempts("k/1"), 1, 2, 3, 1)
	equalList(t, "attempts of the other", theirs.Attempts("k/1"), 1, 2, 3)
	equalList(t, "ends of the source", p.Ends(rig.Jobs), 1)
	equal(t, "the other's letter", listLetters(p.Env, "--group", rig.Transactional.Group)[0].Redriven, false)
}

func TestRedriveOfADeadLetteredIDHasOneEffect(t *testing.T) {
	rig.DedupModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		fixed := p.Gate()
		in := p.Serve(brokenUntil(fixed))
		// One id fails at two offsets. Another fails, and is then published again.
		twice, again := rig.Work("twice", 1), rig.Work("again", 1)
		p.Send(twice, twice, again)
		p.Tail(rig.DeadLetters).Await(3)
		fixed.Open()
		p.Send(again)
		p.Tail(rig.Results).Await(1)

		equal(t, "counts", redriveJobs(p.Env), redriveCounts{Sent: 3})
		awaitDuplicates(in, 2)
		p.Send(twice)
		awaitDuplicates(in, 3)
		equalList(t, "results", workIDs(p.Finish(2, 3, in).Results), "again/1", "twice/1")
	})
}

func TestRedriveIsHandledOnceAcrossRestartsAndResets(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Send(rig.Work("k", 1), rig.Work("k", 2), rig.Work("k", 3))
		p.Finish(0, 3, p.Serve(declineWith("a bug")))
		calls := p.Watch(rig.Echo)
		// Each letter is sent while the service is down. One that ran again would come before it.
		redriveAndServe := func(offset string, results int) {
			equal(t, "counts", redriveJobs(p.Env, "--offsets", offset), redriveCounts{Sent: 1})
			p.Finish(results, 3, p.Serve(calls.Handle))
		}
		redriveAndServe("0:0", 1)
		redriveAndServe("0:1", 2)
		p.Send(rig.Work("skipped", 1))
		p.Commit(p.Group, rig.Jobs, 0, 4)
		redriveAndServe("0:2", 3)
		p.Commit(p.Group, rig.Jobs, 0, 3)
		p.Finish(4, 3, p.Serve(calls.Handle))
		equalList(t, "calls", each(calls.All(), func(c rig.Call) string { return c.Work.GetId() }), "k/1", "k/2", "k/3", "skipped/1")
	})
}

func TestRedrivesDoNotGrowALetter(t *testing.T) {
	const rounds = 100
	p := pipeline(t, rig.AtLeastOnce, 1)
	p.Config.Kafka["fetch.wait.max.ms"] = "10"
	input := p.Job(rig.Work("k", 2))
	input.Headers = append(input.Headers, kgo.RecordHeader{Key: "trace", Value: []byte("abc")})
	p.Write(p.Job(rig.Work("k", 1)), input)
	in := p.Serve(echoAfter(func(_ context.Context, w *work) error {
		if w.GetSeq() == 1 {
			return nil
		}
		return kpipe.Permanent(errors.New(strings.Repeat("x", 50_000)))
	}))
	first := p.Tail(rig.DeadLetters).Await(1)[0]
	redrive := p.Redriver(p.Group, rig.Jobs)
	for round := 1; round <= rounds; round++ {
		if report := redrive(); report.Sent != 1 || report.Already != round-1 {
			t.Fatalf("round %d reports %+v", round, report)
		}
		p.Tail(rig.DeadLetters).Await(round + 1)
	}
	for i, letter := range p.Finish(1, rounds+1, in).DeadLetters {
		if isCopy(t, letter, input); !slices.Equal(headers(letter), headers(first)) {
			t.Fatalf("letter %d has the headers %.100q, and the first %.100q", i, headers(letter), headers(first))
		}
	}
	entries := p.Tail(redriveTopicOf(p)).Exactly(rounds)
	if size := len(entries[rounds-1].Value); size > 200 {
		t.Errorf("the last redrive entry has %d bytes", size)
	}
}

func TestRedriveOfInvalidBytesMakesNoLoop(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		good := rig.Works(2, 1)
		inputs := []*kgo.Record{p.Job(good[0])}
		for _, value := range [][]byte{[]byte("\xff\xff not protobuf"), nil} {
			invalid := p.Job(good[0])
			invalid.Value = value
			inputs = append(inputs, invalid)
		}
		p.Write(append(inputs, p.Job(good[1]))...)
		in := p.Serve(rig.Echo)
		for round := 1; round <= 2; round++ {
			p.Tail(rig.DeadLetters).Await(2 * round)
			// At this rate, the first letter may fail again while the run goes on.
			equal(t, "counts", redriveJobs(p.Env, "--rate", "1"), redriveCounts{Sent: 2, Already: 2 * (round - 1)})
		}
		outcome := p.Finish(len(good), 6, in)
		deliveredOnce(t, good, outcome.Results)
		for i, letter := range outcome.DeadLetters {
			isCopy(t, letter, inputs[1+i%2])
			equalList(t, "headers", headers(letter), headers(outcome.DeadLetters[i%2])...)
		}
	})
}

func TestRedriveTopicThatIsUnusableStopsItsPartition(t *testing.T) {
	t.Parallel()
	for cause, c := range map[string]struct{ policy, entry string }{
		"cleanup.policy": {policy: "compact"},
		"corrupt":        {"delete", "\x01junk"},
		"newer release":  {"delete", "\x7fanything"},
	} {
		t.Run(cause, func(t *testing.T) {
			rig.Writers.Run(t, 2, func(t *testing.T, p *rig.Pipeline) {
				in := p.Serve(rig.Echo)
				in.AwaitPage("/readyz", true)
				p.CreateTopic(redriveTopicOf(p), 2, map[string]*string{"cleanup.policy": &c.policy})
				if c.entry == "" {
					awaitStopped(t, p, in, 2, cause)
					return
				}
				p.Write(&kgo.Record{Topic: p.Name(redriveTopicOf(p)), Key: []byte(rig.KeyOn("k", 0, 2)), Value: []byte(c.entry)})
				awaitStopped(t, p, in, 1, cause)
				stopped, healthy := rig.Work(rig.KeyOn("k", 0, 2), 1), rig.Work(rig.KeyOn("k", 1, 2), 1)
				p.Send(stopped, healthy)
				p.Tail(rig.Results).Await(1)
				in.Stop()
				equal(t, "key of the result", string(p.Tail(rig.Results).Exactly(1)[0].Key), healthy.GetKey())
			})
		})
	}
}
