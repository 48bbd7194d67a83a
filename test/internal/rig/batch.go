package rig

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
)

// BatchHandler is Handler for a service that takes batches.
type BatchHandler func(context.Context, []*suitev1.Work) ([]*suitev1.Result, error)

// EchoBatch is Echo for batches.
func EchoBatch(_ context.Context, works []*suitev1.Work) ([]*suitev1.Result, error) {
	results := make([]*suitev1.Result, len(works))
	for i, work := range works {
		results[i] = &suitev1.Result{Work: work}
	}
	return results, nil
}

// The schema's max_size and max_wait for BatchModes.
const (
	BatchSize = 10
	BatchWait = 200 * time.Millisecond
)

// The delivery modes, with batch handlers. Each allows a record MaxAttempts.
var (
	BatchModes = Modes{
		NewBatchMode("batch", suitev1kpipe.NewBatchService),
		NewBatchMode("batch-idempotent", suitev1kpipe.NewBatchIdempotentService),
		NewBatchMode("batch-transactional", suitev1kpipe.NewBatchTransactionalService).AsAtomic(),
		NewBatchMode("batch-transactional-dedup", suitev1kpipe.NewBatchTransactionalDedupService).AsAtomic(),
	}
	BatchDedupModes = BatchModes.where(func(m Mode) bool { return m.Dedup })
	BatchWriters    = BatchModes.where(func(m Mode) bool { return !m.Dedup })
)

// NewBatchMode is NewMode for a batch handler.
func NewBatchMode[H any](group string, newService func(H, ...kpipe.ServiceOption) *kpipe.Service) Mode {
	_, dedup := any(onBatch[*suitev1.UniqueJob](nil)).(H)
	return Mode{Group: group, Dedup: dedup, BatchService: func(h BatchHandler, opts ...kpipe.ServiceOption) *kpipe.Service {
		if dedup {
			return newService(any(onBatch[*suitev1.UniqueJob](h)).(H), opts...)
		}
		return newService(any(onBatch[*suitev1.Job](h)).(H), opts...)
	}}
}

type onBatch[In interface{ GetWork() *suitev1.Work }] BatchHandler

func (h onBatch[In]) Process(ctx context.Context, jobs []In) ([]*suitev1.Result, error) {
	works := make([]*suitev1.Work, len(jobs))
	for i, job := range jobs {
		works[i] = job.GetWork()
	}
	return h(ctx, works)
}

// Batches watches a batch handler. Its Calls has one call for each event of each batch.
type Batches struct {
	*Calls
	handler BatchHandler

	mu      sync.Mutex
	batches [][]Call
}

// WatchBatches returns a Batches whose Handle method wraps handler.
func (e *Env) WatchBatches(handler BatchHandler) *Batches {
	return &Batches{Calls: e.Watch(nil), handler: handler}
}

// Handle is the watched handler.
func (b *Batches) Handle(ctx context.Context, works []*suitev1.Work) ([]*suitev1.Result, error) {
	records, _ := kpipe.RecordsFromContext(ctx)
	batch := make([]Call, len(works))
	for i, work := range works {
		batch[i] = Call{work, records[i], time.Now()}
	}
	b.mu.Lock()
	b.batches = append(b.batches, batch)
	b.mu.Unlock()
	defer b.begin(batch...)()
	return b.handler(ctx, works)
}

// Each returns the batches so far, in the order they started.
func (b *Batches) Each() [][]Call {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.batches)
}

// ServeBatches is Serve for a mode with a batch handler.
func (p *Pipeline) ServeBatches(handler BatchHandler, opts ...kpipe.ServiceOption) *Instance {
	p.t.Helper()
	return p.Start(p.BatchService(handler, opts...))
}
