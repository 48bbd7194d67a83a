package rig

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
)

// A worker is the test binary, run as "BINARY worker GROUP HANDLER". It writes
// one byte to its standard output as each call starts, and one as it ends.
const (
	workerCommand = "worker"
	callStarted   = "+"
	callEnded     = "-"
)

// Worker is an instance in a child process, which a test can kill.
type Worker struct {
	env      *Env
	process  *os.Process
	progress progress
	// asked is set before the test ends the process.
	asked atomic.Bool
	done  chan struct{}
	err   error
}

type progress struct{ started, running atomic.Int64 }

func (p *progress) Write(marks []byte) (int, error) {
	started := int64(strings.Count(string(marks), callStarted))
	p.running.Add(started - int64(strings.Count(string(marks), callEnded)))
	p.started.Add(started)
	return len(marks), nil
}

// Spawn starts a worker for one of this package's modes, with a handler that was
// given to Main. It takes Config's brokers, prefix and Kafka settings through the
// environment, after ShortenSessions.
func (p *Pipeline) Spawn(instanceID, handler string) *Worker {
	p.t.Helper()
	p.ShortenSessions()
	binary, err := os.Executable()
	p.Must(err)
	w := &Worker{env: p.Env, done: make(chan struct{})}
	cmd := exec.CommandContext(p.t.Context(), binary, workerCommand, p.Group, handler)
	cmd.Env, cmd.Stdout, cmd.Stderr = p.environment(instanceID), &w.progress, p.Logs
	_, err = cmd.StdinPipe() // It closes if this process dies, and the worker then exits.
	p.Must(err)
	p.Must(cmd.Start())
	w.process = cmd.Process
	go func() {
		defer close(w.done)
		if w.err = cmd.Wait(); !w.asked.Load() && p.t.Context().Err() == nil {
			err := fmt.Errorf("worker %s ended unasked: %s", instanceID, cmd.ProcessState)
			p.t.Error(err)
			p.abort(err)
		}
	}()
	p.t.Cleanup(func() { <-w.done })
	return w
}

func (e *Env) environment(instanceID string) []string {
	variables := slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "KPIPE_") })
	variables = append(variables,
		"KPIPE_BROKERS="+strings.Join(e.Config.Brokers, ","),
		"KPIPE_PREFIX="+e.Config.Prefix,
		"KPIPE_INSTANCE_ID="+instanceID,
		"GORACE=halt_on_error=1 atexit_sleep_ms=0", // Or a kill would hide a race.
	)
	for name, value := range e.kafkaSettings(instanceID) {
		variables = append(variables, "KPIPE_KAFKA_"+strings.ToUpper(strings.ReplaceAll(name, ".", "_"))+"="+value)
	}
	return variables
}

// Started counts the handler calls that have started.
func (w *Worker) Started() int { return int(w.progress.started.Load()) }

// Running counts the handler calls in progress. After Kill, it counts those that were cut short.
func (w *Worker) Running() int { return int(w.progress.running.Load()) }

// Signal sends a signal that does not end the worker, such as SIGSTOP.
func (w *Worker) Signal(sig os.Signal) {
	w.env.t.Helper()
	w.env.Must(w.process.Signal(sig))
}

// Release opens the gate that the worker's handlers know as [Released].
func (w *Worker) Release() {
	w.env.t.Helper()
	w.Signal(syscall.SIGUSR1)
}

// Resident returns the worker's resident memory, in words, where the system tells it.
func (w *Worker) Resident() string {
	var size, pages int
	statm, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", w.process.Pid))
	if _, scanErr := fmt.Sscan(string(statm), &size, &pages); err != nil || scanErr != nil {
		return "unknown"
	}
	return fmt.Sprintf("%d MiB", pages*os.Getpagesize()>>20)
}

// Kill is kill -9. It returns once the process is gone.
func (w *Worker) Kill() {
	w.env.t.Helper()
	w.end(syscall.SIGKILL)
}

// Stop sends SIGTERM, and waits for a clean exit.
func (w *Worker) Stop() {
	w.env.t.Helper()
	if w.end(syscall.SIGTERM); w.err != nil {
		w.env.t.Fatalf("the worker ended with %v", w.err)
	}
}

func (w *Worker) end(sig os.Signal) {
	w.env.t.Helper()
	w.asked.Store(true)
	w.Signal(sig)
	select {
	case <-w.done:
	case <-time.After(Patience):
		w.env.t.Fatalf("the worker outlived the signal %q", sig)
	}
}

// Released is a gate for a worker's handlers, which [Worker.Release] opens.
var Released Gate

// runWorker is the child's side of Spawn.
func runWorker(group string, handler Handler) error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	Released.ctx, Released.Open = signal.NotifyContext(context.Background(), syscall.SIGUSR1)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	modes := spawnable.where(func(m Mode) bool { return m.Group == group })
	if len(modes) == 0 || handler == nil {
		return fmt.Errorf("%q: want the group of a mode of this package, and a handler that was given to Main", os.Args[2:])
	}
	cfg, err := kpipekafka.ConfigFromEnv()
	if err != nil {
		return err
	}
	cfg.Logger = slog.New(slog.NewTextHandler(os.Stderr, nil)).With("worker", cfg.InstanceID)
	return kpipekafka.Run(ctx, cfg, modes[0].Service(func(ctx context.Context, work *suitev1.Work) (*suitev1.Result, error) {
		fmt.Print(callStarted)
		defer fmt.Print(callEnded)
		return handler(ctx, work)
	}))
}
