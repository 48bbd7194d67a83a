package schema_test

import (
	"strings"
	"testing"
)

func TestEventMistakes(t *testing.T) {
	checkMistakes(t, nil,
		refused("no topic", `message E { ^EVENT {}; }`, `p.E: event.topics: an event needs a topic; add topics: ["..."]`),
		refused("bad topics", `message E { EVENT {atomic: true topics: [^"", ^"..", ^"a b", ^"é", ^"a\nb", ^"`+strings.Repeat("x", 250)+`"]}; }`,
			`p.E: event.topics: the name is empty; use …`,
			`p.E: event.topics: ".." is reserved by Kafka; choose another name`,
			`p.E: event.topics: "a b" contains ' '; use only a-z, A-Z, 0-9, ".", "_" and "-"`,
			`p.E: event.topics: "é" contains '\u00e9'; …`,
			`p.E: event.topics: "a\nb" contains '\n'; …`,
			`p.E: event.topics: "xxx…"... is 250 bytes long; shorten it to Kafka's limit of 249`),
		refused("topic twice", `message E { EVENT {topics: ["t", ^"t"]}; }`, `p.E: event.topics: "t" is listed twice; remove one`),
		refused("several topics", `message E { ^EVENT {topics: ["a", "b"]}; }`,
			`p.E: event.topics: a failure could leave the event on only some of its 2 topics; set atomic: true …, or a dedup_id …, or atomic: false …`),
		refused("dot and underscore", `message A { EVENT {topics: "a.b"}; } message B { EVENT {^topics: "a_b"}; }`,
			`p.B: event.topics: Kafka cannot hold both topic "a_b" of p.B and topic "a.b" of p.A, …; rename one`),
		refused("two untyped events", `
			message A { EVENT {topics: "t" wire: {untyped: true}}; }
			message Typed { EVENT {topics: "t"}; }
			message B { EVENT {topics: "t" wire: {^untyped: true}}; }`,
			`p.B: event.wire.untyped: p.A is also untyped on topic "t", …; remove untyped from one, or give it another topic`),
		refused("compacted by its id alone", `message E { EVENT {topics: "t" dedup_id: "id" ^compacted: true}; string id = 1; }`,
			`p.E: event.compacted: Kafka keeps the latest record of each key, so the event must name its key; add key: "..."`),
		refused("compacted by a bad key", `message E { EVENT {topics: "t" ^key: "id" compacted: true}; }`, `p.E: event.key: p.E has no field "id"; …`),
		refused("event and bundle", `message E { EVENT {topics: "t"}; ^BUNDLE {}; }`,
			`p.E: bundle: a message cannot be both an event and a bundle; remove one of the two options`),
		refused("nested message", `message Outer { message E { ^EVENT {}; } }`, `p.Outer.E: event.topics: an event needs a topic; …`),
	)
}

func TestPathMistakes(t *testing.T) {
	path := func(option, want string) mistakeCase {
		name, _, _ := strings.Cut(option, ":")
		return refused(option, `
			message Meta { string id = 1; }
			enum Kind { KIND_UNSPECIFIED = 0; }
			message E {
				EVENT {topics: "t" ^`+option+`};
				string order_id = 1; Meta meta = 2; repeated Meta metas = 3; repeated string tags = 4; map<string, Meta> by_id = 5;
				bool flag = 6; double ratio = 7; float share = 8; Kind kind = 9; int64 number = 10;
				oneof choice { string left = 11; Meta right = 12; }
			}`, "p.E: event."+name+": "+want)
	}
	const wantKey, wantSingular = "; name a string, bytes or integer field", " is repeated or a map, so it has no single value; name a singular field"
	checkMistakes(t, nil,
		path(`key: "nope"`, `p.E has no field "nope"; name one of its fields, …`),
		path(`key: ""`, `p.E has no field ""; …`),
		path(`key: "meta."`, `p.Meta has no field ""; …`),
		path(`key: "orderId"`, `p.E has no field "orderId"; write "order_id"`),
		path(`key: "meta.ID"`, `p.Meta has no field "ID"; write "id"`),
		path(`key: "order_id.id"`, `"order_id" has type string, so it has no field "id"; end the path there`),
		path(`key: "tags"`, `"tags"`+wantSingular),
		path(`key: "metas.id"`, `"metas"`+wantSingular),
		path(`key: "by_id.value.id"`, `"by_id"`+wantSingular),
		path(`key: "meta"`, `"meta" has type p.Meta`+wantKey),
		path(`key: "flag"`, `"flag" has type bool`+wantKey),
		path(`key: "ratio"`, `"ratio" has type double`+wantKey),
		path(`key: "share"`, `"share" has type float`+wantKey),
		path(`key: "kind"`, `"kind" has type enum p.Kind`+wantKey),
		path(`dedup_id: "nope"`, `p.E has no field "nope"; …`),
		path(`dedup_id: "tags"`, `"tags"`+wantSingular),
		path(`dedup_id: "number"`, `"number" has type int64; name a string or bytes field`),
		path(`dedup_id: "left"`, `"left" is in oneof choice, but every event needs an id; move the field out of the oneof`),
		path(`dedup_id: "right.id"`, `"right" is in oneof choice, …`),
		refused("proto2", `syntax = "proto2"; `+imports+`
			message E {
				EVENT {topics: "t" ^key: "meta.id" ^dedup_id: "id"};
				optional group Meta = 1 { optional string id = 1; }
				optional string id = 2 [default = "x"];
			}`,
			`p.E: event.key: "meta" is a group or has delimited encoding; …`,
			`p.E: event.dedup_id: "id" has a default value, …; remove the default`),
		refused("delimited", `edition = "2023"; `+imports+`
			option features.message_encoding = DELIMITED;
			message E { EVENT {topics: "t" ^key: "next.id"}; E next = 1; string id = 2; }`,
			`p.E: event.key: "next" is a group or has delimited encoding; lead the path through length-prefixed messages only`),
	)
}

func TestBundleMistakes(t *testing.T) {
	const event = `message E { EVENT {topics: "t" atomic: true}; } `
	checkMistakes(t, nil,
		refused("fields", event+`
			message Plain {}
			message B {
				BUNDLE {};
				E fine = 1;
				^string text = 2;
				^Plain plain = 3;
				^map<string, E> by_id = 4;
				^repeated B inner = 5;
			}`,
			`p.B.text: a bundle holds only events, and this field has type string; move it into an event`,
			`p.B.plain: a bundle holds only events, and p.Plain is not one; give it option (kpipe.v1.event) …`,
			`p.B.by_id: a bundle cannot hold a map, …; use a repeated field`,
			`p.B.inner: bundles do not nest; list the events of p.B here`),
		refused("empty", `message B { ^BUNDLE {}; }`, `p.B: bundle: a bundle needs a field; …`),
		refused("extensions", `edition = "2023"; `+imports+event+`message B { ^BUNDLE {}; E e = 1; extensions 10 to 20; }`,
			`p.B: bundle: events in a bundle's extensions would not be written; remove the extension range`),
		refused("not atomic", event+`message B { BUNDLE {^atomic: false}; E e = 1; }`,
			`p.B: bundle.atomic: false cannot hold, because event p.E is atomic; remove one of the two`),
	)
}
