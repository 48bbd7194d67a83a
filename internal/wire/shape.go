package wire

import (
	"encoding/binary"
	"unicode/utf8"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const (
	// plainDepth is the deepest nesting left to vtprotobuf, which sets no limit.
	plainDepth = 64
	// denseFields bounds the field numbers that are looked up by index.
	denseFields = 128
)

// A shape tells whether an encoded message is plain: valid, and free of all
// that vtprotobuf and protobuf-go read differently.
type shape struct {
	dense  []slot
	sparse map[uint64]slot
	// shortText is set for the tags of string fields that fit in one byte.
	shortText [256]bool
	// dropsUnknown is set for well-known types, whose unknown fields vtprotobuf discards.
	dropsUnknown bool
}

// A slot is what one field number may hold. Its zero value is an unknown field.
type slot struct {
	tag   tag
	holds content
	child *shape
}

type content uint8

const (
	opaque content = iota
	text
	numbers // repeated, so packed or not
	nested
	mapEntry
)

// shapes holds each message type that a type contains, and the type itself.
type shapes map[protoreflect.MessageDescriptor]*shape

func (all shapes) add(message protoreflect.MessageDescriptor) *shape {
	if s, ok := all[message]; ok {
		return s
	}
	s := &shape{sparse: map[uint64]slot{}, dropsUnknown: message.FullName().Parent() == "google.protobuf"}
	all[message] = s
	for i := range message.Fields().Len() {
		field := message.Fields().Get(i)
		if n := int(field.Number()); n < denseFields {
			s.dense = append(s.dense, make([]slot, max(n+1-len(s.dense), 0))...)
			s.dense[n] = all.slot(field)
			if slot := s.dense[n]; slot.holds == text && slot.tag < 0x80 {
				s.shortText[slot.tag] = true
			}
		} else {
			s.sparse[uint64(n)] = all.slot(field)
		}
	}
	return s
}

func (all shapes) slot(field protoreflect.FieldDescriptor) slot {
	s := slot{tag: tagOf(field)}
	switch {
	case field.IsMap():
		s.holds, s.child = mapEntry, all.add(field.Message())
	case field.Message() != nil:
		s.holds, s.child = nested, all.add(field.Message())
	case field.Kind() == protoreflect.StringKind:
		s.holds = text
	case field.IsList() && field.Kind() != protoreflect.BytesKind:
		s.holds = numbers
	}
	return s
}

// plain may say no to valid bytes. That only costs time.
func (s *shape) plain(b []byte, depth int) bool {
	if depth > plainDepth {
		return false
	}
	for len(b) > 0 {
		// Most fields of most events are short strings with small numbers.
		if len(b) >= 2 && s.shortText[b[0]] && b[1] < 0x80 && 2+int(b[1]) <= len(b) {
			end := 2 + int(b[1])
			if !isShortASCII(b[2:], int(b[1])) && !utf8.Valid(b[2:end]) {
				return false
			}
			b = b[end:]
			continue
		}
		t, body, size := readField(b)
		if size < 0 {
			return false
		}
		var want slot
		if n := t.number(); n < uint64(len(s.dense)) {
			want = s.dense[n]
		} else {
			want = s.sparse[n]
		}
		ok := true
		switch {
		case want.tag == 0:
			// protobuf-go shortens the padded tag of an unknown field; vtprotobuf keeps it.
			padded := b[protowire.SizeVarint(uint64(t))-1] >= 0x80
			ok = !padded && !s.dropsUnknown && t.wireType() != protowire.StartGroupType
		case want.tag != t:
			ok = want.holds == numbers && t.wireType() == protowire.BytesType && wellPacked(body, want.tag.wireType())
		case want.holds == text:
			ok = utf8.Valid(body)
		case want.holds == nested:
			ok = want.child.plain(body, depth+1)
		case want.holds == mapEntry:
			ok = keyThenValue(body) && want.child.plain(body, depth+1)
		}
		if !ok {
			return false
		}
		b = b[size:]
	}
	return true
}

// isShortASCII looks at the first n bytes of b, a word at a time. It says no
// where that would read past b.
func isShortASCII(b []byte, n int) bool {
	var bits uint64
	for ; n > 0 && len(b) >= 8; b, n = b[8:], n-8 {
		bits |= binary.LittleEndian.Uint64(b) << (8 * uint(max(8-n, 0)))
	}
	return n <= 0 && bits&0x8080808080808080 == 0
}

func wellPacked(b []byte, kind protowire.Type) bool {
	for len(b) > 0 {
		size := protowire.ConsumeFieldValue(1, kind, b)
		if size < 0 {
			return false
		}
		b = b[size:]
	}
	return true
}

// keyThenValue reports whether a map entry has each of its fields just once.
// vtprotobuf leaves a missing message nil, and garbles a repeated number.
func keyThenValue(entry []byte) bool {
	key, _, keySize := readField(entry)
	if key.number() != 1 {
		return false
	}
	value, _, valueSize := readField(entry[keySize:])
	return value.number() == 2 && keySize+valueSize == len(entry)
}
