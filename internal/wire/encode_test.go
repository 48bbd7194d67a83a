package wire

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/wire/internal/gen/testpb"
)

func TestBundleGoesOutInFieldOrder(t *testing.T) {
	bundle := &testpb.Settlement{
		Order:   order(),
		Entries: []*testpb.Entry{entry("1", "a"), entry("2", "b")},
		Result:  &testpb.Settlement_Refund{Refund: entry("3", "c")},
	}
	dynamic := dynamicpb.NewMessage(bundle.ProtoReflect().Descriptor())
	proto.Merge(dynamic, bundle)
	want := []struct {
		topic, key string
		message    proto.Message
	}{
		{"stg.ledger", "c", entry("3", "c")}, {"stg.ledger", "a", entry("1", "a")}, {"stg.ledger", "b", entry("2", "b")},
		{"stg.orders", order().OrderId, order()}, {"stg.audit", order().OrderId, order()},
	}
	for _, message := range []proto.Message{bundle, dynamic} {
		batch, err := settlementEncoder().Append(nil, &Scratch{}, message, []binding.Header{{Key: "trace", Value: []byte("t")}, {Key: "null"}}, nil)
		records := slices.Collect(batch.All())
		if err != nil || len(records) != len(want) {
			t.Fatalf("%d records, %v", len(records), err)
		}
		for i, r := range records {
			got := want[i].message.ProtoReflect().New().Interface()
			headers := []string{"kpipe-type=" + string(proto.MessageName(got)), "trace=t", "null"}
			if proto.Unmarshal(r.Value(), got) != nil || !proto.Equal(got, want[i].message) || r.Topic() != want[i].topic ||
				string(r.Key()) != want[i].key || r.Partition() != record.AnyPartition || !slices.Equal(headersOf(r), headers) {
				t.Errorf("record %d: %s %q %q {%v}", i, r.Topic(), r.Key(), headersOf(r), got)
			}
		}
	}
}

func TestEmptyMessages(t *testing.T) {
	if records := encode(t, settlementEncoder(), &testpb.Settlement{}, input); len(records) != 0 {
		t.Errorf("an empty bundle gave %d records", len(records))
	}
	untyped := eventOf(&testpb.Item{}, "", "", "t")
	untyped.Untyped = true
	alone := encode(t, encoderOf(untyped), &testpb.Item{}, nil)[0]
	bundled := encode(t, settlementEncoder(), &testpb.Settlement{Result: &testpb.Settlement_Note{Note: &testpb.Item{}}}, nil)[0]
	for _, r := range []record.Record{alone, bundled} {
		if r.Value() == nil || len(r.Value()) > 0 || r.Key() != nil {
			t.Errorf("key %#v, value %#v", r.Key(), r.Value())
		}
	}
	if headers := headersOf(alone); headers != nil {
		t.Errorf("an untyped event has headers %q", headers)
	}
}

func idOf(t *testing.T, r record.Record) string {
	t.Helper()
	var got testpb.Entry
	if err := proto.Unmarshal(r.Value(), &got); err != nil {
		t.Fatal(err)
	}
	return got.GetMeta().GetId()
}

// Consumers remember derived ids across deploys, so these values must never change.
func TestDerivedIDs(t *testing.T) {
	bundle := &testpb.Settlement{
		Entries: []*testpb.Entry{entry("", "a"), entry("", "b"), entry("given", "a"), entry("", "a")},
		Result:  &testpb.Settlement_Refund{Refund: entry("", "a")},
	}
	want := []string{
		"c12bfb9d-ab11-8ea6-8451-b4d91f0ec84d",
		"da8a5928-9c57-88c6-94c8-f3fe36402752",
		"f80e2f53-deee-8cf2-89a1-35d494b48c6c",
		"given",
		"a6aea1bf-972e-8897-b7ea-a9e3ce9de655",
	}
	before, e, scratch := proto.Clone(bundle), settlementEncoder(), &Scratch{}
	for offset := range int64(2) {
		again := *input
		again.Offset = offset
		batch, err := e.Append(nil, scratch, bundle, nil, &again)
		var ids []string
		for r := range batch.All() {
			ids = append(ids, idOf(t, r))
		}
		if err != nil || !slices.Equal(ids, want) || !proto.Equal(bundle, before) {
			t.Errorf("ids %q, %v, from {%v}", ids, err, bundle)
		}
	}

	byOffset := &Origin{Group: input.Group, Topic: input.Topic, Event: input.Event, TopicID: [16]byte{9}, Partition: 4, Offset: 77}
	for _, key := range []string{"", "meta.id"} {
		const want = "e49fb5ab-291f-80fe-84bd-03e7f389d593"
		r := encode(t, encoderOf(eventOf(&testpb.Entry{}, key, "meta.id", "t")), &testpb.Entry{}, byOffset)[0]
		if idOf(t, r) != want || string(r.Key()) != want {
			t.Errorf("with key %q: id %q, key %q", key, idOf(t, r), r.Key())
		}
	}
}

func TestLargeBundleHasDistinctIDs(t *testing.T) {
	bundle := ledgerOf(30_000)
	var scratch Scratch
	batch, err := settlementEncoder().Append(nil, &scratch, bundle, nil, input)
	ids := map[string]bool{}
	for r := range batch.All() {
		ids[idOf(t, r)] = true
	}
	if err != nil || len(ids) != len(bundle.Entries) {
		t.Errorf("%d ids, %v", len(ids), err)
	}
	if scratch.encoded != nil || scratch.seen != nil {
		t.Error("the scratch keeps the memory of a large bundle")
	}
}

func ledgerOf(entries int) *testpb.Settlement {
	bundle := &testpb.Settlement{}
	for i := range entries {
		bundle.Entries = append(bundle.Entries, entry("", "account-"+strconv.Itoa(i/2)))
	}
	return bundle
}

func TestAppendRefuses(t *testing.T) {
	after := func(last *testpb.Entry) proto.Message {
		return &testpb.Settlement{Entries: []*testpb.Entry{entry("1", "a"), last}}
	}
	e := settlementEncoder()
	earlier := record.Batch(encode(t, e, &testpb.Settlement{Order: order()}, nil)[0])
	for want, message := range map[string]proto.Message{
		"cannot send wiretest.Settlement: the message is nil": nil,
		"the message is nil":                                  (*testpb.Settlement)(nil),
		"the message is a wiretest.Order":                     order(),
		"entries[1] (wiretest.Entry): the message is nil":     after(nil),
		"refund (wiretest.Entry): the message is nil":         &testpb.Settlement{Result: &testpb.Settlement_Refund{}},
		"key meta.account is missing":                         after(&testpb.Entry{}),
		"key meta.account is empty":                           after(entry("2", "")),
		"idempotency key, or to kpipe.NewID()":                after(entry("", "a")),
		"invalid UTF-8":                                       after(entry("2", "\xff")),
		"1138 bytes, but topic stg.ledger takes at most 1000": after(entry("2", strings.Repeat("a", 500))),
	} {
		batch, err := e.Append(slices.Clone(earlier), &Scratch{}, message, nil, nil)
		wantError(t, err, want)
		if !slices.Equal(batch, earlier) {
			t.Errorf("%s: the batch changed", want)
		}
	}
	_, err := e.Append(nil, &Scratch{}, &testpb.Settlement{}, []binding.Header{{Key: TypeHeader}}, nil)
	wantError(t, err, "reserved")
	_, err = encoderOf(eventOf(&testpb.Lax{}, "", "strict.id", "t")).Append(nil, &Scratch{}, &testpb.Lax{}, nil, input)
	wantError(t, err, "with dedup_id strict.id filled in", "version")
}

func TestHotPathDoesNotAllocate(t *testing.T) {
	event := eventOf(order(), "order_id", "event_id", "t")
	d, single, bundles := NewDecoder(event), encoderOf(event), settlementEncoder()
	message, bundle, value := order(), ledgerOf(10), marshal(t, order())
	var batch record.Batch
	var scratch Scratch
	var errs [3]error
	allocations := testing.AllocsPerRun(100, func() {
		_, errs[0] = d.ID(value)
		batch, errs[1] = single.Append(batch[:0], &scratch, message, nil, nil)
		batch, errs[2] = bundles.Append(batch, &scratch, bundle, nil, input)
	})
	if allocations != 0 || errs != [3]error{} {
		t.Errorf("%v allocations, errors %v", allocations, errs)
	}
}
