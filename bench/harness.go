package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"path/filepath"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/bench/workload"
)

const runTimeout = 5 * time.Minute

// sample is what one run measured.
type sample struct {
	perSecond float64
	cpuMicros float64 // for each record
	peakMB    float64
}

type harness struct {
	cluster *cluster
	// binaries holds the built programs.
	binaries string
	// profiles is where CPU profiles go, or empty.
	profiles string
}

// runRow returns each program's samples. The programs take turns, and another
// goes first each time, so that a drift in the machine's speed favours none.
func (h harness) runRow(ctx context.Context, r row, runs int) (map[string][]sample, error) {
	input, err := h.cluster.input(ctx, r)
	if err != nil {
		return nil, err
	}
	samples := map[string][]sample{}
	for run := range runs {
		for turn := range r.programs {
			program := r.programs[(run+turn)%len(r.programs)]
			name := fmt.Sprintf("%s.%s.%d", strings.ReplaceAll(r.name, "/", "-"), program, run+1)
			prefix := h.cluster.prefix + name + "."
			job := workload.Job{
				Variant: r.Variant, Brokers: h.cluster.brokers,
				Group: prefix + "billing", Input: input, Output: prefix + "payments",
			}
			if h.profiles != "" {
				job.CPUProfile = filepath.Join(h.profiles, name+".pprof")
			}
			s, err := h.measure(ctx, r, program, job)
			if err = errors.Join(err, h.cluster.deleteTopics(ctx, prefix)); err != nil {
				return nil, fmt.Errorf("%s: %w", name, err)
			}
			log.Printf("%-40s %8.0f records/s %7.2f µs %5.0f MB", name, s.perSecond, s.cpuMicros, s.peakMB)
			samples[program] = append(samples[program], s)
		}
	}
	return samples, nil
}

func (h harness) measure(ctx context.Context, r row, program string, job workload.Job) (sample, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, runTimeout, fmt.Errorf("it did not finish in %v", runTimeout))
	defer cancel()
	if err := h.cluster.createTopic(ctx, job.Output); err != nil {
		return sample{}, err
	}
	argument, err := json.Marshal(job)
	if err != nil {
		return sample{}, err
	}
	child, err := start(filepath.Join(h.binaries, program), string(argument))
	if err != nil {
		return sample{}, err
	}
	defer child.kill()

	var committed int64
	var offsetsErr error // expected until the group exists
	err = child.await(ctx, func() bool {
		committed, offsetsErr = h.cluster.committed(ctx, job.Group)
		return committed >= cmp.Or(r.stopAfter, r.backlog)
	})
	if err != nil {
		return sample{}, errors.Join(err, offsetsErr)
	}
	peak, err := child.peakMemory()
	if err != nil {
		return sample{}, err
	}
	cpu, err := child.stop(ctx)
	if err != nil {
		return sample{}, err
	}

	a := newAudit(r)
	if err := h.cluster.scan(ctx, job.Output, a.add); err != nil {
		return sample{}, fmt.Errorf("check the output: %w", err)
	}
	perSecond, err := a.finish(committed)
	return sample{
		perSecond: perSecond,
		cpuMicros: float64(cpu.Microseconds()) / float64(len(a.appended)),
		peakMB:    float64(peak) / 1e6,
	}, err
}
