package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// rate lets a program work at a backlog for the trial's span, and times the second half of its output.
func (h harness) rate(ctx context.Context, t trial) (results.Sample, error) {
	in, err := h.backlogs.get(ctx, t.job.Variant, t.backlog)
	if err != nil {
		return results.Sample{}, err
	}
	t.job.Input = in.name
	var used meter
	var stopped int64
	err = h.serve(ctx, t.entrant.program, t.job, func(child *process) (err error) {
		used.pid = child.Cmd.Process.Pid
		stopped, err = h.awaitSpan(ctx, t, child, &used, func(written int64) bool {
			if written < int64(len(in.answers)) {
				return false
			}
			committed, _ := h.cluster.committed(ctx, t.job.Group)
			return !t.job.Transactional || committed.sum() == in.orders // markers take offsets too
		})
		if err == nil && t.entrant.program == kpipe.program {
			err = checkRetries(ctx, child, t.job.Failures)
		}
		return err
	})
	if err != nil {
		return results.Sample{}, err
	}
	a, err := h.checkStopped(ctx, t, in)
	if err != nil {
		return results.Sample{}, err
	}
	ranDry := a.complete() == nil
	if ranDry {
		stopped = min(stopped, slices.Max(a.paid))
	}
	s, err := timeOutput(newPace(a.paid, stopped), 0.5, &used, in.paymentsEach(), in.bytes/in.orders)
	s.RanDry = ranDry
	return s, err
}

// checkRetries checks that kpipe has had about as many failures as the job asks for.
func checkRetries(ctx context.Context, child *process, failures workload.Failures) error {
	c, err := child.counts(ctx)
	if want := hiccups(failures, c.handled); err == nil && (c.retries < want/2 || want == 0 && c.retries > 0) {
		return child.Failure(fmt.Errorf("%d attempts failed, want about %d", c.retries, want))
	}
	return err
}

// awaitSpan returns the time, once the output has been growing for the trial's span
// or finished says that there will be no more.
func (h harness) awaitSpan(ctx context.Context, t trial, child *process, used *meter, finished func(written int64) bool) (now int64, err error) {
	const spurtsToTime = 3
	var began, written, spurts int64
	var endsErr error
	err = child.Await(ctx, func() bool {
		var ends offsets
		ends, endsErr = h.cluster.ends(ctx, t.job.Output)
		now = used.read()
		if endsErr == nil && ends.sum() > written {
			if written, spurts = ends.sum(), spurts+1; spurts == 1 {
				began = now
				used.findCompilers()
			}
		}
		return spurts >= spurtsToTime && millis(now-began) >= t.span || finished(written)
	})
	if err != nil {
		return 0, errors.Join(fmt.Errorf("%d records are written: %w", written, err), endsErr)
	}
	return now, used.err
}

// timeOutput times what follows a share of the output. Its figures count units of
// work, such as orders, of so many output records and bytes each.
func timeOutput(p pace, share float64, used *meter, records, bytes int64) (results.Sample, error) {
	timed, err := p.after(share)
	late, lateErr := p.after((1 + share) / 2)
	if err = errors.Join(err, lateErr); err != nil {
		return results.Sample{}, err
	}
	perSecond := timed.perSecond() / float64(records)
	return results.Sample{
		PerSecond: perSecond, MBPerSecond: perSecond * float64(bytes) / 1e6, Trend: late.perSecond() / timed.perSecond(),
		CPUMicros: 1e6 * used.cpuSeconds(timed.from, timed.to) * float64(records) / float64(timed.records),
		PeakMB:    used.peakMB, JITPercent: 100 * used.jitShare(timed.from, timed.to),
	}, nil
}

// whole has kpipe finish a backlog, and times it from the first tenth of the output to the last record or commit.
func (h harness) whole(ctx context.Context, t trial) (results.Sample, error) {
	in, err := h.backlogs.get(ctx, t.job.Variant, t.backlog)
	if err != nil {
		return results.Sample{}, err
	}
	t.job.Input = in.name
	var used meter
	err = h.serve(ctx, t.entrant.program, t.job, func(child *process) error {
		used.pid = child.Cmd.Process.Pid
		var retries int64
		err := child.Await(ctx, func() bool {
			used.read()
			committed, _ := h.cluster.committed(ctx, t.job.Group)
			if committed.sum() < in.orders {
				return false
			}
			c, err := child.counts(ctx) // parked orders are behind the committed offset
			retries = c.retries
			return err == nil && c.parked == 0 && c.handled+c.deadLetters >= in.orders
		})
		used.read()
		if want := hiccups(t.job.Failures, in.orders); err == nil && retries != want {
			return child.Failure(fmt.Errorf("%d attempts failed, want %d", retries, want))
		}
		return cmp.Or(err, used.err)
	})
	if err != nil {
		return results.Sample{}, err
	}
	a := newAudit(t.job.Variant, in.answers)
	if err := h.checkAll(ctx, t.job.Output, a); err != nil {
		return results.Sample{}, err
	}
	p := newPace(a.paid, a.end)
	s, err := timeOutput(p, 0.1, &used, 1, in.bytes/in.orders)
	tail, tailErr := p.after(0.99)
	s.TailSeconds = tail.length().Round(time.Millisecond).Seconds()
	return s, errors.Join(err, tailErr)
}

func hiccups(failures workload.Failures, orders int64) int64 {
	if failures != workload.Hiccups {
		return 0
	}
	return (orders + workload.HiccupEvery - 1) / workload.HiccupEvery
}
