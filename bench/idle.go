package main

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/bench/results"
)

// transactionLog has an entry for each step of a transaction, with its id in the key.
const transactionLog = "__transaction_state"

// idle watches a program that has handled a few orders and then gets none, for all but the first quarter of the span.
func (h harness) idle(ctx context.Context, t trial) (s results.Sample, err error) {
	before, err := h.cluster.ends(ctx, transactionLog)
	if err != nil && !errors.Is(err, kerr.UnknownTopicOrPartition) {
		return s, err
	}
	var from, to int64
	err = h.live(ctx, t, func(tr *traffic) error {
		time.Sleep(t.span / 4)
		from = tr.used.read()
		time.Sleep(t.span * 3 / 4)
		to = tr.used.read()
		s = results.Sample{CPUPercent: 100 * tr.used.cpuSeconds(from, to) / millis(to-from).Seconds(), PeakMB: tr.used.peakMB}
		return nil
	})
	if err != nil {
		return s, err
	}

	var entries int
	err = h.cluster.scan(ctx, []string{transactionLog}, before, func(record *kgo.Record) error {
		if bytes.Contains(record.Key, []byte(t.job.Group)) {
			entries++
			if at := record.Timestamp.UnixMilli(); at >= from && at <= to {
				s.TransactionSteps++
			}
		}
		return nil
	})
	switch {
	case errors.Is(err, kerr.UnknownTopicOrPartition) && !t.job.Transactional:
		return s, nil // the cluster has never had a transaction
	case err == nil && t.job.Transactional && entries == 0:
		return s, errors.New("the broker's log lacks even the first orders' transactions, so it proves nothing")
	}
	return s, err
}
