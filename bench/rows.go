package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// row is one piece of work, done by each of its entrants in turn.
type row struct {
	name string
	// tags are further names by which -only picks it.
	tags []string
	workload.Variant
	// backlog is how many orders wait in the input.
	backlog int64
	// fixed says that backlog is what the row is about, and does not scale.
	fixed bool
	// span is how long a program runs from its first output. Java has warmUp more.
	span, warmUp time.Duration
	entrants     []entrant
	// A row has measure, which takes one run, or tell, which takes them all and reports in words.
	measure func(harness, context.Context, trial) (results.Sample, error)
	tell    func(h harness, ctx context.Context, job workload.Job, size int64, runs int) (string, error)
	kind    results.Kind
}

const (
	// deep outlasts the span of the fastest program.
	deep      = 4_000_000
	briefSpan = 2 * time.Second
	quickSpan = 500 * time.Millisecond
)

var waiting = workload.Variant{Wait: 5 * time.Millisecond, Workers: 64}

func allRows() []row { return slices.Concat(tagged("table", tableRows()), ownRows(), shapeRows()) }

// tableRows sets kpipe beside its peers. The efforts keep three rounds within half an hour on two cores.
func tableRows() []row {
	const second = time.Second
	var rows []row
	add := func(r row, plain, transactional []entrant) {
		rows = append(rows, r.inMode(false, plain), r.inMode(true, transactional))
	}
	watermills, parallels := with(brief, watermill, watermillTuned), with(brief, parallel, parallelTuned)
	// These have a record of each partition under way at most.
	serial := with(brief, spring, springTuned, streams, streamsTuned)

	compute := row{name: "untyped", backlog: deep, span: 5 * second, warmUp: 3 * second, measure: harness.rate}
	compute.Event = workload.Untyped
	both := slices.Concat(with(full, kpipe, bare, springTuned, streamsTuned, streams), with(once, confluent), parallels)
	add(compute, slices.Concat(both, with(full, spring), watermills), slices.Concat(both, with(brief, spring)))
	rows[0].tags, rows[1].tags = []string{"memory/plain"}, []string{"memory/transactional"}

	compute.name, compute.Event = "typed", workload.Typed
	both = slices.Concat(with(full, kpipe, springTuned, streamsTuned), with(once, streams, confluent), parallels)
	add(compute, slices.Concat(both, with(once, spring), watermills), slices.Concat(both, with(brief, spring)))

	compute.name, compute.Event = "dedup", workload.Unique
	add(compute, with(full, kpipe, noDedup), with(full, kpipe, noDedup))

	slow := row{name: "5ms-64", Variant: waiting, backlog: deep, span: 4 * second, warmUp: 2 * second, measure: harness.rate}
	both = slices.Concat(with(full, kpipe), with(once, parallel, parallelTuned), serial)
	add(slow, slices.Concat(both, with(brief, watermill)), both)

	slow.name, slow.Workers = "5ms-1000", 1000
	both = with(full, kpipe, parallel, parallelTuned)
	add(slow, both, both)

	// The span lets the first retries end before the timed half begins.
	slow.name, slow.span, slow.warmUp = "failing", 6*second, 0
	slow.Wait, slow.Backoff, slow.Failures = time.Millisecond, true, workload.Hiccups
	both = slices.Concat(both, serial)
	add(slow, slices.Concat(both, with(brief, watermill)), both)

	publish := row{name: "publish", Variant: workload.Variant{Callers: 256}, span: 4 * second, warmUp: 3 * second, measure: harness.publish}
	rows = append(rows, publish.inMode(true, with(full, kpipe, spring, springTuned)))

	// With a transaction for each record, Spring's record listener cannot keep up.
	live := row{name: "latency", Variant: workload.Variant{Live: true}, span: 5 * second, measure: harness.latency, kind: results.Latency}
	add(live,
		slices.Concat(with(full, kpipe, springTuned, streamsTuned, watermill), with(once, spring, streams, parallel, parallelTuned)),
		slices.Concat(with(full, kpipe, streams, streamsTuned), with(once, springTuned, parallel, parallelTuned)))

	live.name, live.span, live.measure, live.kind = "idle", 8*second, harness.idle, results.Idle
	both = with(once, kpipe, spring, streams, parallel)
	add(live, slices.Concat(both, with(once, watermill)), both)
	return rows
}

// ownRows measure kpipe's retries, memory and recovery.
func ownRows() []row {
	// One order in a hundred fails once, and waits a second. The time includes a
	// tail of about two back-offs, since a failure may wait behind another of its key.
	retry := row{name: "retry", Variant: workload.Variant{Backoff: true, Failures: workload.Hiccups}, backlog: 3_000_000, measure: harness.whole}
	// A slow handler keeps every buffer before it full.
	slow := row{name: "backlog-5ms", Variant: waiting, backlog: deep, span: 8 * time.Second, measure: harness.rate}
	restored := workload.Variant{Records: workload.Records{Event: workload.Unique, Partitions: 1}, Backoff: true}
	return slices.Concat(
		row{name: "backlog", backlog: deep, measure: harness.whole}.inBothModes(with(once, kpipe)),
		slow.inBothModes(with(once, kpipe)),
		retry.inBothModes(with(full, kpipe, noFailures)),
		[]row{
			{name: "restore", Variant: restored, backlog: 1_000_000, entrants: with(full, kpipe), tell: harness.restore},
			{name: "redrive", backlog: 100_000, entrants: with(once, kpipe), tell: harness.redrive},
		})
}

// shapeRows each change one thing in the work of shape/usual, to find cliffs.
func shapeRows() (rows []row) {
	type records = workload.Records
	const enough = 2_000_000
	alone := with(once, kpipe)
	for _, r := range []row{
		{name: "usual", backlog: enough},
		{name: "batch", Variant: workload.Variant{Handler: workload.Batch}, backlog: enough},
		{name: "20ms-away", backlog: enough, measure: harness.distant},
		shape("20-bytes", enough, records{Size: workload.Tiny}),
		shape("900-kb", 1500, records{Size: workload.Huge}),
		shape("1-partition", enough, records{Partitions: 1}),
		shape("500-partitions", enough, records{Partitions: 500}),
		shape("hot-key", enough, records{Keys: workload.Hot}),
		shape("skewed-keys", enough, records{Keys: workload.Skewed}),
		shape("no-keys", enough, records{Event: workload.Keyless}),
		shape("zstd", enough, records{Codec: "zstd"}),
		shape("lz4", enough, records{Codec: "lz4"}),
		shape("10-headers", enough/2, records{Headers: 10}),
		shape("50-handlers", enough, records{Event: workload.Spread, Partitions: 2}),
		{name: "bundle-100", Variant: workload.Variant{Handler: workload.Bundle}, backlog: 2 * enough / workload.BundleSize},
	} {
		r.name, r.span = "shape/"+r.name, 4*time.Second
		if r.measure == nil {
			r.measure = harness.rate
		}
		rows = append(rows, r.inBothModes(alone)...)
	}
	for _, events := range []int64{200, 2000} {
		rows = append(rows, row{name: fmt.Sprint("shape/plugin-", events), backlog: events, fixed: true, entrants: alone, measure: harness.plugin})
	}
	return rows
}

func shape(name string, backlog int64, records workload.Records) row {
	return row{name: name, Variant: workload.Variant{Records: records}, backlog: backlog}
}

func tagged(tag string, rows []row) []row {
	for i := range rows {
		rows[i].tags = append(rows[i].tags, tag)
	}
	return rows
}

func (r row) inMode(transactional bool, entrants []entrant) row {
	r.Transactional, r.entrants = transactional, entrants
	if transactional {
		r.name += "/" + results.Transactional
	} else {
		r.name += "/" + results.Plain
	}
	return r
}

func (r row) inBothModes(entrants []entrant) []row {
	return []row{r.inMode(false, entrants), r.inMode(true, entrants)}
}

func (r row) variantFor(e entrant) workload.Variant {
	if e.vary != nil {
		e.vary(&r.Variant)
	}
	return r.Variant
}

// limit is the most records a second that the row's workers could handle, or 0
// if its handler does not wait.
func (r row) limit() float64 {
	if r.Wait == 0 {
		return 0
	}
	return float64(r.Workers) / r.Wait.Seconds()
}
