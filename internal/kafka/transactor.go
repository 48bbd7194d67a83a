package kafka

// #include "shim.h"
import "C"

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/kpipe-go/kpipe/internal/record"
)

const (
	// callSlice is how long a librdkafka call blocks before its context is looked at.
	callSlice = 250 * time.Millisecond
	// offsetsResendDelay is librdkafka's fixed wait before it resends TxnOffsetCommit.
	offsetsResendDelay = 500 * time.Millisecond
	successorPatience  = time.Second
	// connectPatience is how long one producer may try to get its epoch.
	connectPatience = 15 * time.Second
	// So many fencings within twinWindow end the Transactor.
	twinFencings = 5
	twinWindow   = time.Minute
)

// Transactor writes one transaction at a time under one transactional id. It
// is for one goroutine.
//
// librdkafka does not change epoch between transactions, so a request that was
// resent on a new connection has a first copy that may still arrive, and end or
// alter the next transaction. After any call that failed, or lost a connection
// and took long enough for a resend, the producer is therefore replaced: its
// successor's epoch fences the stray.
type Transactor struct {
	settings    *Settings
	id          string
	properties  properties
	timeout     time.Duration
	resendDelay time.Duration
	producer    *Producer // nil between producers
	ready       bool      // the producer has its epoch
	madeAt      time.Time // of the producer
	fencedAt    []time.Time
}

// NewTransactor connects to nothing yet. maxBytes is the smallest
// max.message.bytes among its topics.
func NewTransactor(s *Settings, id string, maxBytes int) *Transactor {
	p := s.producer(maxBytes)
	p["transactional.id"] = id
	// Once librdkafka 2.16 has bootstrapped again, it waits for a coordinator that it has
	// dropped. A producer that fails is replaced, and its successor bootstraps.
	p["metadata.recovery.strategy"] = "none"
	return &Transactor{
		settings:    s,
		id:          id,
		properties:  p,
		timeout:     p.millis("transaction.timeout.ms"),
		resendDelay: min(p.millis("retry.backoff.ms"), p.millis("retry.backoff.max.ms"), offsetsResendDelay),
	}
}

// Connect fences earlier producers with this id and ends their transaction.
func (t *Transactor) Connect(ctx context.Context) error {
	if t.ready {
		return nil
	}
	if t.producer == nil {
		producer, err := newProducer(t.settings, t.properties)
		if err != nil {
			return err
		}
		t.producer, t.madeAt = producer, time.Now()
	}
	// One that gets nowhere may know only of brokers that are gone.
	ctx, cancel := context.WithDeadline(ctx, t.madeAt.Add(connectPatience))
	defer cancel()
	err := resume(ctx, func(millis C.int) *C.rd_kafka_error_t { return C.rd_kafka_init_transactions(t.producer.handle, millis) })
	if err != nil {
		if !hasCode(err, confluent.ErrTimedOut) || time.Since(t.madeAt) >= connectPatience {
			t.Close()
		}
		return fmt.Errorf("start transactions as %s: %w", t.id, err)
	}
	t.ready = true
	return nil
}

// Write commits the batches in one transaction, with the member's offsets if
// there are any. An error means that nothing was committed, unless it wraps
// [ErrOutcomeUnknown].
func (t *Transactor) Write(ctx context.Context, batches []record.Batch, member *Member, offsets []Offset) error {
	if err := t.Connect(ctx); err != nil {
		return err
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()

	clean, err := t.transact(ctx, batches, member, offsets)
	// A transaction that outlives its timeout is fenced too, without any twin.
	if time.Since(began) < t.timeout && (isFenced(err) || err != nil && t.producer != nil && isFenced(t.producer.Fatal())) && t.fencedOften() {
		err = fmt.Errorf("transactional id %s: %w (%w)", t.id, errTwin, err)
	}
	if !clean {
		t.Close()
	}
	if !clean && err != nil && !errors.Is(err, errTwin) {
		// The successor ends what is open, which would hold up readers. If it cannot yet, the next Write goes on trying.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), successorPatience)
		defer cancel()
		_ = t.Connect(ctx)
	}
	return err
}

// transact reports whether the producer is fit for another transaction.
func (t *Transactor) transact(ctx context.Context, batches []record.Batch, member *Member, offsets []Offset) (clean bool, err error) {
	handle := t.producer.handle
	if err := takeError(C.rd_kafka_begin_transaction(handle)); err != nil {
		return false, fmt.Errorf("begin a transaction: %w", err)
	}
	if err := t.deliver(ctx, batches); err != nil {
		return false, err
	}

	clean = true
	if len(offsets) > 0 {
		noStray := t.watch()
		err := t.sendOffsets(ctx, member, offsets)
		if err != nil {
			err = fmt.Errorf("add offsets to the transaction: %w", err)
			if !IsMembership(err) {
				return false, err
			}
		}
		if clean = noStray(); err != nil {
			aborted, _ := t.end(ctx, func(millis C.int) *C.rd_kafka_error_t { return C.rd_kafka_abort_transaction(handle, millis) })
			return clean && aborted, err
		}
	}

	committed, err := t.end(ctx, func(millis C.int) *C.rd_kafka_error_t { return C.rd_kafka_commit_transaction(handle, millis) })
	if err != nil {
		return false, fmt.Errorf("%w: %w", ErrOutcomeUnknown, err)
	}
	return clean && committed, nil
}

// deliver returns nil once every record is acknowledged.
func (t *Transactor) deliver(ctx context.Context, batches []record.Batch) error {
	var failure error
	for _, delivery := range t.producer.SendAll(batches) {
		// One refusal fails the other records too, so look for the cause.
		if err := delivery.Wait(ctx); err != nil && (failure == nil || IsPermanent(err)) {
			failure = err
		}
	}
	return failure
}

// sendOffsets leaves the Transactor without a producer if ctx ends first.
//
// librdkafka ignores the timeout while it looks for the group's coordinator, and
// looks again only when some connection opens or closes, which may be never.
// Nothing can end the call, so the producer stays with it, and is never committed.
func (t *Transactor) sendOffsets(ctx context.Context, member *Member, offsets []Offset) error {
	generation, err := member.generation()
	if err != nil {
		return err
	}
	deadline, _ := ctx.Deadline()
	producer, list := t.producer, nativeOffsets(offsets)
	result, left := make(chan error), make(chan struct{})
	go func() {
		millis := C.int(max(time.Until(deadline), callSlice).Milliseconds())
		err := takeError(C.rd_kafka_send_offsets_to_transaction(producer.handle, list, generation, millis))
		C.rd_kafka_topic_partition_list_destroy(list)
		C.rd_kafka_consumer_group_metadata_destroy(generation)
		select {
		case result <- err:
		case <-left:
			producer.Close()
		}
	}()
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		close(left)
		t.producer, t.ready = nil, false
		return context.Cause(ctx)
	}
}

// end commits or aborts, and reports whether that worked and left no stray.
func (t *Transactor) end(ctx context.Context, call func(millis C.int) *C.rd_kafka_error_t) (clean bool, err error) {
	noStray := t.watch()
	err = resume(ctx, call)
	return err == nil && noStray(), err
}

// watch returns a function that reports whether no request since can have been
// resent while its first copy was still on its way.
func (t *Transactor) watch() func() bool {
	start, disconnects := time.Now(), t.producer.disconnects()
	return func() bool {
		// librdkafka's jitter shortens a delay by a fifth at most.
		return t.producer.disconnects() == disconnects || time.Since(start) < t.resendDelay*8/10
	}
}

// resume repeats a call that goes on in the background when it times out.
func resume(ctx context.Context, call func(millis C.int) *C.rd_kafka_error_t) error {
	for {
		err := takeError(call(C.int(callSlice.Milliseconds())))
		if !hasCode(err, confluent.ErrTimedOut) || ctx.Err() != nil {
			return err
		}
	}
}

func (t *Transactor) fencedOften() bool {
	t.fencedAt = slices.DeleteFunc(append(t.fencedAt, time.Now()), func(at time.Time) bool { return time.Since(at) > twinWindow })
	return len(t.fencedAt) >= twinFencings
}

// Close drops the producer. A later Write makes another.
func (t *Transactor) Close() {
	if t.producer != nil {
		t.producer.Close()
	}
	t.producer, t.ready = nil, false
}
