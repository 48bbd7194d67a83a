package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
)

const (
	// maxGroupBytes keeps a transaction short. A larger call has one to itself.
	maxGroupBytes = 8 << 20
	// maxLoneTries is how often a call is tried in a transaction of its own.
	maxLoneTries = 3
	// connectPatience is how long to wait for a broker before dropping callers that have left.
	connectPatience = time.Second
)

// groupWriter commits the calls that came while one transaction was being
// written together in the next, so that callers need no pool of producers.
type groupWriter struct {
	transactor *kafka.Transactor
	arrived    chan struct{}
	stop       context.CancelFunc
	stopped    chan struct{}

	mu      sync.Mutex
	waiting []*call
	trouble error // why the last try failed
}

type call struct {
	batch   record.Batch
	release func()
	verdict chan error
	// These need the writer's lock.
	inTransaction, left bool
}

func newGroupWriter(transactor *kafka.Transactor) *groupWriter {
	ctx, stop := context.WithCancel(context.Background())
	w := &groupWriter{transactor: transactor, arrived: make(chan struct{}, 1), stop: stop, stopped: make(chan struct{})}
	go w.run(ctx)
	return w
}

func (w *groupWriter) write(ctx context.Context, batch record.Batch, release func()) error {
	c := &call{batch: batch, release: release, verdict: make(chan error, 1)}
	w.mu.Lock()
	w.waiting = append(w.waiting, c)
	w.mu.Unlock()
	select {
	case w.arrived <- struct{}{}:
	default:
	}

	select {
	case err := <-c.verdict:
		return err
	case <-ctx.Done():
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c.left = true
	switch {
	case len(c.verdict) > 0:
		return <-c.verdict
	case c.inTransaction:
		return unknown(context.Cause(ctx))
	case w.trouble != nil:
		return fmt.Errorf("%w (%w)", context.Cause(ctx), w.trouble)
	}
	return context.Cause(ctx)
}

func (w *groupWriter) close() {
	w.stop()
	<-w.stopped
}

func (w *groupWriter) run(ctx context.Context) {
	defer close(w.stopped)
	defer w.transactor.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-w.arrived:
		}
		for group := w.take(); len(group) > 0; group = w.take() {
			w.commit(ctx, group)
		}
	}
}

func (w *groupWriter) take() []*call {
	w.mu.Lock()
	defer w.mu.Unlock()
	count := 0
	for bytes := 0; count < len(w.waiting); count++ {
		if bytes += len(w.waiting[count].batch); bytes > maxGroupBytes && count > 0 {
			break
		}
	}
	group := slices.Clone(w.waiting[:count])
	w.waiting = slices.Delete(w.waiting, 0, count)
	return group
}

// commit gives every call its verdict. A group that fails is halved, until
// the call with the bad record stands alone.
func (w *groupWriter) commit(ctx context.Context, group []*call) {
	for failures, tries := 0, 0; ; failures++ {
		patience, cancel := context.WithTimeout(ctx, connectPatience)
		err := w.transactor.Connect(patience)
		cancel()
		connected := err == nil
		if group = w.enlist(group, connected, err); len(group) == 0 {
			return
		}
		if connected {
			tries++
			err = w.transactor.Write(ctx, batchesOf(group), nil, nil)
		}

		switch {
		case errors.Is(err, kafka.ErrOutcomeUnknown):
			err = unknown(err)
		case err == nil || ctx.Err() != nil:
		case connected && len(group) > 1:
			group = w.enlist(group, false, err)
			half := len(group) / 2
			first, second := slices.Clone(group[:half]), group[half:]
			w.commit(ctx, first)
			w.commit(ctx, second)
			return
		case !kafka.IsPermanent(err) && tries < maxLoneTries:
			group = w.enlist(group, false, err)
			kafka.Pause(ctx, failures)
			continue
		}
		for _, c := range group {
			c.verdict <- err
			c.release()
		}
		return
	}
}

// enlist drops the calls whose callers have left, which were told that nothing
// was written or that it is unknown, and says of the rest whether they now may be.
func (w *groupWriter) enlist(group []*call, inTransaction bool, trouble error) []*call {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.trouble = trouble
	return slices.DeleteFunc(group, func(c *call) bool {
		if c.inTransaction = inTransaction; c.left {
			c.release()
		}
		return c.left
	})
}

func batchesOf(group []*call) []record.Batch {
	batches := make([]record.Batch, len(group))
	for i, c := range group {
		batches[i] = c.batch
	}
	return batches
}
