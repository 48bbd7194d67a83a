package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/bench/results"
)

const (
	// primerOrders are enough to reach every partition.
	primerOrders     = 100
	latencyPerSecond = 1000
	// warmUpPerSecond is higher, so that the JVM compiles the path of a record in time.
	warmUpPerSecond = 5000
)

// traffic is orders that are sent while a program runs, and a read_committed
// reader of their payments. One clock times both.
type traffic struct {
	in    *input
	child *process
	used  meter
	sent  []time.Time

	mu   sync.Mutex
	seen map[int64]time.Time
}

// live runs use on a program that has answered its first orders, and then audits the output.
func (h harness) live(ctx context.Context, t trial, use func(*traffic) error) error {
	in, err := h.cluster.newInput(ctx, t.job.Input, t.job.Variant)
	if err != nil {
		return err
	}
	defer in.close()
	reader, err := h.cluster.newClient(kgo.ConsumeTopics(t.job.Output), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	if err != nil {
		return err
	}
	tr := &traffic{in: in, sent: make([]time.Time, primerOrders), seen: map[int64]time.Time{}}
	var reading sync.WaitGroup
	reading.Go(func() { tr.read(ctx, reader) })
	defer reading.Wait()
	defer reader.Close()

	if err := in.load(ctx, 0, primerOrders); err != nil {
		return err
	}
	err = h.serve(ctx, t.entrant.program, t.job, func(child *process) error {
		tr.child, tr.used.pid = child, child.Cmd.Process.Pid
		if err := tr.awaitPayments(ctx); err != nil {
			return err
		}
		tr.used.findCompilers()
		if err := use(tr); err != nil {
			return err
		}
		return tr.used.err
	})
	if err == nil {
		_, err = h.checkStopped(ctx, t, in)
	}
	return err
}

func (tr *traffic) read(ctx context.Context, reader *kgo.Client) {
	for {
		fetches := reader.PollFetches(ctx)
		if fetches.IsClientClosed() || ctx.Err() != nil {
			return
		}
		now := time.Now()
		tr.mu.Lock()
		fetches.EachRecord(func(record *kgo.Record) { tr.seen[sequenceOf(record.Value)] = now })
		tr.mu.Unlock()
	}
}

// send keeps a steady rate for a time, whatever becomes of the orders.
func (tr *traffic) send(ctx context.Context, perSecond int, length time.Duration) error {
	began, gap := time.Now(), time.Second/time.Duration(perSecond)
	for due := time.Duration(0); due < length; due += gap {
		time.Sleep(time.Until(began.Add(due)))
		tr.sent = append(tr.sent, time.Now())
		if err := tr.in.send(ctx, tr.in.orders); err != nil {
			return err
		}
	}
	return nil
}

func (tr *traffic) awaitPayments(ctx context.Context) error {
	var seen int
	err := tr.child.Await(ctx, func() bool {
		tr.mu.Lock()
		defer tr.mu.Unlock()
		seen = len(tr.seen)
		return seen >= len(tr.sent)
	})
	if err != nil {
		return fmt.Errorf("%d of %d payments are visible: %w", seen, len(tr.sent), err)
	}
	return nil
}

// latency times each order from its sending until its payment is read. The first
// half of the span warms the program up, which may then catch up before the second is timed.
func (h harness) latency(ctx context.Context, t trial) (s results.Sample, err error) {
	err = h.live(ctx, t, func(tr *traffic) error {
		if err := errors.Join(tr.send(ctx, warmUpPerSecond, t.span/2), tr.awaitPayments(ctx)); err != nil {
			return err
		}
		// Untimed orders come before and after, since a start or an end of traffic is a case of its own.
		margin := t.span / 20
		var marks [3]int
		var times [3]int64
		for i, length := range []time.Duration{margin, t.span / 2, margin} {
			if err := tr.send(ctx, latencyPerSecond, length); err != nil {
				return err
			}
			marks[i], times[i] = len(tr.sent), tr.used.read()
		}
		if err := tr.awaitPayments(ctx); err != nil {
			return err
		}
		tr.mu.Lock()
		defer tr.mu.Unlock()
		var ms []float64
		for order := marks[0]; order < marks[1]; order++ {
			ms = append(ms, tr.seen[int64(order)].Sub(tr.sent[order]).Seconds()*1000)
		}
		slices.Sort(ms)
		s = results.Sample{
			P50Millis: ms[len(ms)/2], P99Millis: ms[len(ms)*99/100], JITPercent: 100 * tr.used.jitShare(times[0], times[1]),
			CPUMicros: 1e6 * tr.used.cpuSeconds(times[0], times[1]) / float64(len(ms)), PeakMB: tr.used.peakMB,
		}
		return nil
	})
	return s, err
}
