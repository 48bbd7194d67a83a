package main

import (
	"time"

	"github.com/kpipe-go/kpipe/bench/workload"
)

// row is one pipeline, run by each of its programs in turn. To add a peer,
// write it under programs/ and name it in the rows that it can run.
type row struct {
	name string
	workload.Variant
	// backlog is how many orders wait in the input.
	backlog int64
	// stopAfter ends a run once so many orders are committed; 0 means all.
	stopAfter int64
	// programs are directories of programs/. Ratios compare the first with the rest.
	programs []string
}

func allRows() []row {
	const fast, slow, deep = 2_000_000, 100_000, 4_000_000
	alone, withPeers := []string{"kpipe"}, []string{"kpipe", "confluent"}
	waiting := workload.Variant{Wait: 5 * time.Millisecond, Workers: 64}

	var rows []row
	for _, r := range []row{
		{name: "typed", backlog: fast, programs: withPeers},
		{name: "untyped", Variant: workload.Variant{Untyped: true}, backlog: fast, programs: withPeers},
		{name: "5ms", Variant: waiting, backlog: slow, programs: alone},
		{name: "backlog", backlog: deep, programs: alone},
		// A slow handler keeps every buffer before it full.
		{name: "backlog-5ms", Variant: waiting, backlog: deep, stopAfter: slow, programs: alone},
	} {
		plain, transactional := r, r
		plain.name += "/plain"
		transactional.name += "/transactional"
		transactional.Transactional = true
		rows = append(rows, plain, transactional)
	}
	return rows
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
