package wire

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire/internal/gen/testpb"
)

func compactedBy(key string) *schema.Event {
	event := eventOf(&testpb.Plain{}, key, "", "t", "audit")
	event.Compacted = true
	return event
}

func tombstoneOf(key string) binding.Tombstone {
	return binding.Tombstone{Message: (*testpb.Plain)(nil), Key: []byte(key)}
}

func TestTombstoneGoesToEveryTopic(t *testing.T) {
	untyped, keyedByID := compactedBy("text"), compactedBy("text")
	untyped.Untyped, keyedByID.DedupID = true, keyedByID.Key
	for event, headers := range map[*schema.Event][]string{
		compactedBy("text"): {"kpipe-type=wiretest.Plain", "trace=t"},
		keyedByID:           {"kpipe-type=wiretest.Plain", "trace=t"},
		untyped:             {"trace=t"},
	} {
		batch, err := encoderOf(event).Append(nil, &Scratch{}, tombstoneOf("é"), []binding.Header{{Key: "trace", Value: []byte("t")}}, nil)
		var topics []string
		for r := range batch.All() {
			topics = append(topics, r.Topic())
			if r.Value() != nil || string(r.Key()) != "é" || r.Partition() != record.AnyPartition || !slices.Equal(headersOf(r), headers) {
				t.Errorf("key %q, value %#v, partition %d, headers %q", r.Key(), r.Value(), r.Partition(), headersOf(r))
			}
		}
		if err != nil || !slices.Equal(topics, []string{"stg.t", "stg.audit"}) {
			t.Errorf("to %q, %v", topics, err)
		}
	}
}

func TestTombstoneTakesTheKeyOfAnyEvent(t *testing.T) {
	message := &testpb.Plain{Text: "é", Blob: []byte{0xff}, Child: &testpb.Plain{Sint64: -2}}
	for path := range strings.FieldsSeq("text blob int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64 child.sint64") {
		event := compactedBy(path)
		key := encode(t, encoderOf(event), message, nil)[0].Key()
		if err := NewDecoder(event).CheckKey(key); err != nil {
			t.Errorf("%s: %v", path, err)
		}
		if got := encode(t, encoderOf(event), tombstoneOf(string(key)), nil)[0].Key(); !bytes.Equal(got, key) {
			t.Errorf("%s: key %x, want %x", path, got, key)
		}
	}
}

func TestBadTombstoneKeysAreRefusedBothWays(t *testing.T) {
	for _, c := range []struct {
		event *schema.Event
		key   []byte
		want  string
	}{
		{compactedBy("text"), nil, "the key is empty; it must be the text of the event"},
		{compactedBy("blob"), []byte{}, "the key is empty"},
		{compactedBy("int32"), nil, "the key is empty"},
		{compactedBy("text"), []byte("a\xff"), "not valid UTF-8, but text is a string"},
		{compactedBy("child.sint32"), make([]byte, 8), "has 8 bytes, but child.sint32 has type sint32; write it as 4 bytes"},
		{compactedBy("fixed64"), []byte("42"), "has 2 bytes, but fixed64 has type fixed64; write it as 8 bytes"},
		{eventOf(&testpb.Plain{}, "text", "", "t"), []byte("k"), "not a compacted event"},
	} {
		wantError(t, NewDecoder(c.event).CheckKey(c.key), "tombstone", "wiretest.Plain", c.want)
		_, err := encoderOf(c.event).Append(nil, &Scratch{}, binding.Tombstone{Message: (*testpb.Plain)(nil), Key: c.key}, nil, nil)
		wantError(t, err, "cannot delete wiretest.Plain", c.want)
	}
}

func TestRefusedTombstoneLeavesTheBatch(t *testing.T) {
	event, key := compactedBy("text"), []byte("k")
	e := encoderOf(event)
	smallSecondTopic := NewEncoder(&schema.Output{Message: event.Message, Parts: []schema.Part{{Event: event}}}, func(topic string) Destination {
		return Destination{topic, map[string]int{"t": 1000, "audit": 10}[topic]}
	})
	for _, c := range []struct {
		encoder   *Encoder
		tombstone binding.Tombstone
		headers   []binding.Header
		want      string
	}{
		{e, binding.Tombstone{Key: key}, nil, "the message is nil"},
		{e, binding.Tombstone{Message: (*testpb.Item)(nil), Key: key}, nil, "the message is a wiretest.Item"},
		{e, tombstoneOf("k"), []binding.Header{{Key: "kpipe-type"}}, "reserved"},
		{smallSecondTopic, tombstoneOf("k"), nil, "topic audit takes at most 10"},
		{settlementEncoder(), binding.Tombstone{Message: (*testpb.Settlement)(nil), Key: key}, nil, "not a compacted event"},
	} {
		before := fetched(key, nil)
		batch, err := c.encoder.Append(record.Batch(slices.Clone(before)), &Scratch{}, c.tombstone, c.headers, nil)
		if wantError(t, err, c.want); !bytes.Equal(batch, before) {
			t.Errorf("%s: the batch changed", c.want)
		}
	}
}
