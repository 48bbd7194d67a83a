package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
)

var paymentType = []byte(workload.PaymentType)

// read turns one partition's orders into chunks, until ctx ends.
func (p *pipeline) read(ctx context.Context, partition kafka.Partition) error {
	offset, err := p.fetcher.Committed(partition)
	if err != nil {
		return err
	}
	cursor, err := p.fetcher.Open(partition, max(offset.Next, 0))
	if err != nil {
		return err
	}
	defer cursor.Close()

	h := handler{job: p.job}
	for {
		orders, err := cursor.Read(ctx, math.MaxInt, math.MaxInt)
		if err != nil {
			return err
		}
		payments := record.NewBatch()
		for in := range orders.All() {
			if payments, err = h.handle(in, payments); err != nil {
				return fmt.Errorf("%v, offset %d: %w", partition, in.Offset(), err)
			}
			offset.LeaderEpoch = in.LeaderEpoch()
		}
		offset.Next = cursor.Position()
		select {
		case p.chunks <- p.writer.add(payments, offset):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// handler keeps the memory that one record can leave to the next.
type handler struct {
	job   workload.Job
	order benchv1.Order
	value []byte
}

// handle appends an order's payment to payments.
func (h *handler) handle(in record.Record, payments record.Batch) (record.Batch, error) {
	if h.job.Event != workload.Untyped {
		if name, _ := in.Header(workload.TypeHeader); string(name) != workload.OrderType {
			return nil, errors.New("not an order")
		}
	}
	h.order = benchv1.Order{Items: h.order.Items[:0]}
	if err := h.order.UnmarshalVT(in.Value()); err != nil {
		return nil, err
	}
	payment := workload.Charge(&h.order)
	size := payment.SizeVT()
	h.value = slices.Grow(h.value[:0], size)[:size]
	if _, err := payment.MarshalToSizedBufferVT(h.value); err != nil {
		return nil, err
	}

	out := record.Begin(payments, in.Key(), h.value)
	if h.job.Event != workload.Untyped {
		out.Header(workload.TypeHeader, paymentType)
	}
	payments, _ = out.End(h.job.Output)
	return payments, nil
}
