package main

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/kpipe-go/kpipe/internal/testbed"
	"github.com/kpipe-go/kpipe/test/chaos/check"
	"github.com/kpipe-go/kpipe/test/internal/proxy"
)

// slot is a place for one process at a time, behind a proxy of its own.
type slot struct {
	pipeline  *pipeline
	publishes bool
	network   *proxy.Proxy
	// busy is held by a fault that must have the process to itself.
	busy    sync.Mutex
	current atomic.Pointer[child]
}

// child is a worker or a publisher.
type child struct {
	*testbed.Process
	number   int32
	instance string
	stdin    io.Writer
	// working is set once it has had partitions, or can publish.
	working atomic.Bool
	// losses counts the times that it gave up partitions with work uncommitted.
	losses  atomic.Int64
	metrics atomic.Pointer[string]
	// doomed is set before it is told to end.
	doomed atomic.Bool
}

// start puts a new process in the slot. An empty instance id is a new one.
func (s *slot) start(instance string) {
	if err := s.launch(instance); err != nil {
		s.pipeline.Errorf("start a process: %v", err)
	}
}

func (s *slot) launch(instance string) error {
	p := s.pipeline
	c := &child{number: p.children.Add(1)}
	c.instance = cmp.Or(instance, fmt.Sprint("instance-", c.number))
	role := strconv.Itoa(int(c.number))
	if s.publishes {
		role = "publish"
	}
	var groups []string
	for _, stage := range check.Stages {
		groups = append(groups, fmt.Sprintf("%s-%s=%[2]s", p.mode, stage.Group))
	}
	cmd := exec.Command(p.worker, string(p.mode), role)
	cmd.Env = slices.Concat(p.settings, os.Environ(), []string{
		"KPIPE_BROKERS=" + strings.Join(s.network.Addrs(), ","), "KPIPE_INSTANCE_ID=" + c.instance,
		"KPIPE_PREFIX=" + p.kafka.Prefix, "KPIPE_GROUP_MAP=" + strings.Join(groups, ","), "KPIPE_HTTP_ADDR=127.0.0.1:0",
	})
	logPath := filepath.Join(p.dir, fmt.Sprintf("%s-%03d.log", p.mode, c.number))
	logFile, fileErr := os.Create(logPath)
	stdin, pipeErr := cmd.StdinPipe()
	if err := errors.Join(fileErr, pipeErr); err != nil {
		return err
	}
	logs, stderr := io.Pipe()
	answers, stdout := io.Pipe()
	cmd.Stdout, cmd.Stderr, c.stdin = stdout, io.MultiWriter(logFile, stderr), stdin
	var err error
	if c.Process, err = testbed.Start(cmd); err != nil {
		return errors.Join(err, logFile.Close())
	}
	s.current.Store(c)

	p.running.Go(func() { c.readLog(p, logs) })
	p.running.Go(func() { p.load.readAnswers(answers) })
	p.running.Go(func() {
		<-c.Exited
		_, _, _ = stdout.Close(), stderr.Close(), logFile.Close()
		status := cmd.ProcessState.Sys().(syscall.WaitStatus)
		if !cmd.ProcessState.Success() {
			p.depose(c.number)
		}
		// A drain that cannot commit ends with 1.
		if !c.doomed.Load() || status.ExitStatus() > 1 || status.Signaled() && status.Signal() != syscall.SIGKILL && status.Signal() != syscall.SIGTERM {
			p.Errorf("a process ended by itself (%v): see %s", cmd.ProcessState, logPath)
		}
	})
	return nil
}

func (c *child) readLog(p *pipeline, logs io.Reader) {
	for reader := bufio.NewReader(logs); ; {
		text, err := reader.ReadBytes('\n')
		if err != nil {
			return
		}
		var line struct{ Msg, Addr string }
		switch _ = json.Unmarshal(text, &line); { // what is not JSON is a crash, which the exit shows
		case line.Msg == "partitions assigned" || line.Msg == "publishing":
			c.working.Store(true)
		case line.Msg == "serving metrics and health":
			c.metrics.Store(&line.Addr)
		case line.Msg == "partition stopped":
			p.Errorf("%s", text)
		case strings.HasSuffix(line.Msg, "will be done again"):
			c.losses.Add(1)
			p.depose(c.number)
		}
	}
}

func (c *child) signal(signal syscall.Signal) bool { return c.Cmd.Process.Signal(signal) == nil }

func (c *child) kill() {
	c.doomed.Store(true)
	c.Kill()
}

// terminate sends SIGTERM, and reports whether the process ended within the time that a drain may take.
func (c *child) terminate() bool {
	c.doomed.Store(true)
	c.signal(syscall.SIGTERM)
	select {
	case <-c.Exited:
		return true
	case <-time.After(40 * time.Second):
		c.signal(syscall.SIGQUIT) // it prints its stacks
		<-c.Exited
		return false
	}
}

// stop leaves the slot empty.
func (s *slot) stop() {
	if c := s.current.Swap(nil); c != nil && !c.terminate() {
		s.pipeline.Errorf("process %d did not end after SIGTERM", c.number)
	}
}

// working returns the slot's process once it has begun to work, and else nil.
func (s *slot) working() *child {
	if c := s.current.Load(); c != nil && c.working.Load() && !c.doomed.Load() {
		return c
	}
	return nil
}
