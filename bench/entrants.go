package main

import (
	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// program is a directory of programs/ or, if it is in Java, a module of peers/.
type program struct {
	name string
	java bool
	// parks says that an unfinished order behind its offset may be in kpipe's retry topic.
	parks bool
	// commitsRanges says that it notes finished orders past its offset in the commit's metadata.
	commitsRanges bool
}

// entrant is a program with its settings.
type entrant struct {
	name    string
	program program
	class   results.Class
	// about gives its settings, and any guarantee that is weaker than kpipe's.
	about  string
	effort effort
	// vary changes the row's work for this entrant, if it is not nil.
	vary func(*workload.Variant)
}

// effort is the time that a row spends on an entrant. -thorough gives full effort to all.
type effort int

const (
	full  effort = iota
	once         // one run, for an entrant that no target rests on
	brief        // one short run, for one that is far behind
)

// The Java peers' settings are in peers/, and mostly in Job.java.
var (
	springProgram   = program{name: "spring", java: true}
	streamsProgram  = program{name: "streams", java: true}
	parallelProgram = program{name: "parallel", java: true, commitsRanges: true}

	kpipe = entrant{name: "kpipe", program: program{name: "kpipe", parks: true}, class: results.Subject,
		about: "generated code, default settings but for concurrency, metrics on"}
	noDedup = entrant{name: results.NoDedup, program: kpipe.program, class: results.Reference,
		about: "kpipe, on orders without a dedup id", vary: func(v *workload.Variant) { v.Event = workload.Typed }}
	noFailures = entrant{name: results.NoFailures, program: kpipe.program, class: results.Reference,
		about: "kpipe, with a handler that never fails", vary: func(v *workload.Variant) { v.Failures = workload.NoFailures }}
	bare = entrant{name: results.Bare, program: program{name: "bare"}, class: results.Reference,
		about: "kpipe's batched client with no engine; GOGC=400, one reused message, no UTF-8 check"}
	confluent = entrant{name: "confluent", program: program{name: "confluent"}, class: results.Reference,
		about: "a Poll and Produce loop on confluent-kafka-go; GOGC=400, no delivery reports, one commit a second"}

	spring = entrant{name: "spring", program: springProgram, class: results.Default,
		about: "Spring Kafka's record listener. WEAKER when plain: it commits without waiting for its sends, and reads uncommitted records"}
	springTuned = entrant{name: "spring-tuned", program: springProgram, class: results.Tuned,
		about: "Spring Kafka's batch listener, which awaits its sends; " + threadTuning + ", max.poll.records=10000 to compute; " +
			"to publish, linger.ms=0 and 64 producers at most"}
	streams = entrant{name: "streams", program: streamsProgram, class: results.Default,
		about: "Kafka Streams, exactly_once_v2 when transactional. WEAKER when plain: it reads uncommitted records"}
	streamsTuned = entrant{name: "streams-tuned", program: streamsProgram, class: results.Tuned,
		about: "Kafka Streams; " + threadTuning + " and, in transactions, commit.interval.ms=10"}
	parallel = entrant{name: "parallel", program: parallelProgram, class: results.Default,
		about: "Parallel Consumer in key order, with the row's workers or 16. WEAKER when plain: it reads uncommitted records"}
	parallelTuned = entrant{name: "parallel-tuned", program: parallelProgram, class: results.Tuned,
		about: "Parallel Consumer; the row's workers or 64, batches of 100 to compute and of 10 to wait, batch.size=262144; " +
			"works on through a transaction's commit, which comes every 500 ms, or 10 ms for latency"}
	watermill = entrant{name: "watermill", program: program{name: "watermill"}, class: results.Default,
		about: "Watermill's router. WEAKER: acks=1, no idempotence, and it reads uncommitted records"}
	watermillTuned = entrant{name: "watermill-tuned", program: watermill.program, class: results.Tuned,
		about: "Watermill's router; GOGC=400, acks=all, idempotent, read_committed"}
)

const threadTuning = "a thread for each core, or for each partition if the handler waits; batch.size=262144, but for latency linger.ms=0"

// with returns the entrants at that effort.
func with(effort effort, entrants ...entrant) []entrant {
	for i := range entrants {
		entrants[i].effort = effort
	}
	return entrants
}
