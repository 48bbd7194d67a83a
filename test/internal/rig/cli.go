package rig

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"

	"github.com/creack/pty"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/deadletter"
	"github.com/kpipe-go/kpipe/internal/schema"
)

// kpipeBinary builds cmd/kpipe, into Go's cache. That ignores flags such as
// -asan, so KPIPE_TEST_CLI may name another build.
var kpipeBinary = sync.OnceValues(func() (string, error) {
	if path := os.Getenv("KPIPE_TEST_CLI"); path != "" {
		return path, nil
	}
	// Having seen the sources listed, go test drops its cached result when one changes.
	if _, err := os.ReadDir("../cmd/kpipe"); err != nil {
		return "", err
	}
	path, err := exec.Command("go", "tool", "-n", "kpipe").Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		return "", fmt.Errorf("build kpipe: %s", failure.Stderr)
	}
	return strings.TrimSpace(string(path)), err
})

// Command is one run of the kpipe binary.
type Command struct {
	// Out and Err hold what it has printed. At a terminal, Out holds both.
	Out, Err Logs

	env      *Env
	cmd      *exec.Cmd
	terminal *os.File
	copying  sync.WaitGroup
}

// Command prepares a run with Config's brokers, prefix and Kafka settings.
// Leading arguments of the form NAME=value are further variables, as in a shell.
func (e *Env) Command(args ...string) *Command {
	e.t.Helper()
	binary, err := kpipeBinary()
	e.Must(err)
	variables := e.environment("cli")
	for len(args) > 0 && strings.Contains(args[0], "=") {
		variables, args = append(variables, args[0]), args[1:]
	}
	ctx, cancel := context.WithTimeout(e.ctx, Patience)
	c := &Command{env: e, cmd: exec.CommandContext(ctx, binary, args...)}
	c.cmd.Env = variables
	e.t.Cleanup(func() {
		cancel()
		_ = c.cmd.Wait() // A test that cares has waited.
	})
	return c
}

// Start runs the command with no terminal.
func (c *Command) Start() *Command {
	c.env.t.Helper()
	c.cmd.Stdout, c.cmd.Stderr = &c.Out, &c.Err
	c.env.Must(c.cmd.Start())
	return c
}

// StartAtTerminal runs the command as a person does.
func (c *Command) StartAtTerminal() *Command {
	c.env.t.Helper()
	var err error
	c.terminal, err = pty.StartWithSize(c.cmd, &pty.Winsize{Rows: 40, Cols: 120})
	c.env.Must(err)
	c.copying.Go(func() {
		_, _ = io.Copy(&c.Out, c.terminal) // The end of the process shows as an error.
		_ = c.terminal.Close()
	})
	return c
}

// AwaitPrompt waits until the command asks for confirmation.
func (c *Command) AwaitPrompt() *Command {
	c.env.t.Helper()
	c.env.Await("the question", func() bool { return c.Out.Has("[y/N]") })
	return c
}

// Type sends keystrokes to the terminal.
func (c *Command) Type(keys string) *Command {
	c.env.t.Helper()
	_, err := c.terminal.WriteString(keys)
	c.env.Must(err)
	return c
}

// Signal sends a signal, and does not wait.
func (c *Command) Signal(sig os.Signal) *Command {
	c.env.t.Helper()
	c.env.Must(c.cmd.Process.Signal(sig))
	return c
}

// Wait returns the exit code, or -1 if a signal ended the process.
func (c *Command) Wait() int {
	_ = c.cmd.Wait() // The code says it all.
	c.copying.Wait()
	return c.cmd.ProcessState.ExitCode()
}

// Exits waits for the command, which must end with code.
func (c *Command) Exits(code int) *Command {
	c.env.t.Helper()
	if got := c.Wait(); got != code {
		c.env.t.Fatalf("kpipe %q exited with %d, want %d:\n%s%s", c.cmd.Args[1:], got, code, &c.Out, &c.Err)
	}
	return c
}

// Kpipe runs a command to its end, which must come with code.
func (e *Env) Kpipe(code int, args ...string) *Command {
	e.t.Helper()
	return e.Command(args...).Start().Exits(code)
}

// Redriver returns a function that redrives all of a group's letters of a topic, in this process.
func (e *Env) Redriver(group, topic string) func() deadletter.Report {
	e.t.Helper()
	settings, cluster, err := admin.Target{Brokers: e.Config.Brokers, Kafka: e.Config.Kafka, Log: e.Config.Logger}.Dial(e.ctx)
	e.Must(err)
	e.t.Cleanup(cluster.Close)
	source := deadletter.Source{Settings: settings, Cluster: cluster, Names: schema.Names{Prefix: e.Config.Prefix}, Topic: topic}
	return func() deadletter.Report {
		e.t.Helper()
		report, err := deadletter.Redrive(e.ctx, source, deadletter.Filter{Group: group})
		e.Must(err)
		return report
	}
}
