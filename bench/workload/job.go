package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
	"time"
)

// Variant is what differs between the pipelines that are measured.
type Variant struct {
	// Transactional commits payments and offsets together. Otherwise offsets are
	// committed once the payments before them are acknowledged.
	Transactional bool
	// Untyped records have no header, in or out.
	Untyped bool
	// Wait is how long the handler sleeps.
	Wait time.Duration
	// Workers is how many handler calls may run at once; 0 is the program's default.
	Workers int
}

// Job is a measured program's one argument, as JSON. The program turns the
// orders in Input into payments in Output until SIGTERM, and then exits with 0.
type Job struct {
	Variant
	Brokers              []string
	Group, Input, Output string
	// CPUProfile is a file to write, or empty.
	CPUProfile string
}

// Main is the main function of a measured Go program. SIGTERM ends run's context.
func Main(run func(context.Context, Job) error) {
	if err := runJob(run); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runJob(run func(context.Context, Job) error) (err error) {
	var job Job
	if len(os.Args) != 2 {
		return errors.New("want one argument, a job as JSON: the harness in bench/ starts this program")
	}
	if err := json.Unmarshal([]byte(os.Args[1]), &job); err != nil {
		return fmt.Errorf("read the job: %w", err)
	}
	if job.CPUProfile != "" {
		file, createErr := os.Create(job.CPUProfile)
		if createErr != nil {
			return createErr
		}
		defer func() { err = errors.Join(err, file.Close()) }()
		if err := pprof.StartCPUProfile(file); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, os.Interrupt)
	defer stop()
	return run(ctx, job)
}
