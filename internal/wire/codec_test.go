package wire

import (
	"bytes"
	"crypto/sha256"
	"math"
	"slices"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/kpipe-go/kpipe/internal/wire/internal/gen/testpb"
)

func nest(number protowire.Number, body string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), body))
}

// addSeeds adds encodings that two protobuf readers could disagree on.
func addSeeds(f *testing.F) {
	f.Add(marshal(f, order()))
	f.Add(marshal(f, &testpb.Plain{
		Text: "é", Blob: []byte{0xff}, Child: &testpb.Plain{Sint32: -3, Text: "k"}, Int32: -1, Int64: -2, Uint32: 3, Uint64: 4,
		Sint32: -5, Sint64: -6, Fixed32: 7, Fixed64: 8, Sfixed32: -9, Sfixed64: -10, Flag: true, Color: 7,
		Weight: new(math.Copysign(0, -1)), Count: new(int64(0)), Deltas: []int32{-1, 300}, Ratios: []float32{1.5},
		Stamps: []uint64{1}, Labels: []string{""}, Blobs: [][]byte{{}}, Children: []*testpb.Plain{{}},
		Totals: map[string]int64{"a": 1}, ByNumber: map[int32]*testpb.Plain{1: {}}, Far: "far",
	}))
	const ones = "\xff\xff\xff\xff\xff\xff\xff\xff\xff"
	for _, seed := range []string{
		"", "\x00\x00", "\x0a", "\x0a\x05a", "\x0c", "\x0e\x00",
		nest(1, "\xff"), nest(3, nest(21, "\xc3")), nest(5000, "\xff"), // not UTF-8
		"\x08\x01", nest(4, "a"), "\x95\x01abcd", // wrong wire types
		"\x20" + ones + "\x01", "\x20" + ones + "\x02", "\x40" + ones + "\x01", "\x20\x81\x00", // long varints
		"\xa0\x80\x80\x80\x80\x01\x05", "\x80\x80\x80\x80\x10\x05", // field numbers past the limit
		"\xf8\x01\x05", "\xf8\x81\x00\x05", nest(7, "\x18\x01"), // unknown fields
		"\xfb\x01\xfc\x01", "\xfb\x01\xf4\x01", // unknown groups
		nest(18, "\x80") + "\x20\x01", nest(19, "abc") + "\x20\x01", nest(20, ""), // packed numbers
		nest(24, "\x0a\x01a\x10\x01\x10\x02"), nest(24, "\x0a\x01\xff\x10\x01"), nest(24, "\x08\x00\x10\x01"), // maps
		nest(25, "\x08\x01"), nest(25, "\x08\x01\x12\x02\x20\x01\x12\x02\x28\x01"),
		nest(1, "a") + nest(1, "b"), nest(3, nest(1, "a")) + nest(3, "\x40\x03"), // merges
		nest(1, "a") + "\x18\x01", nest(1, "a") + nest(3, ""), nest(2, nest(1, "a")) + "\x18\x01" + nest(2, ""), // oneofs
		nest(2, nest(1, "a")+"\x18\x02") + nest(2, nest(1, "b")), nest(4, "\x20\x07") + nest(1, "a") + nest(4, ""),
		nest(2, "\x10\x01") + nest(2, nest(1, "a")), nest(2, ""), // required fields
		"\x09\x00\x00\x00\x00\x00\x00\x00\x80", // negative zero
	} {
		f.Add([]byte(seed))
	}
}

func FuzzCodecAgreesWithProto(f *testing.F) {
	addSeeds(f)
	kinds := []proto.Message{&testpb.Order{}, &testpb.Plain{}, &testpb.Choice{}, &testpb.Reading{}, &testpb.Lax{}}
	var codecs []codec
	for _, kind := range kinds {
		codecs = append(codecs, newCodec(kind.ProtoReflect().Descriptor()))
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		for i, kind := range kinds {
			got, want := kind.ProtoReflect().New().Interface(), kind.ProtoReflect().New().Interface()
			buffer := bytes.Clone(value)
			err, wantErr := codecs[i].unmarshal(buffer, got), proto.Unmarshal(value, want)
			clear(buffer)
			if (err == nil) != (wantErr == nil) || err == nil && !identical(t, got, want) {
				t.Fatalf("%T: decoded {%v}, %v; want {%v}, %v", kind, got, err, want, wantErr)
			}
			if err == nil {
				checkMarshal(t, &codecs[i], got)
			}
		}
	})
}

// identical is stricter than proto.Equal: it tells the two zeros apart.
func identical(t *testing.T, a, b proto.Message) bool {
	t.Helper()
	options := proto.MarshalOptions{Deterministic: true}
	first, err1 := options.Marshal(a)
	second, err2 := options.Marshal(b)
	return err1 == nil && err2 == nil && bytes.Equal(first, second) && proto.Equal(a, b)
}

func checkMarshal(t *testing.T, c *codec, message proto.Message) {
	t.Helper()
	encoded, err := c.marshal(nil, message)
	plain, wantErr := proto.Marshal(message)
	if (err == nil) != (wantErr == nil) {
		t.Fatalf("%T: encoding gave %v, want %v", message, err, wantErr)
	}
	if err != nil {
		return
	}
	// Maps have no order, so the bytes themselves may differ.
	got, want := message.ProtoReflect().New().Interface(), message.ProtoReflect().New().Interface()
	err, wantErr = proto.Unmarshal(encoded, got), proto.Unmarshal(plain, want)
	if encoded == nil || (err == nil) != (wantErr == nil) || err == nil && !identical(t, got, want) {
		t.Fatalf("%T: encoded %x, want %x", message, encoded, plain)
	}
}

func TestMarshalAgreesOnMessagesThatNoDecodeGives(t *testing.T) {
	for _, message := range []proto.Message{
		&testpb.Plain{Text: "\xff"},
		&testpb.Plain{Totals: map[string]int64{"\xff": 1}},
		&testpb.Plain{Children: []*testpb.Plain{nil}, ByNumber: map[int32]*testpb.Plain{1: nil}},
		&testpb.Choice{Pick: &testpb.Choice_Inner{}},
		&testpb.Choice{Pick: (*testpb.Choice_Name)(nil)},
		&testpb.Lax{Strict: &testpb.Strict{}},
		dynamicpb.NewMessage(order().ProtoReflect().Descriptor()),
	} {
		c := newCodec(message.ProtoReflect().Descriptor())
		checkMarshal(t, &c, message)
	}
}

// readSpy counts the calls that reach vtprotobuf.
type readSpy struct {
	*testpb.Order
	reads int
}

func (s *readSpy) UnmarshalVT(b []byte) error { s.reads++; return s.Order.UnmarshalVT(b) }

func (s *readSpy) UnmarshalVTUnsafe(b []byte) error { s.reads++; return s.Order.UnmarshalVTUnsafe(b) }

func TestDecodeUsesVTAndReplacesTheMessage(t *testing.T) {
	into := &readSpy{Order: order()}
	withNewField := append(marshal(t, order()), nest(99, "new")...)
	if err := NewDecoder(eventOf(order(), "", "")).Decode(withNewField, into); err != nil || into.reads != 1 || len(into.Items) != 3 {
		t.Errorf("%v after %d calls of UnmarshalVT: %v", err, into.reads, into.Order)
	}
}

type writeSpy struct {
	*testpb.Plain
	writes int
}

func (s *writeSpy) MarshalToSizedBufferVT(b []byte) (int, error) {
	s.writes++
	return s.Plain.MarshalToSizedBufferVT(b)
}

func TestAppendUsesVT(t *testing.T) {
	message := &writeSpy{Plain: &testpb.Plain{Text: "k"}}
	r := encode(t, encoderOf(eventOf(message, "", "", "t")), message, nil)[0]
	if message.writes != 1 || string(r.Value()) != nest(1, "k") {
		t.Errorf("%x after %d calls of MarshalToSizedBufferVT", r.Value(), message.writes)
	}
}

func TestDecodeRefusesDeepNesting(t *testing.T) {
	deep := &testpb.Plain{}
	for range protowire.DefaultRecursionLimit {
		deep = &testpb.Plain{Child: deep}
	}
	err := NewDecoder(eventOf(deep, "", "")).Decode(marshal(t, deep), &testpb.Plain{})
	wantError(t, err, "cannot decode wiretest.Plain", "recursion")
}

func TestID(t *testing.T) {
	d := NewDecoder(eventOf(&testpb.Entry{}, "", "meta.id"))
	sum := sha256.Sum256([]byte("abc"))
	value := slices.Concat(marshal(t, entry("old", "")), marshal(t, entry("abc", "")), marshal(t, entry("", "x")))
	if id, err := d.ID(value); err != nil || id != ID(sum[:16]) {
		t.Errorf("got %x, %v", id, err)
	}
	for value, want := range map[string]string{
		"":                             "wiretest.Entry: dedup_id meta.id is empty",
		nest(1, "\x0a\x01a\x0a\x00"):   "dedup_id meta.id is empty",
		nest(1, "\x0a\x01a") + "\x10":  "not valid protobuf",
		nest(1, "\x0a\x01a\x12\x05ab"): "not valid protobuf",
	} {
		_, err := d.ID([]byte(value))
		wantError(t, err, want)
	}
}

func TestGrowingABytesFieldChangesNoOther(t *testing.T) {
	var got testpb.Plain
	value := nest(2, "blob") + nest(1, "text")
	if err := NewDecoder(eventOf(&got, "", "")).Decode([]byte(value), &got); err != nil {
		t.Fatal(err)
	}
	if got.Blob = append(got.Blob, "......"...); got.Text != "text" {
		t.Errorf("the text became %q", got.Text)
	}
}
