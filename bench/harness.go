package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/internal/testbed"
)

const runTimeout = 3 * time.Minute

type harness struct {
	options
	cluster  *cluster
	backlogs *backlogs
	// scratch holds the built Go programs, and temporary files.
	scratch string
	java    jdk
}

// trial is one run of one entrant.
type trial struct {
	entrant entrant
	job     workload.Job
	backlog int64
	span    time.Duration
}

// run measures a row. An entrant that fails is reported, and the others go on.
func (h harness) run(ctx context.Context, r row) (results.Row, error) {
	result := results.Row{Name: r.name, Kind: r.kind, Scale: h.scale, Quick: h.quick, Limit: r.limit()}
	if r.tell != nil {
		err := h.withJob(ctx, r.name, r.Variant, func(ctx context.Context, job workload.Job) (err error) {
			result.Text, err = r.tell(h, ctx, job, r.backlog, h.runs)
			return err
		})
		return result, err
	}
	for _, e := range r.entrants {
		result.Entrants = append(result.Entrants, results.Entrant{
			Name: e.name, Class: e.class, About: e.about, Java: e.program.java, Brief: e.effort == brief,
			Machine: h.machine(e.program), Taken: time.Now().UTC().Truncate(time.Second),
		})
	}
	// Another entrant goes first in each round, so that a drift in the machine's speed favours none.
	var failures error
	for round := range h.runs {
		for turn := range r.entrants {
			i := (round + turn) % len(r.entrants)
			e, into := r.entrants[i], &result.Entrants[i]
			if round > 0 && e.effort != full || into.Failed || ctx.Err() != nil {
				continue
			}
			began, name := time.Now(), fmt.Sprintf("%s.%s.%d", r.name, e.name, round+1)
			s, err := h.try(ctx, name, r, e)
			if err != nil {
				log.Printf("%s FAILED: %v", name, err)
				into.Failed, into.Samples, failures = true, nil, errors.Join(failures, fmt.Errorf("%s failed", name))
				continue
			}
			log.Printf("%-44s %s (%.1f s)", name, s.Summary(r.kind), time.Since(began).Seconds())
			into.Samples = append(into.Samples, s)
		}
	}
	return result, failures
}

func (h harness) try(ctx context.Context, name string, r row, e entrant) (s results.Sample, err error) {
	err = h.withJob(ctx, name, r.variantFor(e), func(ctx context.Context, job workload.Job) (err error) {
		job.Tuned = e.class == results.Tuned
		s, err = r.measure(h, ctx, trial{entrant: e, job: job, backlog: r.backlog, span: h.span(r, e)})
		return err
	})
	return s, err
}

// withJob gives use a job with a fresh group and an empty output, and names for
// more topics of its own. It bounds the time, and deletes the job's topics afterwards.
func (h harness) withJob(ctx context.Context, name string, v workload.Variant, use func(context.Context, workload.Job) error) (err error) {
	timeout := time.Duration(max(h.scale, 1) * float64(runTimeout))
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("it did not finish in %v", timeout))
	defer cancel()
	name = strings.ReplaceAll(name, "/", "-")
	prefix := h.cluster.prefix + name + "."
	defer func() { err = errors.Join(err, h.cluster.deleteTopics(ctx, prefix)) }()

	job := workload.Job{
		Variant: v, Brokers: h.cluster.brokers,
		Group: prefix + "billing", Input: prefix + "orders", Output: prefix + "payments", Receipts: prefix + "receipts",
	}
	if h.profiles != "" {
		job.CPUProfile = filepath.Join(h.profiles, name+".pprof")
	}
	if err := h.cluster.createTopics(ctx, v.PartitionCount(), job.Output); err != nil {
		return err
	}
	return use(ctx, job)
}

// serve runs a program for as long as watch does, and then stops it.
func (h harness) serve(ctx context.Context, p program, job workload.Job, watch func(*process) error) error {
	argument, err := json.Marshal(job)
	if err != nil {
		return err
	}
	cmd := exec.Command(filepath.Join(h.scratch, p.name), string(argument))
	if p.java {
		cmd = h.java.command(p.name, h.scratch, job)
	}
	child, err := testbed.Start(cmd)
	if err != nil {
		return err
	}
	defer child.Kill()
	if err := watch(&process{child}); err != nil {
		return err
	}
	return child.Stop(ctx)
}

// buildCommand returns the path of one of kpipe's commands.
func (h harness) buildCommand(ctx context.Context, name string) (string, error) {
	path := filepath.Join(h.scratch, "cmd", name)
	return path, testbed.Build(ctx, "..", "./cmd/"+name, path)
}

// awaitCommitted returns once the job's group has committed past enough records.
func (h harness) awaitCommitted(ctx context.Context, child *process, job workload.Job, enough int64) error {
	var committed offsets
	var offsetsErr error // expected until the group exists
	err := child.Await(ctx, func() bool {
		committed, offsetsErr = h.cluster.committed(ctx, job.Group)
		return committed.sum() >= enough
	})
	if err != nil {
		return errors.Join(fmt.Errorf("%d of %d records are committed: %w", committed.sum(), enough, err), offsetsErr)
	}
	return nil
}
