package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/bench/workload"
)

const runTimeout = 5 * time.Minute

type harness struct {
	cluster *cluster
	// binaries holds the built programs.
	binaries string
	// profiles is where CPU profiles go, or empty.
	profiles string
}

// run measures a row, and adds it to the report.
func (h harness) run(ctx context.Context, r row, runs int, into *report) error {
	var tell func(context.Context, workload.Job) (string, error)
	switch r.name {
	case restoreRow:
		tell = func(ctx context.Context, job workload.Job) (string, error) {
			return h.restore(ctx, job, r.backlog, runs)
		}
	case redriveRow:
		tell = func(ctx context.Context, job workload.Job) (string, error) { return h.redrive(ctx, job, r.backlog) }
	default:
		samples, err := h.rates(ctx, r, runs)
		if err == nil {
			into.rates = append(into.rates, result{row: r, samples: samples})
		}
		return err
	}
	return h.withJob(ctx, r.name, r.Variant, func(ctx context.Context, job workload.Job) error {
		note, err := tell(ctx, job)
		if err == nil {
			into.notes = append(into.notes, note)
		}
		return err
	})
}

// withJob gives use a job with a fresh group and an empty output, and a name for
// an input of its own. It bounds the time, and deletes the job's topics afterwards.
func (h harness) withJob(ctx context.Context, name string, v workload.Variant, use func(context.Context, workload.Job) error) (err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, runTimeout, fmt.Errorf("it did not finish in %v", runTimeout))
	defer cancel()
	name = strings.ReplaceAll(name, "/", "-")
	prefix := h.cluster.prefix + name + "."
	defer func() { err = errors.Join(err, h.cluster.deleteTopics(ctx, prefix)) }()

	job := workload.Job{
		Variant: v, Brokers: h.cluster.brokers,
		Group: prefix + "billing", Input: prefix + "orders", Output: prefix + "payments",
	}
	if h.profiles != "" {
		job.CPUProfile = filepath.Join(h.profiles, name+".pprof")
	}
	if err := h.cluster.createTopic(ctx, job.Output, workload.Partitions); err != nil {
		return err
	}
	return use(ctx, job)
}

// serve runs a program for as long as watch does, and returns its CPU time.
func (h harness) serve(ctx context.Context, program string, job workload.Job, watch func(*process) error) (time.Duration, error) {
	argument, err := json.Marshal(job)
	if err != nil {
		return 0, err
	}
	child, err := start(filepath.Join(h.binaries, program), string(argument))
	if err != nil {
		return 0, err
	}
	defer child.kill()
	if err := watch(child); err != nil {
		return 0, err
	}
	return child.stop(ctx)
}

// awaitCommitted returns how many records the job's group has committed past, once that is enough.
func (h harness) awaitCommitted(ctx context.Context, child *process, job workload.Job, enough int64) (committed int64, err error) {
	var offsetsErr error // expected until the group exists
	err = child.await(ctx, func() bool {
		committed, offsetsErr = h.cluster.committed(ctx, job.Group)
		return committed >= enough
	})
	if err != nil {
		return 0, errors.Join(fmt.Errorf("%d of %d records are committed: %w", committed, enough, err), offsetsErr)
	}
	return committed, nil
}

// check reads the job's output back into a, which must then have so many payments.
func (h harness) check(ctx context.Context, job workload.Job, a *audit, payments int64) error {
	if err := h.cluster.scan(ctx, job.Output, a.add); err != nil {
		return fmt.Errorf("check the output: %w", err)
	}
	return a.complete(payments)
}
