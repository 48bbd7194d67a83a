package main

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
)

// maxBatchBytes is within a topic's default max.message.bytes.
const maxBatchBytes = 1_000_000

// chunk is the payments of one read, and the offset to commit after them.
type chunk struct {
	offset   kafka.Offset
	payments record.Batch    // for a transaction
	delivery *kafka.Delivery // otherwise
}

// writer is what differs between the two modes.
type writer interface {
	// add takes over payments. Every reader calls it.
	add(payments record.Batch, offset kafka.Offset) chunk
	// commit stores the offsets with the chunks' payments, or after them.
	commit(ctx context.Context, chunks []chunk, offsets []kafka.Offset) error
	close()
}

// commit commits whatever is ready, again and again, until ctx ends.
func (p *pipeline) commit(ctx context.Context, gap time.Duration) error {
	ticker := time.NewTicker(gap)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-ticker.C:
		}
		chunks := make([]chunk, len(p.chunks))
		if len(chunks) == 0 {
			continue
		}
		offsets := map[int32]kafka.Offset{}
		for i := range chunks {
			chunks[i] = <-p.chunks
			offsets[chunks[i].offset.Partition.Number] = chunks[i].offset
		}
		// A transaction that was left open would hold up the audit.
		if err := p.writer.commit(context.WithoutCancel(ctx), chunks, slices.Collect(maps.Values(offsets))); err != nil {
			return err
		}
	}
}

func newWriter(ctx context.Context, settings *kafka.Settings, job workload.Job, member *kafka.Member) (writer, error) {
	if job.Transactional {
		transactor := kafka.NewTransactor(settings, job.Group, maxBatchBytes)
		return transactionalWriter{transactor, member}, transactor.Connect(ctx)
	}
	producer, err := kafka.NewGaplessProducer(settings, maxBatchBytes)
	return plainWriter{producer, member}, err
}

type plainWriter struct {
	producer *kafka.Producer
	member   *kafka.Member
}

func (w plainWriter) add(payments record.Batch, offset kafka.Offset) chunk {
	defer record.Recycle(payments)
	return chunk{offset: offset, delivery: w.producer.Send(payments)}
}

func (w plainWriter) commit(ctx context.Context, chunks []chunk, offsets []kafka.Offset) error {
	for _, c := range chunks {
		if err := c.delivery.Wait(ctx); err != nil {
			return err
		}
	}
	return w.member.Commit(offsets)
}

func (w plainWriter) close() { w.producer.Close() }

type transactionalWriter struct {
	transactor *kafka.Transactor
	member     *kafka.Member
}

func (transactionalWriter) add(payments record.Batch, offset kafka.Offset) chunk {
	return chunk{offset: offset, payments: payments}
}

func (w transactionalWriter) commit(ctx context.Context, chunks []chunk, offsets []kafka.Offset) error {
	batches := make([]record.Batch, len(chunks))
	for i, c := range chunks {
		batches[i] = c.payments
	}
	err := w.transactor.Write(ctx, batches, w.member, offsets)
	for _, batch := range batches {
		record.Recycle(batch)
	}
	return err
}

func (w transactionalWriter) close() { w.transactor.Close() }
