package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/kpipe-go/kpipe/bench/workload"
)

// Live traffic flows for warmUp, for calm, through the redrive, and for coolDown.
const (
	livePerSecond = 5000
	liveTick      = 5 * time.Millisecond
	warmUp        = time.Second
	calm          = 5 * time.Second
	coolDown      = time.Second
)

// timeline places the redrive among the live orders, by their sequence numbers.
type timeline struct {
	warm, redriving, end int64
	// command is how long the kpipe command ran.
	command time.Duration
}

// redrive has a service dead-letter so many orders. The kpipe command sends them
// back to a mended one, which meanwhile handles live orders of the same customers.
//
// The redrive is timed from the command's start to the last letter's payment. A
// live order's latency is from its own append time to its payment's.
func (h harness) redrive(ctx context.Context, job workload.Job, letters int64, _ int) (string, error) {
	command, err := h.buildCommand(ctx, "kpipe")
	if err != nil {
		return "", err
	}
	in, err := h.cluster.newInput(ctx, job.Input, job.Variant)
	if err != nil {
		return "", err
	}
	defer in.close()
	if err := h.deadLetter(ctx, job, in, letters); err != nil {
		return "", fmt.Errorf("make the dead letters: %w", err)
	}
	var t timeline
	err = h.serve(ctx, kpipe.program, job, func(child *process) (err error) {
		if t, err = h.redriveLive(ctx, child, job, in, command, letters); err != nil {
			return err
		}
		_, err = child.awaitCounts(ctx, func(c counts) bool { return c.handled >= t.end && c.parked == 0 })
		return err
	})
	if err != nil {
		return "", err
	}

	a := newAudit(job.Variant, in.answers)
	a.redriven = letters
	if err := h.checkAll(ctx, job.Output, a); err != nil {
		return "", err
	}
	placed, err := h.placed(ctx, job, t.end)
	if err != nil {
		return "", err
	}
	// The last order before the command gives its start on the broker's clock.
	began, ended := placed[t.redriving-1], slices.Max(a.paid[:letters])
	if placed[t.end-1] < ended {
		return "", errors.New("the live traffic ended before the redrive did")
	}
	var before, during []int64
	for sequence := t.warm; sequence < t.end; sequence++ {
		if latency := a.paid[sequence] - placed[sequence]; sequence < t.redriving {
			before = append(before, latency)
		} else if placed[sequence] <= ended {
			during = append(during, latency)
		}
	}
	return fmt.Sprintf(`redrive: %d dead letters beside %d live records a second (runs: 1)
  last letter handled after  %.2f s (the first after %.2f s; the command ran for %.2f s)
  live latency before        %s
  live latency during        %s`, letters, livePerSecond,
		millis(ended-began).Seconds(), millis(slices.Min(a.paid[:letters])-began).Seconds(), t.command.Seconds(),
		describeLatencies(before), describeLatencies(during)), nil
}

func describeLatencies(ms []int64) string {
	if len(ms) == 0 {
		return "no records"
	}
	slices.Sort(ms)
	return fmt.Sprintf("median %d ms, p99 %d ms, worst %d ms (%d records)", ms[len(ms)/2], ms[len(ms)*99/100], ms[len(ms)-1], len(ms))
}

// deadLetter loads so many orders, and has a service refuse them all.
func (h harness) deadLetter(ctx context.Context, job workload.Job, in *input, orders int64) error {
	log.Printf("making %d dead letters", orders)
	if err := in.load(ctx, 0, orders); err != nil {
		return err
	}
	job.Failures = workload.Refusals
	return h.serve(ctx, kpipe.program, job, func(child *process) error {
		if err := h.awaitCommitted(ctx, child, job, orders); err != nil {
			return err
		}
		_, err := child.awaitCounts(ctx, func(c counts) bool { return c.deadLetters == orders && c.parked == 0 })
		return err
	})
}

// redriveLive runs the command in the midst of live traffic.
func (h harness) redriveLive(ctx context.Context, child *process, job workload.Job, in *input, command string, letters int64) (t timeline, err error) {
	if _, err := child.logged(ctx, "partitions assigned"); err != nil {
		return t, err
	}
	var next atomic.Int64 // every order below it is in Kafka
	next.Store(letters)
	over := make(chan struct{})
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return flow(ctx, in, &next, over) })
	group.Go(func() error {
		defer close(over)
		time.Sleep(warmUp)
		t.warm = next.Load()
		time.Sleep(calm)

		cmd := exec.CommandContext(ctx, command, "dlt", "redrive", job.Input, "--group", job.Group, "--yes")
		cmd.Env = append(os.Environ(), "KPIPE_BROKERS="+strings.Join(job.Brokers, ","), "KPIPE_PREFIX=")
		t.redriving = next.Load()
		began := time.Now()
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("%v: %w\n%s", cmd, err, out)
		}
		t.command = time.Since(began)

		// Live orders keep coming, so each look compares with those sent by the one before.
		sent := next.Load()
		_, err := child.awaitCounts(ctx, func(c counts) bool {
			caughtUp := c.handled >= sent
			sent = next.Load()
			return caughtUp
		})
		time.Sleep(coolDown)
		return err
	})
	err = group.Wait()
	t.end = next.Load()
	return t, err
}

// flow sends orders from next on at a steady rate, and makes up for any delay, until over is closed.
func flow(ctx context.Context, in *input, next *atomic.Int64, over <-chan struct{}) error {
	first, began := next.Load(), time.Now()
	for tick := time.Tick(liveTick); ; {
		select {
		case <-over:
			return nil
		case <-tick:
		}
		due := first + int64(time.Since(began).Seconds()*livePerSecond)
		if err := in.load(ctx, next.Load(), due); err != nil {
			return err
		}
		next.Store(due)
	}
}

// placed returns each order's append time, in Unix ms.
func (h harness) placed(ctx context.Context, job workload.Job, orders int64) ([]int64, error) {
	times := make([]int64, orders)
	return times, h.cluster.scan(ctx, []string{job.Input}, nil, func(record *kgo.Record) error {
		times[sequenceOf(record.Value)] = record.Timestamp.UnixMilli()
		return nil
	})
}
