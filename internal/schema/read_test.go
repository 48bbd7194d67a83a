package schema_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/schema"
)

func readService(t *testing.T, source string) *schema.Service {
	t.Helper()
	service, err := schema.ReadService(compile(t, source).Services().ByName("S"))
	if err != nil {
		t.Fatal(err)
	}
	return service
}

func readOutput(t *testing.T, source string, name protoreflect.Name) *schema.Output {
	t.Helper()
	output, err := schema.ReadOutput(compile(t, source).Messages().ByName(name))
	if err != nil {
		t.Fatal(err)
	}
	return output
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("\n got %+v\nwant %+v", got, want)
	}
}

// settings strips a service and its first handler of their descriptors.
func settings(s *schema.Service) (schema.Service, schema.Handler) {
	service, handler := *s, *s.Handlers[0]
	service.Descriptor, service.Handlers = nil, nil
	handler.Method, handler.Input = nil, nil
	return service, handler
}

func TestDefaults(t *testing.T) {
	s := readService(t, consumer(`rpc R(E) returns (EMPTY); rpc Q(NoID) returns (EMPTY);`))
	service, handler := settings(s)
	equal(t, service, schema.Service{Group: "g", Concurrency: 64, Ordering: schema.OrderByKey})
	equal(t, handler, schema.Handler{
		Topic: "t", Timeout: 30 * time.Second,
		Retry: schema.Retry{MaxAttempts: 10, InitialBackoff: 250 * time.Millisecond, MaxBackoff: time.Minute, Multiplier: 2},
		Dedup: &schema.Dedup{Window: 24 * time.Hour, MaxIDs: 1_000_000},
	})
	equal(t, s.Handlers[1].Dedup, nil)
}

func TestEveryOptionIsRead(t *testing.T) {
	s := readService(t, `
		message E {
			EVENT {topics: ["a", "b"] key: "next.next.number" dedup_id: "next.id" atomic: true wire: {untyped: true} compacted: true};
			E next = 1; optional bytes id = 2; oneof choice { sfixed32 number = 3; }
		}
		service S {
			CONSUMER {group: "g" concurrency: 100000 ordering: ORDERING_NONE skip_unknown_events: true};
			rpc R(E) returns (EMPTY) {
				HANDLER {
					topic: "b" atomic: true timeout: "1h30m" dead_letter_topic: "dead" dedup: {window: "72h" max_ids: 5}
					retry: {max_attempts: 1 initial_backoff: "1.5s" max_backoff: "1500ms" multiplier: 1 in_place: true}
					batch: {max_size: 100000 max_wait: "0s"} rate_limit: {per_second: 0.5 burst: 7 per_key: true} delay: "15m"
				};
			}
			rpc OtherTopic(E) returns (EMPTY) { HANDLER {topic: "a" dead_letter_topic: "dead"}; }
		}`)
	service, handler := settings(s)
	equal(t, service, schema.Service{Group: "g", Concurrency: 100_000, Ordering: schema.Unordered, SkipUnknownEvents: true})
	equal(t, handler, schema.Handler{
		Topic: "b", Atomic: true, Timeout: 90 * time.Minute, DeadLetterTopic: "dead",
		Retry: schema.Retry{MaxAttempts: 1, InitialBackoff: 1500 * time.Millisecond, MaxBackoff: 1500 * time.Millisecond, Multiplier: 1, InPlace: true},
		Batch: &schema.Batch{MaxSize: 100_000}, RateLimit: &schema.RateLimit{PerSecond: 0.5, Burst: 7, PerKey: true}, Delay: 15 * time.Minute,
		Dedup: &schema.Dedup{Window: 72 * time.Hour, MaxIDs: 5},
	})
	e := s.Handlers[0].Input
	equal(t, fmt.Sprintln(e.Topics, e.Key, e.DedupID, e.Atomic, e.Untyped, e.Compacted), "[a b] next.next.number next.id true true true\n")
}

func handlerOf(t *testing.T, input, option string) *schema.Handler {
	t.Helper()
	return readService(t, consumer(`rpc R(`+input+`) returns (EMPTY) { HANDLER {`+option+`}; }`)).Handlers[0]
}

func TestBatchDefaults(t *testing.T) {
	equal(t, handlerOf(t, "E", "batch: {}").Batch, &schema.Batch{MaxSize: 100, MaxWait: 100 * time.Millisecond})
}

func TestDefaultBurst(t *testing.T) {
	for rate, burst := range map[float64]int{0.000001: 1, 199: 1, 200: 2, 1e9: 10_000_000} {
		for _, keyed := range []string{"E", "State"} {
			got := handlerOf(t, keyed, fmt.Sprintf("rate_limit: {per_second: %f per_key: true}", rate)).RateLimit
			equal(t, got, &schema.RateLimit{PerSecond: rate, Burst: burst, PerKey: true})
		}
	}
}

func TestWhoRetriesForever(t *testing.T) {
	for _, c := range []struct {
		input, option string
		forever       bool
	}{
		{"E", "", false},
		{"E", "retry: {forever: true}", true},
		{"State", "", true},
		{"State", `retry: {max_backoff: "5s"}`, true},
		{"State", "retry: {forever: false}", false},
		{"State", "retry: {max_attempts: 10}", false},
		{"State", "retry: {max_attempts: 10 forever: false}", false},
	} {
		if got := handlerOf(t, c.input, c.option).Retry; got.Forever != c.forever || !got.Forever && got.MaxAttempts != 10 {
			t.Errorf("%s with {%s}: %+v", c.input, c.option, got)
		}
	}
}

func TestAtMostOnce(t *testing.T) {
	s := readService(t, events+`service S {
		CONSUMER {group: "g" at_most_once: true};
		rpc WithID(E) returns (B) { HANDLER {atomic: false rate_limit: {per_second: 1}}; }
		rpc Compacted(State) returns (EMPTY);
		rpc AtomicInput(Wide) returns (EMPTY) { HANDLER {topic: "a" delay: "1s"}; }
	}`)
	mode, why := s.Mode()
	equal(t, fmt.Sprintln(s.AtMostOnce, len(s.Handlers), mode, why), "true 3 at-most-once it sets at_most_once\n")
	for _, h := range s.Handlers {
		if h.Dedup != nil || h.Retry.MaxAttempts != 1 || h.Retry.Forever {
			t.Errorf("%s: %+v, %+v", h.Method.Name(), h.Dedup, h.Retry)
		}
	}
}

func TestOrderings(t *testing.T) {
	for name, want := range map[string]schema.Ordering{"KEY": schema.OrderByKey, "PARTITION": schema.OrderByPartition, "NONE": schema.Unordered} {
		s := readService(t, events+`service S { CONSUMER {group: "g" ordering: ORDERING_`+name+`}; rpc R(E) returns (EMPTY); }`)
		equal(t, s.Ordering, want)
	}
}

func TestKeyTypes(t *testing.T) {
	for kind := range strings.FieldsSeq("string bytes int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64") {
		output := readOutput(t, `message E { EVENT {topics: "t" key: "k"}; `+kind+` k = 1; }`, "E")
		equal(t, output.Parts[0].Event.Key[0].Kind().String(), kind)
	}
}

func TestBundlePartsFollowFieldNumbers(t *testing.T) {
	output := readOutput(t, events+`message M { BUNDLE {}; repeated E last = 9; oneof o { NoID second = 2; E first = 1; } }`, "M")
	var got []string
	for _, part := range output.Parts {
		got = append(got, fmt.Sprint(part.Field.Name(), " ", part.Event.Message.Name()))
	}
	equal(t, got, []string{"first E", "second NoID", "last E"})
}

func TestServiceMode(t *testing.T) {
	for rpcs, want := range map[string]string{
		`rpc R(NoID) returns (E);`:                              "at-least-once: nothing that it does is atomic and no input has a dedup_id",
		`rpc R(Wide) returns (EMPTY) { HANDLER {topic: "a"}; }`: "at-least-once: nothing that it does is atomic and no input has a dedup_id",
		`rpc R(E) returns (B) { HANDLER {atomic: false}; }`:     "idempotent: event p.E has a dedup_id",
		`rpc Q(NoID) returns (B); rpc R(E) returns (B);`:        "idempotent: event p.E has a dedup_id; the input of rpc Q has none, so it is handled at least once",
		`rpc R(E) returns (B) { HANDLER {atomic: true}; }`:      "transactional: rpc R is atomic",
		`rpc Q(E) returns (B); rpc R(NoID) returns (Wide);`:     "transactional: rpc R returns Wide, and event p.Wide is atomic",
	} {
		mode, why := readService(t, consumer(rpcs)).Mode()
		equal(t, fmt.Sprintf("%v: %s", mode, why), want)
	}
}

func TestOutputMode(t *testing.T) {
	for body, want := range map[string]string{
		`EVENT {topics: ["x", "y"] atomic: false};`:                "at-least-once: event p.M is not atomic and has no dedup_id",
		`EVENT {topics: ["x", "y"] dedup_id: "id"}; bytes id = 1;`: "idempotent: event p.M has a dedup_id",
		`EVENT {topics: ["x", "y"] atomic: true};`:                 "transactional: event p.M is atomic",
		`BUNDLE {atomic: false}; E e = 1; NoID no_id = 2;`:         "at-least-once: event p.NoID is not atomic and has no dedup_id",
		`BUNDLE {}; E e = 1;`:                                      "idempotent: every event of bundle p.M has a dedup_id",
		`BUNDLE {atomic: true}; E e = 1;`:                          "transactional: bundle p.M is atomic",
		`BUNDLE {}; E e = 1; Wide wide = 2;`:                       "transactional: event p.Wide is atomic",
	} {
		output := readOutput(t, events+`message M { `+body+` }`, "M")
		mode, why := output.Mode()
		equal(t, fmt.Sprintf("%v: %s", mode, why), want)
		equal(t, output.Atomic, mode == schema.Transactional)
	}
}

func TestReadRefuses(t *testing.T) {
	file := compile(t, `
		message Plain {}
		message A { EVENT {topics: "t" wire: {untyped: true}}; }
		message B { EVENT {topics: "t" wire: {untyped: true} key: "nope"}; }
		service Grpc { rpc R(Plain) returns (Plain); }
		service S { CONSUMER {group: "g"}; rpc R(A) returns (EMPTY); rpc Q(B) returns (EMPTY); }`)
	_, plain := schema.ReadOutput(file.Messages().ByName("Plain"))
	_, grpc := schema.ReadService(file.Services().ByName("Grpc"))
	_, inputs := schema.ReadService(file.Services().ByName("S"))
	for want, err := range map[string]error{
		"p.Plain: is neither an event nor a bundle; give it": plain,
		"p.Grpc: is not a consumer; give the service":        grpc,
		`p.A is also untyped on topic "t"`:                   inputs,
		`p.B has no field "nope"`:                            inputs,
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q in it", err, want)
		}
	}
}

func TestNames(t *testing.T) {
	n := schema.Names{Prefix: "stg.", Topics: map[string]string{"t": "T", "dead": "D"}, Groups: map[string]string{"g": "G"}}
	equal(t, []string{n.Topic("t"), n.Topic("g"), n.Group("g"), n.Group("t")}, []string{"stg.T", "stg.g", "stg.G", "stg.t"})
	equal(t, n.Helper("g", "t", "dedup"), "stg.G.T.dedup")
	equal(t, n.DeadLetterTopic(&schema.Handler{Topic: "t"}), "stg.T.DLT")
	equal(t, n.DeadLetterTopic(&schema.Handler{Topic: "t", DeadLetterTopic: "dead"}), "stg.D")
	equal(t, schema.Names{}.Helper("g", "t", "retry"), "g.t.retry")
}

func TestRenamingOntoAHelperIsRefused(t *testing.T) {
	s := readService(t, consumer(`rpc R(E) returns (NoID) { HANDLER {dead_letter_topic: "dead"}; } rpc Q(Wide) returns (EMPTY) { HANDLER {topic: "a"}; }`))
	equal(t, schema.Names{Prefix: "stg."}.Check(s), nil)
	for _, topic := range []string{"u", "dead", "a"} {
		for _, name := range []string{"g.t.dedup", "g.t.retry", "g.t.redrive", "g_t.retry"} {
			err := schema.Names{Prefix: "stg.", Topics: map[string]string{topic: name}}.Check(s)
			if want := "topic stg." + name + " clashes with stg.g.t."; err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%s: got %v, want %q in it", topic, err, want)
			}
		}
	}
	// With this prefix, only the longest helper is too long.
	if err := (schema.Names{Prefix: strings.Repeat("x", 239)}).Check(s); err == nil || !strings.Contains(err.Error(), "g.t.redrive") {
		t.Errorf("a long prefix: %v", err)
	}
}

func TestLongestNames(t *testing.T) {
	equal(t, schema.CheckName("aZ09._-"+strings.Repeat("x", 242)), nil)
	s := readService(t, `message E { EVENT {topics: "`+strings.Repeat("x", 239)+`"}; } service S { CONSUMER {group: "g"}; rpc R(E) returns (EMPTY); }`)
	equal(t, len(schema.Names{}.Helper(s.Group, s.Handlers[0].Topic, "redrive")), 249)
}

func TestDefaultBurstFillsABatch(t *testing.T) {
	for rate, burst := range map[float64]int{0.5: 1, 20: 20, 500: 50, 10_000: 100} {
		got := handlerOf(t, "E", fmt.Sprintf("batch: {max_size: 50} rate_limit: {per_second: %f}", rate)).RateLimit
		equal(t, got, &schema.RateLimit{PerSecond: rate, Burst: burst})
	}
}
