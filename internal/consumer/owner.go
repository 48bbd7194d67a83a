package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/invoke"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
)

// stoppedRecheck is how soon a stopped partition notices that its cause was mended.
const stoppedRecheck = 5 * time.Second

// errEndsService marks a cause that is not one partition's alone.
var errEndsService = errors.New("the service cannot go on")

// owner is the goroutine that has one partition, from assignment to hand-over.
type owner struct {
	*Consumer
	partition kafka.Partition
	source    *source
	log       *slog.Logger

	// owning ends when the partition must be given up at once. feeding, its
	// child, ends when there is time to drain.
	owning, feeding  context.Context
	abandon, release context.CancelCauseFunc
	revoked          atomic.Bool
	done             chan struct{}
	// end is the partition's end when it was last asked for.
	end atomic.Int64
	// redriveID is that of the redrive topic, while it is being read.
	redriveID atomic.Pointer[[16]byte]

	statusMu sync.Mutex
	current  status
}

// status is what others may know of an owner.
type status struct {
	// session is the latest, and may have been dropped.
	session   *pool.Partition
	interrupt context.CancelCauseFunc
	// stopped says why the partition waits for a person.
	stopped error
	// uncommitted is set from the start of a drain until its checkpoint is confirmed.
	uncommitted error
}

// stopError says that a partition must wait for a person.
type stopError struct{ error }

func stop(format string, args ...any) error { return &stopError{fmt.Errorf(format, args...)} }

func (e *stopError) Unwrap() error { return e.error }

func (c *Consumer) startOwner(p kafka.Partition) *owner {
	o := &owner{
		Consumer: c, partition: p, source: c.sources[p.Topic],
		log: c.Log.With("topic", p.Topic, "partition", p.Number), done: make(chan struct{}),
	}
	o.owning, o.abandon = context.WithCancelCause(context.WithoutCancel(c.running))
	o.feeding, o.release = context.WithCancelCause(o.owning)
	go o.run()
	return o
}

func (o *owner) status() status {
	o.statusMu.Lock()
	defer o.statusMu.Unlock()
	return o.current
}

func (o *owner) report(change func(*status)) {
	o.statusMu.Lock()
	defer o.statusMu.Unlock()
	change(&o.current)
}

// run starts one session after another. Each begins from what Kafka holds, so
// a new one is the answer to anything that leaves memory in doubt.
func (o *owner) run() {
	defer close(o.done)
	for failures := 0; ; failures++ {
		began := time.Now()
		err := o.session()
		if time.Since(began) > time.Minute {
			failures = 0
		}
		switch {
		case o.feeding.Err() != nil:
			return
		case errors.Is(err, errEndsService):
			o.fail(fmt.Errorf("%s: %w", o.partition, err))
			return
		case errors.Is(err, invoke.ErrStuck):
			o.markStopped(err)
			return // another session would call the handler again, to the same end
		case needsPerson(err):
			o.markStopped(err)
			select {
			case <-time.After(stoppedRecheck):
			case <-o.feeding.Done():
			}
		default:
			if !errors.Is(err, pool.ErrDropped) {
				o.log.Warn("the partition starts again from its committed offset", "error", err)
			}
			kafka.Pause(o.feeding, failures)
		}
	}
}

func needsPerson(err error) bool {
	_, stopped := errors.AsType[*stopError](err)
	_, unfit := errors.AsType[*admin.UnfitError](err)
	return stopped || unfit || kafka.IsPermanent(err)
}

func (o *owner) markStopped(cause error) {
	if last := o.status().stopped; last == nil || last.Error() != cause.Error() {
		o.log.Error("partition stopped", "error", cause)
	}
	o.report(func(s *status) { s.stopped = cause })
}
