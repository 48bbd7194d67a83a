package wire

import (
	"errors"
	"fmt"
	"unicode/utf8"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/schema"
)

var errNotCompacted = errors.New("it is not a compacted event; give it a key and compacted: true in its event option")

// CheckKey says why key cannot be that of a tombstone of the event.
func (d *Decoder) CheckKey(key []byte) error {
	if err := checkTombstoneKey(d.deletedBy, key); err != nil {
		return fmt.Errorf("cannot take the tombstone for a deletion of %s: %w", d.name, err)
	}
	return nil
}

// deletedBy returns the key of a compacted event, and nil for any other.
func deletedBy(event *schema.Event) schema.FieldPath {
	if !event.Compacted {
		return nil
	}
	return event.Key
}

// checkTombstoneKey serves both directions, so that kpipe writes no tombstone that it would refuse.
func checkTombstoneKey(path schema.FieldPath, key []byte) error {
	if path == nil {
		return errNotCompacted
	}
	kind := path[len(path)-1].Kind()
	switch size := integerSize(kind); {
	case len(key) == 0:
		return fmt.Errorf("the key is empty; it must be the %v of the event to delete", path)
	case size > 0 && len(key) != size:
		return fmt.Errorf("the key has %d bytes, but %v has type %v; write it as %d bytes, big-endian", len(key), path, kind, size)
	case kind == protoreflect.StringKind && !utf8.Valid(key):
		return fmt.Errorf("the key is not valid UTF-8, but %v is a string; write it as UTF-8", path)
	}
	return nil
}

// integerSize returns the length of a key of that kind, or 0 for a string or bytes.
func integerSize(kind protoreflect.Kind) int {
	switch kind {
	case protoreflect.StringKind, protoreflect.BytesKind:
		return 0
	case protoreflect.Int64Kind, protoreflect.Uint64Kind, protoreflect.Sint64Kind, protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind:
		return 8
	default:
		return 4
	}
}

func (w *writer) tombstone(e *Encoder, tombstone binding.Tombstone) error {
	if tombstone.Message == nil {
		return errNilMessage
	}
	if err := w.check(e, tombstone.ProtoReflect()); err != nil {
		return err
	}
	if err := checkTombstoneKey(e.deletedBy, tombstone.Key); err != nil {
		return err
	}
	return w.records(&e.parts[0], tombstone.Key, nil)
}
