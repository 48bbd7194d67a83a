package wire

import (
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// A tag is a field number and a wire type, as protobuf packs them.
type tag uint64

func (t tag) number() uint64           { return uint64(t >> 3) }
func (t tag) wireType() protowire.Type { return protowire.Type(t & 7) }

// tagOf is the tag of one unpacked value of field.
func tagOf(field protoreflect.FieldDescriptor) tag {
	kind := protowire.VarintType
	switch field.Kind() {
	case protoreflect.StringKind, protoreflect.BytesKind, protoreflect.MessageKind:
		kind = protowire.BytesType
	case protoreflect.Fixed32Kind, protoreflect.Sfixed32Kind, protoreflect.FloatKind:
		kind = protowire.Fixed32Type
	case protoreflect.Fixed64Kind, protoreflect.Sfixed64Kind, protoreflect.DoubleKind:
		kind = protowire.Fixed64Type
	case protoreflect.GroupKind:
		kind = protowire.StartGroupType
	default:
	}
	return tag(protowire.EncodeTag(field.Number(), kind))
}

// readField reads the field at the start of b. The body has no length prefix
// or group marks, and a number's body is still encoded. The size covers the
// whole field, and is negative if the field is malformed.
func readField(b []byte) (t tag, body []byte, size int) {
	// Most fields have a tag of one byte, then a length of one byte or a varint.
	if len(b) >= 2 && b[0] >= 1<<3 && b[0] < 0x80 {
		t = tag(b[0])
		if end := 2 + int(b[1]); t.wireType() == protowire.BytesType && b[1] < 0x80 && end <= len(b) {
			return t, b[2:end], end
		}
		if t.wireType() == protowire.VarintType {
			// A varint of up to nine bytes cannot overflow.
			for i := 1; i < min(len(b), 10); i++ {
				if b[i] < 0x80 {
					return t, b[1 : i+1], i + 1
				}
			}
		}
	}
	return readAnyField(b)
}

func readAnyField(b []byte) (t tag, body []byte, size int) {
	number, kind, head := protowire.ConsumeTag(b)
	if head < 0 || number > protowire.MaxValidNumber {
		return 0, nil, -1
	}
	switch b = b[head:]; kind {
	case protowire.BytesType:
		body, size = protowire.ConsumeBytes(b)
	case protowire.StartGroupType:
		body, size = protowire.ConsumeGroup(number, b)
	default:
		size = protowire.ConsumeFieldValue(number, kind, b)
		body = b[:max(size, 0)]
	}
	if size < 0 {
		return 0, nil, -1
	}
	return tag(protowire.EncodeTag(number, kind)), body, head + size
}
