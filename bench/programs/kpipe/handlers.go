package main

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

var errDeclined = errors.New("the bank declined")

type billing struct {
	wait     time.Duration
	failures workload.Failures
}

// callBank waits and fails as the job says.
func (b billing) callBank(ctx context.Context, sequence int64, customerID string) error {
	time.Sleep(b.wait)
	switch {
	case b.failures == workload.Hiccups && sequence%workload.HiccupEvery == 0:
		if record, _ := kpipe.RecordFromContext(ctx); record.Attempt == 1 {
			return errDeclined
		}
	case b.failures == workload.BlockedCustomers && workload.Blocked(customerID):
		return errDeclined
	case b.failures == workload.Refusals:
		return kpipe.Permanent(errDeclined)
	}
	return nil
}

func (b billing) Charge(ctx context.Context, order *benchv1.Order) (*benchv1.Payment, error) {
	if err := b.callBank(ctx, order.Sequence, order.CustomerId); err != nil {
		return nil, err
	}
	return workload.Charge(order), nil
}

type untypedBilling struct{ billing }

func (b untypedBilling) Charge(ctx context.Context, order *benchv1.UntypedOrder) (*benchv1.UntypedPayment, error) {
	if err := b.callBank(ctx, order.Sequence, order.CustomerId); err != nil {
		return nil, err
	}
	return workload.ChargeUntyped(order), nil
}

type uniqueBilling struct {
	billing
	log   *slog.Logger
	first sync.Once
}

func (b *uniqueBilling) Charge(ctx context.Context, order *benchv1.UniqueOrder) (*benchv1.Payment, error) {
	if err := b.callBank(ctx, order.Sequence, order.CustomerId); err != nil {
		return nil, err
	}
	b.first.Do(func() { b.log.Info(workload.FirstCharge, "sequence", order.Sequence) })
	return workload.ChargeUnique(order), nil
}

type dedupBilling struct{}

func (dedupBilling) Charge(_ context.Context, order *benchv1.UniqueOrder) (*benchv1.Payment, error) {
	return workload.ChargeUnique(order), nil
}

type keylessBilling struct{}

func (keylessBilling) Charge(_ context.Context, order *benchv1.KeylessOrder) (*benchv1.KeylessPayment, error) {
	return workload.ChargeKeyless(order), nil
}

// headerBilling passes an order's own headers on.
type headerBilling struct{}

func (headerBilling) Charge(ctx context.Context, order *benchv1.Order) (*benchv1.Payment, error) {
	record, _ := kpipe.RecordFromContext(ctx)
	for _, header := range record.Headers {
		if header.Key != workload.TypeHeader {
			kpipe.SetOutputHeader(ctx, header.Key, string(header.Value))
		}
	}
	return workload.Charge(order), nil
}

type bundleBilling struct{}

func (bundleBilling) Charge(_ context.Context, order *benchv1.Order) (*benchv1.Instalments, error) {
	return &benchv1.Instalments{Payments: workload.ChargeInInstalments(order)}, nil
}

type batchBilling struct{}

func (batchBilling) Charge(_ context.Context, orders []*benchv1.Order) ([]*benchv1.Payment, error) {
	payments := make([]*benchv1.Payment, len(orders))
	for i, order := range orders {
		payments[i] = workload.Charge(order)
	}
	return payments, nil
}
