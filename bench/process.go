package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"syscall"
	"time"
)

// process is a running child.
type process struct {
	cmd     *exec.Cmd
	started time.Time
	output  transcript
	// exited is closed once err may be read.
	exited chan struct{}
	err    error
}

func start(path string, args ...string) (*process, error) {
	p := &process{cmd: exec.Command(path, args...), started: time.Now(), exited: make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = &p.output, &p.output
	p.cmd.WaitDelay = time.Second
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		defer close(p.exited)
		p.err = p.cmd.Wait()
	}()
	return p, nil
}

// await asks done ten times a second, until it says yes or the process ends.
func (p *process) await(ctx context.Context, done func() bool) error {
	for !done() {
		select {
		case <-time.After(100 * time.Millisecond):
		case <-p.exited:
			return p.failure(errors.New("it ended early"))
		case <-ctx.Done():
			return p.failure(context.Cause(ctx))
		}
	}
	return nil
}

// stop asks the process to end, and returns the CPU time that it used in all.
func (p *process) stop(ctx context.Context) (time.Duration, error) {
	if err := p.cmd.Process.Signal(syscall.SIGTERM); err != nil {
		return 0, p.failure(err)
	}
	select {
	case <-p.exited:
	case <-ctx.Done():
		return 0, p.failure(context.Cause(ctx))
	}
	if p.err != nil {
		return 0, p.failure(errors.New("it did not stop cleanly"))
	}
	return p.cmd.ProcessState.UserTime() + p.cmd.ProcessState.SystemTime(), nil
}

func (p *process) kill() {
	_ = p.cmd.Process.Kill() // it may have ended already
	<-p.exited
}

// failure ends the process and adds its output to cause.
func (p *process) failure(cause error) error {
	p.kill()
	return fmt.Errorf("%s: %w (%v)\n%s", p.cmd.Path, cause, p.cmd.ProcessState, p.output.tail())
}

var highWaterMark = regexp.MustCompile(`VmHWM:\s*(\d+) kB`)

// peakMemory returns the most bytes that the running process has had resident.
// The figure that wait(2) gives would include this process's own, from before the exec.
func (p *process) peakMemory() (int64, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	match := highWaterMark.FindSubmatch(status)
	if match == nil {
		return 0, errors.Join(errors.New("found no VmHWM in /proc: the benchmark needs Linux"), err)
	}
	kibibytes, err := strconv.ParseInt(string(match[1]), 10, 64)
	return kibibytes << 10, err
}

// build compiles the packages that match pattern, in the module at root, to out.
func build(ctx context.Context, root, pattern, out string) error {
	log.Print("building ", pattern)
	if text, err := exec.CommandContext(ctx, "go", "build", "-C", root, "-o", out, pattern).CombinedOutput(); err != nil {
		return fmt.Errorf("build %s (run the benchmark from the bench directory): %w\n%s", pattern, err, text)
	}
	return nil
}

// startKafka returns a broker that listens, and its address.
func startKafka(ctx context.Context, dir string) (*process, string, error) {
	log.Print("starting Apache Kafka")
	port, err := freePorts()
	if err != nil {
		return nil, "", err
	}
	// A deleted topic gives its disk back at once.
	kafka, err := start("../scripts/kafka", dir, strconv.Itoa(port), "log.segment.delete.delay.ms=0")
	if err != nil {
		return nil, "", err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, 10*time.Minute, errors.New("it did not listen in 10 minutes"))
	defer cancel()
	return kafka, loopback(port), kafka.await(ctx, func() bool {
		conn, err := net.Dial("tcp", loopback(port))
		return err == nil && conn.Close() == nil
	})
}

// freePorts returns the first of two free ports, below those that the kernel hands out.
func freePorts() (int, error) {
	free := func(port int) bool {
		listener, err := net.Listen("tcp", loopback(port))
		return err == nil && listener.Close() == nil
	}
	const first, last = 24092, 24192
	for port := first; port < last; port += 2 {
		if free(port) && free(port+1) {
			return port, nil
		}
	}
	return 0, fmt.Errorf("no two ports are free from %d to %d: pass -brokers", first, last)
}

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
