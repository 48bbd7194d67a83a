package schema_test

import (
	"strings"
	"testing"
)

const events = `
	message E { EVENT {topics: "t" dedup_id: "id"}; string id = 1; }
	message NoID { EVENT {topics: "u"}; }
	message Wide { EVENT {topics: ["a", "b"] atomic: true}; }
	message B { BUNDLE {}; E e = 1; NoID no_id = 2; }
	message Plain {}
	message State { EVENT {topics: "t" key: "k" compacted: true}; int64 k = 1; }
`

// consumer returns the events above and a service S of group g.
func consumer(rpcs string) string {
	return events + `service S { CONSUMER {group: "g"}; ` + rpcs + ` }`
}

func TestServiceMistakes(t *testing.T) {
	const rpc = ` rpc R(E) returns (EMPTY); }`
	checkMistakes(t, nil,
		refused("no group", events+`service S { ^CONSUMER {};`+rpc, `p.S: consumer.group: a consumer needs a group; add group: "..."`),
		refused("bad group", events+`service S { CONSUMER {^group: "a/b"};`+rpc, `p.S: consumer.group: "a/b" contains '/'; use only …`),
		refused("shared group", events+`service S { CONSUMER {group: "g"};`+rpc+`service T { CONSUMER {^group: "g"};`+rpc,
			`p.T: consumer.group: "g" is also the group of p.S, …; choose another group, or merge the services`),
		refused("no concurrency", events+`service S { CONSUMER {group: "g" ^concurrency: 0};`+rpc,
			`p.S: consumer.concurrency: 0 is out of range; use 1 to 100000, or leave it out for 64`),
		refused("too much concurrency", events+`service S { CONSUMER {group: "g" ^concurrency: 100001};`+rpc,
			`p.S: consumer.concurrency: 100001 is out of range; …`),
		refused("no rpc", `service S { ^CONSUMER {group: "g"}; }`, `p.S: consumer: a consumer needs an rpc; add one that takes an event`),
		refused("no consumer option", events+`service S { rpc R(E) returns (EMPTY) { ^HANDLER {}; } }`,
			`p.S.R: handler: S is not a consumer, so this rpc would never run; give the service option (kpipe.v1.consumer) …`),
		refused("signatures", consumer(`
			^rpc A(Plain) returns (EMPTY);
			^rpc Bundled(B) returns (EMPTY);
			^rpc C(E) returns (Plain);
			^rpc D(stream NoID) returns (EMPTY);
			^rpc F(Wide) returns (stream E) { HANDLER {topic: "a"}; }`),
			`p.S.A: its input p.Plain is not an event; give it option (kpipe.v1.event) …`,
			`p.S.Bundled: its input p.B is a bundle, whose events arrive one by one; take one of them`,
			`p.S.C: its result p.Plain is neither an event nor a bundle; …, or return google.protobuf.Empty`,
			`p.S.D: a handler is called once for each event; remove "stream", …`,
			`p.S.F: a handler is called once for each event; …`),
		refused("two handlers", consumer(`rpc R(E) returns (EMPTY); ^rpc Again(E) returns (NoID);`),
			`p.S.Again: rpc R already handles p.E on topic "t"; merge the two, or move one to another service`),
		refused("topics not chosen", consumer(`^rpc R(Wide) returns (EMPTY); ^rpc Q(Wide) returns (EMPTY);`),
			`p.S.R: handler.topic: p.Wide has the topics ["a" "b"]; choose one with option (kpipe.v1.handler) = {topic: "a"}`,
			`p.S.Q: handler.topic: …`),
		refused("dedup without an id", consumer(`rpc R(NoID) returns (EMPTY) { HANDLER {^dedup: {}}; }`),
			`p.S.R: handler.dedup: p.NoID has no valid dedup_id to compare; give the event one, or remove dedup`),
		refused("not atomic, with an atomic result", consumer(`rpc R(E) returns (Wide) { HANDLER {^atomic: false}; }`),
			`p.S.R: handler.atomic: false cannot hold: …because rpc R returns Wide, and event p.Wide is atomic; remove one of the two`),
		refused("not atomic, beside an atomic rpc", consumer(`
			rpc R(E) returns (EMPTY) { HANDLER {^atomic: false}; }
			rpc Q(NoID) returns (EMPTY) { HANDLER {atomic: true}; }`),
			`p.S.R: handler.atomic: false cannot hold: the whole service is transactional, because rpc Q is atomic; …`),
		refused("rate for each key, without keys", consumer(`rpc R(NoID) returns (EMPTY) { HANDLER {rate_limit: {per_second: 1 ^per_key: true}}; }`),
			`p.S.R: handler.rate_limit.per_key: p.NoID has no valid key or dedup_id, …; give the event a key, or remove per_key`),
		refused("rate for each key, without an event", consumer(`^rpc R(Plain) returns (EMPTY) { HANDLER {rate_limit: {per_second: 1 per_key: true}}; }`),
			`p.S.R: its input p.Plain is not an event; …`),
		refused("delays on a shared topic", consumer(`
			rpc R(E) returns (EMPTY) { HANDLER {^delay: "1m"}; }
			rpc Alone(NoID) returns (EMPTY) { HANDLER {delay: "1m"}; }
			rpc Q(State) returns (EMPTY) { HANDLER {^delay: "1m"}; }`),
			`p.S.R: handler.delay: a delayed record waits in its partition, and would hold up rpc Q, which also reads topic "t"; move one of the two to another service`,
			`p.S.Q: handler.delay: …would hold up rpc R, …`),
		refused("a bad event is reported once", `
			message E { EVENT {^topics: "a b"}; }
			service S { CONSUMER {group: "g"}; rpc R(E) returns (E); }
			service T { CONSUMER {group: "h"}; rpc R(E) returns (E); }`, `p.E: event.topics: "a b" contains …`),
	)
}

func TestAtMostOnceMistakes(t *testing.T) {
	const fix = ", but the service is at_most_once; remove one of the two"
	once := func(rpc, want string) mistakeCase {
		return refused(rpc, events+`message Atomic { BUNDLE {atomic: true}; E e = 1; } message Holder { BUNDLE {}; Wide wide = 1; }
			service S { CONSUMER {group: "g" at_most_once: true}; `+rpc+` }`, "p.S.R: "+want+fix)
	}
	checkMistakes(t, nil,
		once(`rpc R(E) returns (B) { HANDLER {^atomic: true}; }`, `handler.atomic: an atomic rpc runs again until its transaction commits`),
		once(`^rpc R(E) returns (Wide);`, `its result needs a transactional service, because event p.Wide is atomic`),
		once(`^rpc R(E) returns (Holder);`, `its result needs a transactional service, because event p.Wide is atomic`),
		once(`^rpc R(E) returns (Atomic);`, `its result needs a transactional service, because bundle p.Atomic is atomic`),
		once(`rpc R(E) returns (B) { HANDLER {^retry: {}}; }`, `handler.retry: a retry runs a record again`),
		once(`rpc R(E) returns (B) { HANDLER {^dedup: {}}; }`, `handler.dedup: dedup is for records that can run again`),
		once(`rpc R(E) returns (B) { HANDLER {^batch: {}}; }`, `handler.batch: a batch that fails is split and run again`),
	)
}

func TestHandlerOptionMistakes(t *testing.T) {
	option := func(text, want string) mistakeCase {
		return refused(text, consumer(`rpc R(E) returns (B) { HANDLER {`+text+`}; }`), "p.S.R: handler."+want)
	}
	checkMistakes(t, nil,
		option(`^topic: "u"`, `topic: "u" is not a topic of p.E; use one of ["t"]`),
		option(`^timeout: "30"`, `timeout: "30" is not a duration; write a number and a unit, …`),
		option(`^timeout: ""`, `timeout: "" is not a duration; …`),
		option(`^timeout: "0s"`, `timeout: "0s" is out of range; use more than zero and at most ten years, or leave it out for 30s`),
		option(`^timeout: "87601h"`, `timeout: "87601h" is out of range; …`),
		option(`retry: {^max_attempts: 0}`, `retry.max_attempts: 0 is out of range; use 1 to …, or leave it out for 10`),
		option(`retry: {^initial_backoff: "-1s"}`, `retry.initial_backoff: "-1s" is out of range; …`),
		option(`retry: {^max_backoff: "soon"}`, `retry.max_backoff: "soon" is not a duration; …`),
		option(`retry: {^initial_backoff: "2m"}`, `retry.initial_backoff: 2m0s is above the default max_backoff of 1m0s; set max_backoff too`),
		option(`retry: {^max_backoff: "100ms"}`, `retry.max_backoff: 100ms is below the default initial_backoff of 250ms; set initial_backoff too`),
		option(`retry: {initial_backoff: "2s" ^max_backoff: "1s"}`, `retry.max_backoff: 1s is below the initial_backoff of 2s; …`),
		option(`retry: {^multiplier: 0}`, `retry.multiplier: 0 is out of range; use a finite number of 1 or more, or leave it out for 2`),
		option(`retry: {^multiplier: 0.99}`, `retry.multiplier: 0.99 is out of range; …`),
		option(`retry: {^multiplier: nan}`, `retry.multiplier: NaN is out of range; …`),
		option(`retry: {^multiplier: inf}`, `retry.multiplier: +Inf is out of range; …`),
		option(`retry: {max_attempts: 3 ^forever: true}`, `retry.forever: true contradicts max_attempts; remove one of the two`),
		option(`batch: {^max_size: 0}`, `batch.max_size: 0 is out of range; use 1 to 100000, or leave it out for 100`),
		option(`batch: {^max_size: 100001}`, `batch.max_size: 100001 is out of range; …`),
		option(`batch: {^max_wait: "-1ns"}`, `batch.max_wait: "-1ns" is out of range; use zero or more and at most ten years, or leave it out for 100ms`),
		option(`batch: {^max_wait: "100"}`, `batch.max_wait: "100" is not a duration; …`),
		option(`^rate_limit: {burst: 5}`, `rate_limit.per_second: a rate limit needs a rate; add per_second, with a number from 0.000001 to 1e9`),
		option(`rate_limit: {^per_second: 0}`, `rate_limit.per_second: 0 is out of range; use a number from 0.000001 to 1e9, or remove rate_limit`),
		option(`rate_limit: {^per_second: 0.0000009}`, `rate_limit.per_second: 9e-07 is out of range; …`),
		option(`rate_limit: {^per_second: 1000000001}`, `rate_limit.per_second: 1.000000001e+09 is out of range; …`),
		option(`rate_limit: {^per_second: nan}`, `rate_limit.per_second: NaN is out of range; …`),
		option(`rate_limit: {^per_second: inf}`, `rate_limit.per_second: +Inf is out of range; …`),
		option(`rate_limit: {per_second: 500 ^burst: 0}`, `rate_limit.burst: 0 is out of range; use 1 to …, or leave it out for 5`),
		option(`^delay: "0s"`, `delay: "0s" is out of range; use more than zero and …`),
		option(`^delay: "1d"`, `delay: "1d" is not a duration; …`),
		option(`dedup: {^window: "7d"}`, `dedup.window: "7d" is not a duration; …(there is none for days)`),
		option(`dedup: {^max_ids: -1}`, `dedup.max_ids: -1 is out of range; use 1 to 100000000, or leave it out for 1000000`),
		option(`^dead_letter_topic: ""`, `dead_letter_topic: the name is empty; …`),
		option(`^dead_letter_topic: "a:b"`, `dead_letter_topic: "a:b" contains ':'; …`),
		option(`^dead_letter_topic: "t"`, `dead_letter_topic: "t" is a topic of p.E, which this service takes or returns, …; name a topic of their own`),
		option(`^dead_letter_topic: "u"`, `dead_letter_topic: "u" is a topic of p.NoID, …`),
	)
}

func TestDerivedTopicMistakes(t *testing.T) {
	onTopic := func(length int) string {
		return `message E { EVENT {topics: "` + strings.Repeat("x", length) + `"}; } service S { CONSUMER {group: "g"}; `
	}
	checkMistakes(t, nil,
		refused("long helper", onTopic(240)+`^rpc R(E) returns (EMPTY); }`,
			`p.S.R: its helper topic, <group>.<topic>.redrive, would have 250 characters, and Kafka allows 249; shorten the group or the topic`),
		refused("long dead-letter topic", onTopic(246)+`^^rpc R(E) returns (EMPTY); }`,
			`p.S.R: handler.dead_letter_topic: the default, <topic>.DLT, would have 250 characters, …; shorten the topic`,
			`p.S.R: its helper topic, …`),
		refused("reads its own dead letters", `message Dead { EVENT {topics: "t.DLT"}; }`+
			consumer(`^rpc R(E) returns (EMPTY); rpc Q(Dead) returns (EMPTY);`),
			`p.S.R: handler.dead_letter_topic: "t.DLT" is a topic of p.Dead, …`),
		refused("dead letters in a helper", consumer(`^rpc R(E) returns (EMPTY) { HANDLER {dead_letter_topic: "g.t.retry"}; }`),
			`p.S.R: topic "g.t.retry" (the state of group "g" on "t") is also topic "g.t.retry" of p.S.R; rename a topic or a group`),
		refused("an event in the dedup topic", `message A { EVENT {topics: "g.t.dedup"}; }`+consumer(`^rpc R(E) returns (EMPTY);`),
			`p.S.R: topic "g.t.dedup" (the state of group "g" on "t") is also topic "g.t.dedup" of p.A; …`),
		refused("an event beside the redrive topic", `message A { EVENT {topics: "g_t_redrive"}; }`+consumer(`^rpc R(E) returns (EMPTY);`),
			`p.S.R: Kafka cannot hold both topic "g.t.redrive" (…) and topic "g_t_redrive" of p.A, …`),
		refused("two groups, one helper", `
			message A { EVENT {topics: "b.c"}; } service S { CONSUMER {group: "a"}; rpc R(A) returns (EMPTY); }
			message B { EVENT {topics: "c"}; } service T { CONSUMER {group: "a.b"}; ^rpc R(B) returns (EMPTY); }`,
			`p.T.R: topic "a.b.c.redrive" (the state of group "a.b" on "c") is also … (the state of group "a" on "b.c"); …`),
	)
}
