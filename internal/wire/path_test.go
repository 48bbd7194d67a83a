package wire

import (
	"bytes"
	"encoding/binary"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire/internal/editions/gen/editionspb"
	"github.com/kpipe-go/kpipe/internal/wire/internal/gen/testpb"
)

// reflectedKey reads a key from a decoded message. It is empty if there is none.
func reflectedKey(message protoreflect.Message, path schema.FieldPath) []byte {
	value := protoreflect.ValueOfMessage(message)
	for _, field := range path {
		if field.HasPresence() && !value.Message().Has(field) {
			return nil
		}
		value = value.Message().Get(field)
	}
	if text, ok := value.Interface().(string); ok {
		return []byte(text)
	}
	key, _ := binary.Append(nil, binary.BigEndian, value.Interface())
	return key
}

func FuzzKeyAgreesWithDecoding(f *testing.F) {
	addSeeds(f)
	kinds := map[proto.Message][]string{
		&testpb.Plain{}: {
			"text", "blob", "int32", "int64", "uint32", "uint64", "sint32", "sint64", "fixed32", "fixed64",
			"sfixed32", "sfixed64", "count", "far", "child.text", "child.sint32", "child.child.int32",
		},
		&testpb.Choice{}: {"name", "number", "inner.name", "inner.inner.number", "plain.int32"},
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		for kind, paths := range kinds {
			message := kind.ProtoReflect().New()
			valid := proto.Unmarshal(value, message.Interface()) == nil
			for _, dotted := range paths {
				path := pathIn(kind, dotted)
				got, err := newFinder(path).key(value, &[8]byte{1, 2, 3, 4, 5, 6, 7, 8})
				if want := reflectedKey(message, path); valid && (!bytes.Equal(got, want) || (err == nil) != (len(want) > 0)) {
					t.Fatalf("%T %s: got %x, %v; want %x", kind, dotted, got, err, want)
				}
			}
		}
	})
}

func TestKeysAreTheSameInEverySyntax(t *testing.T) {
	for _, kind := range []proto.Message{&testpb.Keyed2{}, &testpb.Keyed3{}, &editionspb.Keyed2023{}, &editionspb.Keyed2024{}} {
		for _, c := range []struct{ path, value, key, err string }{
			{path: "ref.name", value: nest(1, nest(1, "é")), key: "\xc3\xa9"},
			{path: "ref.number", value: nest(1, "\x10\x03"), key: "\xff\xff\xff\xff\xff\xff\xff\xfe"},
			{path: "ref.number", value: nest(1, "\x10\x00"), key: "\x00\x00\x00\x00\x00\x00\x00\x00"},
			{path: "ref.name", value: nest(1, nest(1, "")), err: "key ref.name is empty"},
			{path: "ref.number", value: nest(1, ""), err: "key ref.number is not set"},
			{path: "ref.number", err: "key ref.number is missing, as ref is not set"},
		} {
			if err := proto.Unmarshal([]byte(c.value), kind); err != nil {
				t.Fatal(err)
			}
			e := encoderOf(eventOf(kind, c.path, "", "t"))
			if c.err != "" {
				_, err := e.Append(nil, &Scratch{}, kind, nil, nil)
				wantError(t, err, string(proto.MessageName(kind)), c.err)
			} else if key := encode(t, e, kind, nil)[0].Key(); string(key) != c.key {
				t.Errorf("%T %s: key %x, want %x", kind, c.path, key, c.key)
			}
		}
	}
}
