package main

import (
	"context"
	"fmt"
	"log"
	"slices"

	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// stock is the orders of the restore row's one partition, from sequence number 0.
type stock struct {
	// finished orders leave an id. Those of blocked customers stay parked: each
	// one's first backs off, and the others wait behind it.
	finished, parked int64
}

func (s stock) orders() int64 { return s.finished + s.parked }

// grow adds orders until there are at least so many of each kind.
func (s stock) grow(finished, parked int64) stock {
	for s.finished < finished || s.parked < parked {
		if order, _ := (workload.Records{}).Order(s.orders()); workload.Blocked(order.CustomerId) {
			s.parked++
		} else {
			s.finished++
		}
	}
	return s
}

// restore has a service leave so many finished ids in one partition, and a
// hundredth as many parked records. Then each run is a new process that finds
// one fresh order waiting. It is timed, by its own log, until its handler has
// that order. The owner before it has left the group, so no session has to expire.
func (h harness) restore(ctx context.Context, job workload.Job, ids int64, runs int) (string, error) {
	made := stock{}.grow(ids, ids/100)
	log.Printf("making %d ids and %d parked records", made.finished, made.parked)
	in, err := h.cluster.newInput(ctx, job.Input, job.Variant)
	if err != nil {
		return "", err
	}
	defer in.close()
	job.Failures = workload.BlockedCustomers
	if _, err := h.own(ctx, job, in, stock{}, made); err != nil {
		return "", fmt.Errorf("make the state: %w", err)
	}

	var sinceAssigned, sinceStart results.Series
	s := made
	for run := range runs {
		before := s
		s = s.grow(s.finished+1, 0)
		owner, err := h.own(ctx, job, in, before, s)
		if err != nil {
			return "", fmt.Errorf("run %d: %w", run+1, err)
		}
		assigned, err := owner.logged(ctx, "partitions assigned")
		if err != nil {
			return "", err
		}
		charged, err := owner.logged(ctx, workload.FirstCharge)
		if err != nil {
			return "", err
		}
		if charged.Sequence != s.orders()-1 {
			return "", fmt.Errorf("run %d began with order %d, not the fresh one, %d", run+1, charged.Sequence, s.orders()-1)
		}
		sinceAssigned = append(sinceAssigned, charged.Time.Sub(assigned.Time).Seconds())
		sinceStart = append(sinceStart, charged.Time.Sub(owner.Started).Seconds())
		log.Printf("restore.%d: %.2f s from the assignment, %.2f s from the start", run+1, sinceAssigned[run], sinceStart[run])
	}
	if err := h.proveRestored(ctx, job, in, s); err != nil {
		return "", fmt.Errorf("prove the state: %w", err)
	}

	slices.Sort(sinceAssigned)
	slices.Sort(sinceStart)
	return fmt.Sprintf(`restore: %d ids and %d parked records in one partition (runs: %d)
  first fresh record after the assignment  %.2f s (%.2f-%.2f; target under 2 s)
  first fresh record after process start   %.2f s (%.2f-%.2f)`, made.finished, made.parked, runs,
		sinceAssigned.Median(), sinceAssigned[0], sinceAssigned[runs-1],
		sinceStart.Median(), sinceStart[0], sinceStart[runs-1]), nil
}

// own loads the orders that s adds to before, and runs an owner until it has
// committed them and its metrics show all of s. It returns the ended process.
func (h harness) own(ctx context.Context, job workload.Job, in *input, before, s stock) (owner *process, err error) {
	if err := in.load(ctx, before.orders(), s.orders()); err != nil {
		return nil, err
	}
	err = h.serve(ctx, kpipe.program, job, func(child *process) error {
		owner = child
		if err := h.awaitCommitted(ctx, child, job, s.orders()); err != nil {
			return err
		}
		c, err := child.counts(ctx)
		if err == nil && (c.ids != s.finished || c.parked != s.parked) {
			err = fmt.Errorf("it holds %d ids and %d parked records, want %d and %d", c.ids, c.parked, s.finished, s.parked)
		}
		if err != nil {
			return child.Failure(err)
		}
		return nil
	})
	return owner, err
}

// proveRestored has a last owner, whose handler no longer fails, finish the
// parked orders. Then it sends every order again, and each must have one payment.
func (h harness) proveRestored(ctx context.Context, job workload.Job, in *input, s stock) error {
	job.Failures, job.CPUProfile = workload.NoFailures, ""
	err := h.serve(ctx, kpipe.program, job, func(child *process) error {
		// Sent any sooner, a copy could stand in for a parked order that was lost.
		if _, err := child.awaitCounts(ctx, func(c counts) bool { return c.handled >= s.parked }); err != nil {
			return err
		}
		if err := in.load(ctx, 0, s.orders()); err != nil {
			return err
		}
		if err := h.awaitCommitted(ctx, child, job, 2*s.orders()); err != nil {
			return err
		}
		c, err := child.awaitCounts(ctx, func(c counts) bool { return c.parked == 0 })
		if err == nil && c.duplicates != s.orders() {
			return child.Failure(fmt.Errorf("it took %d of %d copies for duplicates", c.duplicates, s.orders()))
		}
		return err
	})
	if err != nil {
		return err
	}
	return h.checkAll(ctx, job.Output, newAudit(job.Variant, in.answers))
}
