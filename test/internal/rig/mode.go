package rig

import (
	"context"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
)

// Handler serves any service of the schema that turns a job into a Result.
type Handler func(context.Context, *suitev1.Work) (*suitev1.Result, error)

// Echo is the handler that emits its input, and leaves the output's id to be derived.
func Echo(_ context.Context, work *suitev1.Work) (*suitev1.Result, error) {
	return &suitev1.Result{Work: work}, nil
}

// Mode is a service that reads the topic "jobs" and writes "results".
type Mode struct {
	Group string
	// Dedup says that its input is a UniqueJob, not a Job.
	Dedup bool
	// Atomic says that it is transactional.
	Atomic  bool
	Service func(Handler, ...kpipe.ServiceOption) *kpipe.Service
	// BatchService takes the place of Service in a mode with a batch handler.
	BatchService func(BatchHandler, ...kpipe.ServiceOption) *kpipe.Service
}

// The delivery modes. Each allows a record MaxAttempts.
var (
	AtLeastOnce        = NewMode("at-least-once", suitev1kpipe.NewAtLeastOnceService)
	Idempotent         = NewMode("idempotent", suitev1kpipe.NewIdempotentService)
	Transactional      = NewMode("transactional", suitev1kpipe.NewTransactionalService).AsAtomic()
	TransactionalDedup = NewMode("transactional-dedup", suitev1kpipe.NewTransactionalDedupService).AsAtomic()

	AllModes   = Modes{AtLeastOnce, Idempotent, Transactional, TransactionalDedup}
	DedupModes = AllModes.where(func(m Mode) bool { return m.Dedup })
	// Writers has one mode for each way to write a checkpoint.
	Writers = Modes{AtLeastOnce, Transactional}
)

// The delivery modes again, with other retry policies.
var (
	// PatientModes back off for PatientBackoff.
	PatientModes = Modes{
		NewMode("patient", suitev1kpipe.NewPatientService),
		NewMode("patient-idempotent", suitev1kpipe.NewPatientIdempotentService),
		NewMode("patient-transactional", suitev1kpipe.NewPatientTransactionalService).AsAtomic(),
	}
	// ForeverModes never run out of attempts.
	ForeverModes = Modes{
		NewMode("forever", suitev1kpipe.NewForeverService),
		NewMode("forever-idempotent", suitev1kpipe.NewForeverIdempotentService),
		NewMode("forever-transactional", suitev1kpipe.NewForeverTransactionalService).AsAtomic(),
	}
	AtMostOnce = NewMode("at-most-once", suitev1kpipe.NewAtMostOnceService)

	// spawnable are the modes that a worker can serve.
	spawnable = slices.Concat(AllModes, PatientModes, ForeverModes, Modes{AtMostOnce})
)

// PatientBackoff is the least first back-off of PatientModes: jitter may take half of the schema's.
const PatientBackoff = 10 * time.Second

// MaxAttempts is the schema's max_attempts, wherever it sets one.
const MaxAttempts = 3

// NewMode wraps a generated constructor whose interface has one method, Process,
// from a Job or a UniqueJob to a Result.
func NewMode[H any](group string, newService func(H, ...kpipe.ServiceOption) *kpipe.Service) Mode {
	_, dedup := any(onUniqueJob(nil)).(H)
	return Mode{Group: group, Dedup: dedup, Service: func(h Handler, opts ...kpipe.ServiceOption) *kpipe.Service {
		if dedup {
			return newService(any(onUniqueJob(h)).(H), opts...)
		}
		return newService(any(onJob(h)).(H), opts...)
	}}
}

// AsAtomic returns the mode with Atomic set.
func (m Mode) AsAtomic() Mode {
	m.Atomic = true
	return m
}

// Input returns the event that carries work to this mode.
func (m Mode) Input(work *suitev1.Work) proto.Message {
	if m.Dedup {
		return &suitev1.UniqueJob{Work: work}
	}
	return &suitev1.Job{Work: work}
}

type onJob Handler

func (h onJob) Process(ctx context.Context, job *suitev1.Job) (*suitev1.Result, error) {
	return h(ctx, job.GetWork())
}

type onUniqueJob Handler

func (h onUniqueJob) Process(ctx context.Context, job *suitev1.UniqueJob) (*suitev1.Result, error) {
	return h(ctx, job.GetWork())
}

// Modes is a table of modes.
type Modes []Mode

func (modes Modes) where(keep func(Mode) bool) Modes {
	return slices.DeleteFunc(slices.Clone(modes), func(m Mode) bool { return !keep(m) })
}

// Run runs test once for each mode, in parallel, each on a pipeline of its own.
func (modes Modes) Run(t *testing.T, partitions int32, test func(*testing.T, *Pipeline)) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode.Group, func(t *testing.T) {
			t.Parallel()
			test(t, NewPipeline(t, mode, partitions))
		})
	}
}
