package test

import (
	"context"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/wrapperspb"

	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func untyped(record *kgo.Record) *kgo.Record {
	record.Headers = nil
	return record
}

// sink reports each call as "Method id".
type sink chan string

func (s sink) Accept(_ context.Context, e *suitev1.Accepted) error {
	return s.note("Accept", e.GetWork())
}
func (s sink) Reject(_ context.Context, e *suitev1.Rejected) error {
	return s.note("Reject", e.GetWork())
}
func (s sink) Audit(_ context.Context, e *suitev1.Notice) error { return s.note("Audit", e.GetWork()) }

func (s sink) note(method string, w *work) error {
	s <- method + " " + w.GetId()
	return nil
}

func TestEventsReachTheirHandlers(t *testing.T) {
	e := env(t, 1, "verdicts", "notices", "audit")
	e.Write(
		e.Record("verdicts", "k", &suitev1.Rejected{Work: rig.Work("k", 1)}),
		e.Record("verdicts", "k", &suitev1.Accepted{Work: rig.Work("k", 2)}),
		e.Record("verdicts", "k", &suitev1.Rejected{Work: rig.Work("k", 3)}),
		e.Record("verdicts", "k", &suitev1.Accepted{}), // An empty value is an event, not a tombstone.
	)
	calls := make(sink, 100)
	in := e.Start(suitev1kpipe.NewSinkService(calls))
	e.Await("four calls", func() bool { return len(calls) >= 4 })
	equalList(t, "calls", []string{<-calls, <-calls, <-calls, <-calls}, "Reject k/1", "Accept k/2", "Reject k/3", "Accept ")

	e.Must(suitev1kpipe.PublishNotice(t.Context(), e.Producer(), &suitev1.Notice{Id: "id", Work: rig.Work("n", 1)}))
	e.Await("the notice", func() bool { return len(calls) > 0 })
	in.Stop()
	equal(t, "call", <-calls, "Audit n/1")
	equalList(t, "offsets on the topic that it reads", e.Committed("sink", "audit"), 1)
	equalList(t, "offsets on the other", e.Committed("sink", "notices"), 0)
}

func TestUntyped(t *testing.T) {
	e := env(t, 1, "legacy", rig.Results)
	sent := rig.Works(3, 1)
	e.Write(
		untyped(e.Record("legacy", "k0", &suitev1.LegacyJob{Work: sent[0]})),
		e.Record("legacy", "k0", &suitev1.LegacyJob{Work: sent[1]}),
		e.Record("legacy", "k0", &suitev1.Job{Work: rig.Work("typed as another event", 1)}),
	)
	e.Must(suitev1kpipe.PublishLegacyJob(t.Context(), e.Producer(), &suitev1.LegacyJob{Work: sent[2]}))
	equalList(t, "a published record's headers", headers(e.Tail("legacy").Exactly(4)[3]))

	in := e.Start(suitev1kpipe.NewLegacyService(process[*suitev1.LegacyJob, *result](
		func(ctx context.Context, job *suitev1.LegacyJob) (*result, error) {
			return rig.Echo(ctx, job.GetWork())
		})))
	e.Tail(rig.Results).Await(3)
	in.Stop()
	deliveredOnce(t, sent, rig.Decode[result](e, e.Tail(rig.Results).All()))
}

func TestKnownEventWithNoHandlerIsSkipped(t *testing.T) {
	rig.Writers.Run(t, 1, func(_ *testing.T, p *rig.Pipeline) {
		p.Send(rig.Work("k", 1))
		p.Write(p.Record(rig.Jobs, "k", &suitev1.UniqueJob{Work: rig.Work("k", 2)}))
		in := p.Serve(rig.Echo)
		in.AwaitMetric(1, "kpipe_records_total", "outcome=skipped")
		p.Finish(1, 0, in)
	})
}

func TestSkipUnknownEvents(t *testing.T) {
	p := pipeline(t, rig.NewMode("lenient", suitev1kpipe.NewLenientService), 1)
	p.Write(p.Record(rig.Jobs, "k", wrapperspb.String("foreign")), untyped(p.Job(rig.Work("k", 1))), p.Job(rig.Work("k", 2)))
	in := p.Serve(rig.Echo)
	in.AwaitMetric(1, "kpipe_records_total", "outcome=skipped")
	mentions(t, "why a record with no type is not skipped", reason(p.Finish(1, 1, in).DeadLetters[0]), "untyped")
}
