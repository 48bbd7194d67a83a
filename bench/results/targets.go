package results

import (
	"fmt"
	"slices"
	"strings"
)

// target is a bound on one of kpipe's figures.
type target struct {
	// rows is a row's name, or the work that both modes' rows share.
	rows   string
	figure figure
	// The best of rivals, which against describes, is what relation compares kpipe with.
	relation relation
	against  string
	rivals   choice
	// goal is the least, for a figure of which more is better, or else the most.
	goal float64
}

type relation int

const (
	times relation = iota
	above
	ofLimit
	alone
)

func fullJavaRun(e Entrant) bool { return e.Java && !e.Brief }

var targets = []target{
	{"untyped", perSecond, times, "the best default peer", inClass(Default), 2},
	{"untyped", perSecond, times, "the best tuned peer", inClass(Tuned), 1.25},
	{"untyped", cpuMicros, above, "the bare loop", named(Bare), 0.6},
	{"untyped", peakMB, times, "the leanest Java peer", fullJavaRun, 0.25},
	{"typed", perSecond, times, "the best tuned peer", inClass(Tuned), 1},
	{"dedup", perSecond, times, "the rate without", named(NoDedup), 0.8},
	{"5ms-64", perSecond, ofLimit, "the workers' limit", nil, 0.9},
	{"5ms-1000", perSecond, times, "Parallel Consumer", family("parallel"), 5},
	{"failing", perSecond, times, "the best peer", isPeer, 5},
	{"publish", perSecond, times, "Spring's template", family("spring"), 5},
	{"latency/" + Plain, p99, times, "the best peer", isPeer, 1},
	{"latency/" + Transactional, p99, times, "Streams at its defaults", named("streams"), 0.5},
	{"latency/" + Transactional, p99, times, "Streams tuned", named("streams-tuned"), 0.5},
	{"idle", cpuPercent, alone, "", nil, 1},
	{"idle", steps, alone, "", nil, 0},
	{"retry", perSecond, times, "the rate without failures", named(NoFailures), 0.8},
}

// verdict is a target, as a row meets or misses it.
type verdict struct {
	target
	value float64
	rival string
	// judged is false if kpipe or all its rivals are absent, or one of them failed. Nor
	// is a quick run judged, in which Java is still cold.
	judged bool
}

func (r Row) work() string {
	return strings.TrimSuffix(strings.TrimSuffix(r.Name, "/"+Plain), "/"+Transactional)
}

func (r Row) verdicts() (verdicts []verdict) {
	for _, t := range targets {
		if t.rows == r.Name || t.rows == r.work() {
			verdicts = append(verdicts, r.judge(t))
		}
	}
	return verdicts
}

func (r Row) judge(t target) verdict {
	v := verdict{target: t}
	subject, found := r.best(t.figure, inClass(Subject))
	if !found || r.Quick {
		return v
	}
	v.value = subject.median(t.figure)
	switch t.relation {
	case ofLimit:
		v.value /= r.Limit
	case times, above:
		rival, found := r.best(t.figure, t.rivals)
		if !found || slices.ContainsFunc(r.Entrants, func(e Entrant) bool { return e.Failed && t.rivals(e) }) {
			return v
		}
		if v.rival = rival.Name; t.relation == times {
			v.value /= rival.median(t.figure)
		} else {
			v.value -= rival.median(t.figure)
		}
	}
	v.judged = true
	return v
}

func (v verdict) met() bool {
	return v.judged && (v.value == v.goal || v.value > v.goal == v.figure.moreIsBetter)
}

func (v verdict) mark() string {
	switch {
	case !v.judged:
		return "not judged"
	case v.met():
		return "met"
	}
	return "MISSED"
}

func (v verdict) show(value float64) string {
	switch v.relation {
	case times:
		return number(value) + "x"
	case above:
		return fmt.Sprintf("%+.2f", value)
	case ofLimit:
		return number(100*value) + "%"
	}
	return number(value)
}

func (v verdict) bound() string {
	if v.figure.moreIsBetter {
		return "at least " + v.show(v.goal)
	}
	return "at most " + v.show(v.goal)
}
