// Package testbed runs the child processes of tests and benchmarks, Apache
// Kafka among them. It needs a clone of kpipe as the working directory or above it.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child that has started.
type Process struct {
	Cmd     *exec.Cmd
	Started time.Time
	// Exited is closed once Cmd.ProcessState may be read.
	Exited <-chan struct{}

	output transcript
}

// Start keeps what cmd prints, where that has no other destination.
func Start(cmd *exec.Cmd) (*Process, error) {
	exited := make(chan struct{})
	p := &Process{Cmd: cmd, Started: time.Now(), Exited: exited}
	if cmd.Stdout == nil {
		cmd.Stdout = &p.output
	}
	if cmd.Stderr == nil {
		cmd.Stderr = &p.output
	}
	cmd.WaitDelay = time.Second
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(exited)
		_ = cmd.Wait() // ProcessState says how it ended
	}()
	return p, nil
}

// Output returns what the process has printed so far.
func (p *Process) Output() []byte { return p.output.all() }

// Await asks done ten times a second, until it says yes. If the process or ctx
// ends first, that is a [Process.Failure].
func (p *Process) Await(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-p.Exited:
			return p.Failure(errors.New("it ended early"))
		case <-ctx.Done():
			return p.Failure(context.Cause(ctx))
		}
	}
	return nil
}

// Stop sends SIGTERM, and waits for the process to exit with 0.
func (p *Process) Stop(ctx context.Context) error {
	if err := p.Cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return p.Failure(err)
	}
	select {
	case <-p.Exited:
	case <-ctx.Done():
		return p.Failure(context.Cause(ctx))
	}
	if !p.Cmd.ProcessState.Success() {
		return p.Failure(errors.New("it did not stop cleanly"))
	}
	return nil
}

// Kill returns once the process has ended.
func (p *Process) Kill() {
	_ = p.Cmd.Process.Kill() // it may have ended already
	<-p.Exited
}

// Failure kills the process, and adds the end of its output to cause.
func (p *Process) Failure(cause error) error {
	p.Kill()
	output := p.Output()
	return fmt.Errorf("%s: %w (%v)\n%s", p.Cmd.Path, cause, p.Cmd.ProcessState, output[max(len(output)-16<<10, 0):])
}

// transcript may be read while it grows.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, text...)
	return len(text), nil
}

func (t *transcript) all() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.text)
}

// Build compiles the packages that match pattern to out, as seen from dir.
func Build(ctx context.Context, dir, pattern, out string) error {
	if text, err := exec.CommandContext(ctx, "go", "build", "-C", dir, "-o", out, pattern).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", pattern, err, text)
	}
	return nil
}

// Root returns the top directory of the clone.
func Root(ctx context.Context) (string, error) {
	dir, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/kpipe-go/kpipe").Output()
	if err != nil {
		return "", fmt.Errorf("find kpipe's directory (run this inside a clone): %w", err)
	}
	return strings.TrimSpace(string(dir)), nil
}
