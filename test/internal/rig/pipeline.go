package rig

import (
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
)

// The topics of a Pipeline.
const (
	Jobs        = "jobs"
	Results     = "results"
	DeadLetters = "jobs.DLT"
)

// Pipeline is an Env with the topics of one mode.
type Pipeline struct {
	*Env
	Mode

	// delivered holds the work ids of the results before decoded.
	delivered map[string]bool
	decoded   int
}

// NewPipeline makes the input and output topics. kpipe makes the rest.
func NewPipeline(t *testing.T, mode Mode, partitions int32) *Pipeline {
	t.Helper()
	p := &Pipeline{Env: New(t), Mode: mode}
	p.CreateTopics(partitions, Jobs, Results)
	return p
}

// Serve starts an instance of the mode's service.
func (p *Pipeline) Serve(handler Handler, opts ...kpipe.ServiceOption) *Instance {
	p.t.Helper()
	return p.Start(p.Service(handler, opts...))
}

// Job returns the input record for work.
func (p *Pipeline) Job(work *suitev1.Work) *kgo.Record {
	return p.Record(Jobs, work.GetKey(), p.Input(work))
}

// Send writes one input record for each of works.
func (p *Pipeline) Send(works ...*suitev1.Work) []*kgo.Record {
	p.t.Helper()
	records := make([]*kgo.Record, len(works))
	for i, work := range works {
		records[i] = p.Job(work)
	}
	for part := range slices.Chunk(records, 5000) { // So many small records fit in one batch.
		p.Write(part...)
	}
	return records
}

// Settle waits until the group has committed every input, and none is parked.
func (p *Pipeline) Settle() {
	p.t.Helper()
	p.AwaitParked(0)
}

// Outcome is all that a pipeline wrote.
type Outcome struct {
	Results     []*suitev1.Result
	DeadLetters []*kgo.Record
}

// Finish waits for so many results and dead letters and for the last commit. It
// then stops instances, and checks that nothing more was written.
func (p *Pipeline) Finish(results, deadLetters int, instances ...*Instance) Outcome {
	p.t.Helper()
	p.Tail(Results).Await(results)
	if deadLetters > 0 {
		p.Tail(DeadLetters).Await(deadLetters)
	}
	p.Settle()
	for _, instance := range instances {
		instance.Stop()
	}
	var outcome Outcome
	if slices.Contains(p.Topics(), DeadLetters) {
		outcome.DeadLetters = p.Tail(DeadLetters).Exactly(deadLetters)
	}
	outcome.Results = Decode[suitev1.Result](p.Env, p.Tail(Results).Exactly(results))
	return outcome
}

// Delivered counts the works that have a result so far.
func (p *Pipeline) Delivered() int {
	p.t.Helper()
	records := p.Tail(Results).Seen()
	for _, result := range Decode[suitev1.Result](p.Env, records[p.decoded:]) {
		if p.delivered == nil {
			p.delivered = map[string]bool{}
		}
		p.delivered[result.GetWork().GetId()] = true
	}
	p.decoded = len(records)
	return len(p.delivered)
}

// AwaitDelivery waits until all of sent have a result, however many repeats there are, and for the last commit.
func (p *Pipeline) AwaitDelivery(sent []*suitev1.Work) {
	p.t.Helper()
	p.Eventually(func() error {
		if got := p.Delivered(); got < len(sent) {
			missing := sent[slices.IndexFunc(sent, func(w *suitev1.Work) bool { return !p.delivered[w.GetId()] })]
			return fmt.Errorf("%d of %d works have a result; the first without is %s", got, len(sent), missing.GetId())
		}
		return nil
	})
	p.Settle()
}

// Verify checks results against the mode's promise after faults, and returns the number of repeats.
func (p *Pipeline) Verify(sent []*suitev1.Work) (repeats int) {
	p.t.Helper()
	if slices.Contains(p.Topics(), DeadLetters) {
		p.Tail(DeadLetters).Exactly(0)
	}
	repeats, err := CheckDelivery(sent, Decode[suitev1.Result](p.Env, p.Tail(Results).All()))
	p.Must(err)
	if p.Atomic && repeats > 0 {
		p.t.Fatalf("%d of %d results are doubled", repeats, len(sent))
	}
	return repeats
}
