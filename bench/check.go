package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/internal/state"
)

func (h harness) readBack(ctx context.Context, topic string, a *audit) error {
	if err := h.cluster.scan(ctx, []string{topic}, nil, a.add); err != nil {
		return fmt.Errorf("check the output: %w", err)
	}
	return nil
}

// checkAll reads a topic back into a, which must then have every payment.
func (h harness) checkAll(ctx context.Context, topic string, a *audit) error {
	if err := h.readBack(ctx, topic, a); err != nil {
		return err
	}
	return a.complete()
}

// checkStopped audits all that a trial's program wrote and committed before it stopped.
func (h harness) checkStopped(ctx context.Context, t trial, in *input) (*audit, error) {
	p := progress{ranges: t.entrant.program.commitsRanges}
	err := persist(ctx, func() (err error) {
		p.committed, err = h.cluster.committed(kadm.RequireStable(ctx), t.job.Group)
		return err
	})
	if err == nil && t.entrant.program.parks {
		p.parked, err = h.parked(ctx, t.job)
	}
	a := newAudit(t.job.Variant, in.answers)
	if err = errors.Join(err, h.readBack(ctx, t.job.Output, a)); err != nil {
		return nil, err
	}
	return a, a.agrees(in, p)
}

// parked returns the orders that kpipe's retry topics hold.
func (h harness) parked(ctx context.Context, job workload.Job) (map[int64]bool, error) {
	var topics []string
	for _, source := range job.Event.Topics(job.Input) {
		topics = append(topics, job.Group+"."+source+".retry")
	}
	type entry struct {
		partition
		key string
	}
	entries := map[entry]int64{}
	err := h.cluster.scan(ctx, topics, nil, func(record *kgo.Record) error {
		e := entry{partition{record.Topic, record.Partition}, string(record.Key)}
		if record.Attrs.IsControl() || record.Value == nil || e.key == state.RedriveKey {
			delete(entries, e)
			return nil
		}
		parked, err := state.ParseParked(record.Key, record.Value)
		if err == nil {
			entries[e] = sequenceOf(parked.Record.Value())
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the parked records: %w", err)
	}
	orders := map[int64]bool{}
	for _, sequence := range entries {
		orders[sequence] = true
	}
	return orders, nil
}
