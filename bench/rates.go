package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"time"

	"github.com/kpipe-go/kpipe/bench/workload"
)

// sample is what one run measured.
type sample struct {
	perSecond float64
	tail      time.Duration // of the last hundredth of the output
	cpuMicros float64       // for each record
	peakMB    float64
}

// rates returns each entrant's samples. The entrants take turns, and another
// goes first each time, so that a drift in the machine's speed favours none.
func (h harness) rates(ctx context.Context, r row, runs int) (map[entrant][]sample, error) {
	input, err := h.cluster.input(ctx, r)
	if err != nil {
		return nil, err
	}
	if r.once {
		runs = 1
	}
	samples := map[entrant][]sample{}
	for run := range runs {
		for turn := range r.entrants {
			e := r.entrants[(run+turn)%len(r.entrants)]
			name := fmt.Sprintf("%s.%s.%d", r.name, e.name, run+1)
			var s sample
			err := h.withJob(ctx, name, r.Variant, func(ctx context.Context, job workload.Job) (err error) {
				job.Input, job.Failures = input, e.failures
				s, err = h.measure(ctx, r, e.program, job)
				return err
			})
			if err != nil {
				return nil, fmt.Errorf("%s, run %d: %w", e.name, run+1, err)
			}
			log.Printf("%-40s %8.0f records/s %7.2f µs %5.0f MB", name, s.perSecond, s.cpuMicros, s.peakMB)
			samples[e] = append(samples[e], s)
		}
	}
	return samples, nil
}

func (h harness) measure(ctx context.Context, r row, program string, job workload.Job) (sample, error) {
	var committed, peak int64
	cpu, err := h.serve(ctx, program, job, func(child *process) (err error) {
		if committed, err = h.awaitCommitted(ctx, child, job, cmp.Or(r.stopAfter, r.backlog)); err != nil {
			return err
		}
		if r.Backoff {
			if err := awaitRetries(ctx, child, job, r.backlog); err != nil {
				return err
			}
		}
		peak, err = child.peakMemory()
		return err
	})
	if err != nil {
		return sample{}, err
	}

	a := newAudit(r.Variant, h.cluster.answers[:r.backlog])
	if err := h.check(ctx, job, a, committed); err != nil {
		return sample{}, err
	}
	s := sample{cpuMicros: float64(cpu.Microseconds()) / float64(a.payments), peakMB: float64(peak) / 1e6}
	s.perSecond, s.tail, err = a.pace()
	return s, err
}

// awaitRetries waits for the parked orders, which are behind the committed
// offset, and checks that as many calls failed as the job asks for.
func awaitRetries(ctx context.Context, child *process, job workload.Job, orders int64) error {
	c, err := child.awaitCounts(ctx, func(c counts) bool { return c.parked == 0 && c.handled+c.deadLetters >= orders })
	var want int64
	if job.Failures == workload.Hiccups {
		want = orders / workload.HiccupEvery
	}
	if err == nil && c.retries != want {
		return child.failure(fmt.Errorf("%d attempts failed, want %d", c.retries, want))
	}
	return err
}
