// Package checkpoint writes what the engine has retired: records, then state,
// then offsets. The modes differ in nothing but how that is done.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kpipe-go/kpipe/internal/invoke"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
)

const (
	// transactionGap lets the broker write one transaction's markers before the
	// next begins, which it would otherwise refuse and the client sleep on. It
	// also keeps a steady trickle from costing the brokers a transaction each.
	transactionGap = 20 * time.Millisecond
	// commitGap is about how much work a crash repeats outside transactional mode.
	commitGap = 100 * time.Millisecond
	// After so many refusals in a row, it is no passing race with a rebalance.
	shutOutAfter = 4
)

// Config is fixed for a writer's life.
type Config struct {
	Pool     *pool.Pool
	Handlers []*invoke.Handler
	// Helpers is by source topic.
	Helpers map[string]Helpers

	Settings        *kafka.Settings
	Member          *kafka.Member
	Mode            schema.Mode
	TransactionalID string
	// MaxBytes is the smallest max.message.bytes among the topics written to.
	MaxBytes int

	// ShutOut is called while the group keeps refusing this member's offsets.
	ShutOut func()
	Log     *slog.Logger
}

// Helpers names the topics that hold a source's state.
type Helpers struct{ Dedup, Retry string }

// Counts are of attempts to write a checkpoint.
type Counts struct{ Committed, Aborted, Unknown uint64 }

// Writer writes a service's checkpoints, one at a time.
type Writer struct {
	Config
	transactor *kafka.Transactor
	sender     *sender // nil in transactional mode
	flushes    chan chan<- struct{}
	// writing is held from the look at who still owns what until Kafka's answer.
	writing sync.Mutex

	committed, aborted, unknown atomic.Uint64
}

// New returns a writer that must be closed. If it is likely to need transactions,
// it first shows that it can have them, and ends any that this instance left open.
func New(ctx context.Context, config Config) (*Writer, error) {
	w := &Writer{
		Config:     config,
		transactor: kafka.NewTransactor(config.Settings, config.TransactionalID, config.MaxBytes),
		flushes:    make(chan chan<- struct{}),
	}
	var err error
	transactional := config.Mode == schema.Transactional
	if transactional || slices.ContainsFunc(config.Handlers, func(h *invoke.Handler) bool { return h.Policy.MaxParked > 0 }) {
		_, err = kafka.Retry(ctx, func() (struct{}, error) { return struct{}{}, w.transactor.Connect(ctx) })
	}
	if !transactional && err == nil {
		w.sender, err = newSender(config)
	}
	if err != nil {
		w.transactor.Close()
		return nil, err
	}
	return w, nil
}

// Close follows Run.
func (w *Writer) Close() {
	w.transactor.Close()
	if w.sender != nil {
		w.sender.producer.Close()
	}
}

// Counts may be called at any time.
func (w *Writer) Counts() Counts {
	return Counts{w.committed.Load(), w.aborted.Load(), w.unknown.Load()}
}

// Run writes until ctx ends, or something cannot ever be written.
func (w *Writer) Run(ctx context.Context) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() error { return w.loop(groupCtx) })
	if w.sender != nil {
		group.Go(func() error { return w.sender.loop(groupCtx) })
	}
	if err := group.Wait(); ctx.Err() == nil {
		return err
	}
	return nil
}

// Flush returns nil once all that had retired is written, or its partition dropped.
func (w *Writer) Flush(ctx context.Context) error {
	done := make(chan struct{})
	select {
	case w.flushes <- done:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Quiesce returns once nothing is being committed for partitions that were dropped before.
func (w *Writer) Quiesce() {
	w.writing.Lock()
	defer w.writing.Unlock()
}

func (w *Writer) loop(ctx context.Context) error {
	gap := commitGap
	if w.Mode == schema.Transactional || w.Mode == schema.AtMostOnce { // their records wait for it
		gap = transactionGap
	}
	for {
		waiters, err := w.awaitTurn(ctx, gap)
		if err != nil {
			return err
		}
		if err := w.checkpoint(ctx); err != nil {
			return err
		}
		for _, done := range waiters {
			close(done)
		}
	}
}

// awaitTurn waits for the gap and for work. A flush shortens the gap, and is work.
func (w *Writer) awaitTurn(ctx context.Context, gap time.Duration) (waiters []chan<- struct{}, err error) {
	var work <-chan struct{}
	rested := time.After(gap)
	for {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case done := <-w.flushes:
			if waiters = append(waiters, done); len(waiters) == 1 {
				rested, work = time.After(transactionGap), nil
			}
		case <-rested:
			if len(waiters) > 0 {
				return waiters, nil
			}
			work = w.Pool.CheckpointReady()
		case <-work:
			return waiters, nil
		}
	}
}

func (w *Writer) checkpoint(ctx context.Context) error {
	if w.Mode == schema.Transactional {
		parts := w.Pool.Checkpoint()
		err := w.persist(ctx, parts, true)
		for _, part := range parts {
			record.Recycle(part.Outputs)
		}
		return err
	}

	parts, err := w.sender.sendAndSettle(ctx, w.Pool.Checkpoint)
	if err != nil {
		return err
	}
	// A parked record must not be passed without its entry, nor its entry written by a former owner.
	if slices.ContainsFunc(parts, func(part pool.Part) bool { return part.HasRetryState() }) {
		return w.persist(ctx, parts, true)
	}
	if marked := w.marksAsOutputs(parts); len(marked) > 0 {
		for _, part := range marked {
			twin := kafka.Partition{Topic: w.Helpers[part.Owner.Source.Topic].Dedup, Number: part.Owner.Source.Number}
			if err := w.sender.producer.AwaitPartition(ctx, twin); err != nil {
				return err
			}
		}
		if _, err := w.sender.sendAndSettle(ctx, func() []pool.Part { return marked }); err != nil {
			return err
		}
	}
	return w.persist(ctx, parts, false)
}

func (w *Writer) transact(ctx context.Context, parts []pool.Part) error {
	var batches []record.Batch
	for _, part := range parts {
		batches = append(batches, part.Outputs, w.appendRetryState(w.appendMarks(nil, part), part))
	}
	batches = slices.DeleteFunc(batches, func(batch record.Batch) bool { return len(batch) == 0 })
	return w.transactor.Write(ctx, batches, w.Member, offsetsOf(parts))
}

// persist writes the same parts again and again, for as long as their
// ownerships last. Handlers do not run again unless the outcome is unknown.
func (w *Writer) persist(ctx context.Context, parts []pool.Part, transactional bool) error {
	for failures, refusals := 0, 0; ; failures++ {
		err := w.attempt(ctx, parts, transactional)
		switch {
		case err == nil:
			return nil
		case errors.Is(err, kafka.ErrOutcomeUnknown):
			w.unknown.Add(1)
			w.Log.Warn("a checkpoint's outcome is unknown; its partitions start again from what Kafka holds", "error", err)
			return nil
		case kafka.IsPermanent(err):
			w.aborted.Add(1)
			return notWritten(err, parts...)
		case kafka.IsMembership(err):
			w.Log.Debug("a checkpoint met a rebalance, and will be written again", "error", err)
			if refusals++; refusals >= shutOutAfter {
				w.ShutOut()
			}
		case ctx.Err() == nil:
			w.Log.Warn("a checkpoint failed, and will be written again", "error", err)
		}
		w.aborted.Add(1)
		if !kafka.Pause(ctx, failures) {
			return ctx.Err()
		}
	}
}

func (w *Writer) attempt(ctx context.Context, parts []pool.Part, transactional bool) error {
	// This can take as long as an outage, and a hand-over must not wait for it.
	if transactional && len(parts) > 0 {
		if err := w.transactor.Connect(ctx); err != nil {
			return err
		}
	}
	w.writing.Lock()
	defer w.writing.Unlock()
	parts = slices.DeleteFunc(slices.Clone(parts), func(part pool.Part) bool { return part.Owner.Dropped() })
	if len(parts) == 0 {
		return nil
	}
	var err error
	if transactional {
		err = w.transact(ctx, parts)
	} else {
		err = w.Member.Commit(offsetsOf(parts))
	}
	if err == nil {
		w.committed.Add(1)
		w.Pool.Committed(parts)
	} else if errors.Is(err, kafka.ErrOutcomeUnknown) {
		for _, part := range parts {
			part.Owner.Drop()
		}
	}
	return err
}

// notWritten says where each partition will start again.
func notWritten(cause error, parts ...pool.Part) error {
	const mostNamed = 8
	var places []string
	for _, part := range parts[:min(len(parts), mostNamed)] {
		places = append(places, fmt.Sprintf("%s offset %d", kafka.Partition(part.Owner.Source), part.Owner.Committed.Load()))
	}
	return fmt.Errorf("nothing is committed from %v on, since Kafka refuses what followed from it: %w", places, cause)
}
