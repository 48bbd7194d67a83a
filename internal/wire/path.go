package wire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/schema"
)

var errMalformed = errors.New("the value is not valid protobuf")

// A finder reads the scalar at a field path from an encoded message, and gets
// what decoding the message would.
type finder struct {
	path  schema.FieldPath
	steps []step
	// The kind and presence of the path's last field.
	kind     protoreflect.Kind
	presence bool
}

type step struct {
	tag tag
	// rivals are the other members of the field's oneof, each of which clears it.
	rivals []tag
}

// A finding is how far along its path a message is set.
type finding struct {
	depth int
	// body is the scalar, still encoded. It is nil unless the whole path is set.
	body []byte
}

// newFinder returns nil for an empty path.
func newFinder(path schema.FieldPath) *finder {
	if len(path) == 0 {
		return nil
	}
	last := path[len(path)-1]
	f := &finder{path: path, kind: last.Kind(), presence: last.HasPresence()}
	for _, field := range path {
		s := step{tag: tagOf(field)}
		if oneof := field.ContainingOneof(); oneof != nil {
			for i := range oneof.Fields().Len() {
				if rival := oneof.Fields().Get(i); rival.Number() != field.Number() {
					s.rivals = append(s.rivals, tagOf(rival))
				}
			}
		}
		f.steps = append(f.steps, s)
	}
	return f
}

func (f *finder) find(value []byte) (finding, error) {
	var found finding
	if !f.merge(&found, 0, value) {
		return finding{}, errMalformed
	}
	return found, nil
}

// merge applies the fields of a message at the given level of the path.
func (f *finder) merge(found *finding, level int, b []byte) bool {
	s := &f.steps[level]
	for len(b) > 0 {
		t, body, size := readField(b)
		if size < 0 {
			return false
		}
		b = b[size:]
		switch {
		case t != s.tag:
			if slices.Contains(s.rivals, t) {
				*found = finding{depth: level}
			}
		case level == len(f.steps)-1:
			*found = finding{level + 1, body}
		default:
			found.depth = max(found.depth, level+1)
			if !f.merge(found, level+1, body) {
				return false
			}
		}
	}
	return true
}

// key returns the field as Java's serializers write it. It aliases value, or
// space if the field is an integer.
func (f *finder) key(value []byte, space *[8]byte) ([]byte, error) {
	found, err := f.find(value)
	switch {
	case err != nil:
		return nil, err
	case found.depth < len(f.path)-1:
		return nil, fmt.Errorf("key %v is missing, as %v is not set", f.path, f.path[:found.depth+1])
	case found.depth < len(f.path) && f.presence:
		return nil, fmt.Errorf("key %v is not set", f.path)
	case f.kind != protoreflect.StringKind && f.kind != protoreflect.BytesKind:
		return f.integer(found.body, space), nil
	case len(found.body) == 0:
		return nil, fmt.Errorf("key %v is empty", f.path)
	}
	return found.body, nil
}

// integer turns an encoded integer big-endian. An empty body is zero.
func (f *finder) integer(body []byte, space *[8]byte) []byte {
	var n uint64
	if f.steps[len(f.steps)-1].tag.wireType() == protowire.VarintType {
		n, _ = protowire.ConsumeVarint(body)
	} else {
		*space = [8]byte{}
		copy(space[:], body)
		n = binary.LittleEndian.Uint64(space[:])
	}
	switch {
	case f.kind == protoreflect.Sint64Kind:
		return binary.BigEndian.AppendUint64(space[:0], uint64(protowire.DecodeZigZag(n)))
	case f.kind == protoreflect.Sint32Kind:
		return binary.BigEndian.AppendUint32(space[:0], uint32(protowire.DecodeZigZag(uint64(uint32(n)))))
	case integerSize(f.kind) == 8:
		return binary.BigEndian.AppendUint64(space[:0], n)
	default:
		return binary.BigEndian.AppendUint32(space[:0], uint32(n))
	}
}

// assignment returns the bytes that, followed by a string of the given size
// and put after an encoded message, set the field to that string.
func (f *finder) assignment(size int) []byte {
	var out []byte
	for _, s := range slices.Backward(f.steps) {
		head := protowire.AppendVarint(nil, uint64(s.tag))
		out = append(protowire.AppendVarint(head, uint64(len(out)+size)), out...)
	}
	return out
}
