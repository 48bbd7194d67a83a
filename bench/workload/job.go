package workload

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"strings"
	"syscall"
	"time"
)

// Variant is what differs between the pipelines that are measured.
type Variant struct {
	Records
	// Transactional commits payments and offsets together. Otherwise offsets are
	// committed once the payments before them are acknowledged.
	Transactional bool
	Handler       Handler
	// Wait is how long the handler sleeps.
	Wait time.Duration
	// Workers is how many handler calls may run at once; 0 is the program's default.
	Workers int
	// Backoff makes a record that fails wait a second for its next attempt, or ten if it is [Unique].
	Backoff  bool
	Failures Failures
	// Live orders come one by one, and their latency counts. Others wait in a backlog.
	Live bool
	// Callers, if any, publish each [Sale] in turn, and there is no input.
	Callers int
}

// Handler says what a call takes and returns.
type Handler int

// The handlers.
const (
	Single Handler = iota // an order, for a payment
	Bundle                // an order, for BundleSize payments
	Batch                 // several orders, for a payment each
)

// Failures says which handler calls fail.
type Failures int

const (
	// NoFailures is the default.
	NoFailures Failures = iota
	// Hiccups fails the first attempt at one order in every [HiccupEvery].
	Hiccups
	// BlockedCustomers fails every attempt at an order whose customer is [Blocked].
	BlockedCustomers
	// Refusals fails every order for good.
	Refusals
)

// HiccupEvery is how far apart the orders are that [Hiccups] fails.
const HiccupEvery = 100

// Blocked is true of one customer in a hundred.
func Blocked(customerID string) bool { return strings.HasSuffix(customerID, "00") }

// What a program logs, as the "msg" of a JSON line with a "sequence".
const (
	// FirstCharge gives the first [Unique] order that was handled without failing.
	FirstCharge = "first order charged"
	// Published gives, at the end, how many sales Kafka has acknowledged.
	Published = "sales published"
)

// Job is a measured Go program's one argument, as JSON. The program turns the
// orders in Input into payments in Output until SIGTERM, and then exits with 0.
type Job struct {
	Variant
	// Tuned asks a peer for its best settings, in place of its defaults.
	Tuned                bool
	Brokers              []string
	Group, Input, Output string
	// Receipts is the second topic of a [Sale].
	Receipts string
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
