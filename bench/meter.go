package main

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/procfs"
)

// meter reads a running process's use of the machine from /proc.
type meter struct {
	pid      int
	readings []reading
	// peakMB is the most that it has had resident. The figure that wait(2) gives
	// would include the harness's own, from before the exec.
	peakMB float64
	// compilers are a JVM's JIT threads, whose work shows how far it is from warm.
	compilers procfs.Procs
	// err is the first failure to read.
	err error
}

type reading struct {
	at                     int64 // Unix ms
	cpuSeconds, jitSeconds float64
}

// findCompilers needs a process that is past its start. It finds none in a Go program.
func (m *meter) findCompilers() {
	threads, err := procfs.AllThreads(m.pid)
	m.err = cmp.Or(m.err, err)
	m.compilers = slices.DeleteFunc(threads, func(thread procfs.Proc) bool {
		name, _ := thread.Comm() // it may have ended
		return !strings.Contains(name, "CompilerThre")
	})
	soFar := m.jitSeconds()
	for i := range m.readings {
		m.readings[i].jitSeconds = soFar
	}
}

func (m *meter) jitSeconds() (total float64) {
	for _, compiler := range m.compilers {
		stat, _ := compiler.Stat() // the JVM ends a spare one
		total += stat.CPUTime()
	}
	return total
}

// read adds a reading, and returns its time.
func (m *meter) read() int64 {
	now := time.Now().UnixMilli()
	proc, procErr := procfs.NewProc(m.pid)
	stat, statErr := proc.Stat()
	status, statusErr := proc.NewStatus()
	if err := cmp.Or(procErr, statErr, statusErr); err != nil {
		m.err = cmp.Or(m.err, fmt.Errorf("read /proc (the benchmark needs Linux): %w", err))
	}
	m.readings = append(m.readings, reading{now, stat.CPUTime(), m.jitSeconds()})
	m.peakMB = float64(status.VmHWM) / 1e6
	return now
}

// cpuSeconds returns the CPU time between two times.
func (m *meter) cpuSeconds(from, to int64) float64 {
	return m.at(to).cpuSeconds - m.at(from).cpuSeconds
}

// jitShare returns the part of the CPU time between two times that the compilers took.
func (m *meter) jitShare(from, to int64) float64 {
	if jit, all := m.at(to).jitSeconds-m.at(from).jitSeconds, m.cpuSeconds(from, to); jit > 0 && all > 0 {
		return jit / all
	}
	return 0
}

// at takes use to be even between two readings.
func (m *meter) at(ms int64) reading {
	i, _ := slices.BinarySearchFunc(m.readings, ms, func(r reading, ms int64) int { return cmp.Compare(r.at, ms) })
	if i == 0 || i == len(m.readings) {
		return m.readings[max(i-1, 0)]
	}
	a, b := m.readings[i-1], m.readings[i]
	part := float64(ms-a.at) / float64(b.at-a.at)
	return reading{ms, a.cpuSeconds + part*(b.cpuSeconds-a.cpuSeconds), a.jitSeconds + part*(b.jitSeconds-a.jitSeconds)}
}
