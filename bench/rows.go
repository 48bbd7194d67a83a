package main

import (
	"time"

	"github.com/kpipe-go/kpipe/bench/workload"
)

// row is one pipeline, run by each of its entrants in turn. To add a peer,
// write it under programs/ and name it in the rows that it can run.
type row struct {
	name string
	workload.Variant
	// backlog is how many orders wait in the input.
	backlog int64
	// stopAfter ends a run once so many orders are committed; 0 means all.
	stopAfter int64
	// once is for a row that is there for its memory, which one run shows.
	once bool
	// entrants take turns. Ratios compare the first with the rest.
	entrants []entrant
}

// entrant is a directory of programs/, and which of its handler's calls fail.
type entrant struct {
	name, program string
	failures      workload.Failures
}

func programs(names ...string) (entrants []entrant) {
	for _, name := range names {
		entrants = append(entrants, entrant{name: name, program: name})
	}
	return entrants
}

// The rows that are not rates.
const (
	restoreRow = "restore"
	redriveRow = "redrive"
)

func allRows() []row {
	const fast, slow, long, deep = 1_500_000, 100_000, 3_000_000, 4_000_000
	alone, withPeers := programs("kpipe"), programs("kpipe", "bare", "confluent")
	waiting := workload.Variant{Wait: 5 * time.Millisecond, Workers: 64}

	var rows []row
	for _, r := range []row{
		{name: "typed", backlog: fast, entrants: withPeers},
		{name: "untyped", Variant: workload.Variant{Untyped: true}, backlog: fast, entrants: withPeers},
		{name: "5ms", Variant: waiting, backlog: slow, entrants: alone},
		// One order in a hundred fails once, and waits a second. What is timed runs
		// from the first tenth of the output to the very last payment, parked or not.
		// It so includes a tail of about two back-offs, since a failure may wait
		// behind another of its key. Even with this backlog, that tail alone costs
		// about 15% at 250,000 records a second; the report prints its length.
		{name: "retry", Variant: workload.Variant{Backoff: true}, backlog: long, entrants: []entrant{
			{name: "failing", program: "kpipe", failures: workload.Hiccups},
			{name: "no-failures", program: "kpipe"},
		}},
		{name: "backlog", backlog: deep, once: true, entrants: alone},
		// A slow handler keeps every buffer before it full.
		{name: "backlog-5ms", Variant: waiting, backlog: deep, stopAfter: slow, once: true, entrants: alone},
	} {
		plain, transactional := r, r
		plain.name += "/plain"
		transactional.name += "/transactional"
		transactional.Transactional = true
		rows = append(rows, plain, transactional)
	}
	return append(rows,
		row{name: restoreRow, Variant: workload.Variant{Unique: true}, backlog: 1_000_000},
		row{name: redriveRow, backlog: 100_000},
	)
}

// quick returns the row at a size that only shows that it works.
func (r row) quick() row {
	r.backlog /= 10
	r.stopAfter /= 10
	return r
}

// limit is the most records a second that the row's workers could handle, or 0
// if its handler does not wait.
func (r row) limit() float64 {
	if r.Wait == 0 {
		return 0
	}
	return float64(r.Workers) / r.Wait.Seconds()
}
