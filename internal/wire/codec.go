package wire

import (
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

type vtUnmarshaler interface{ UnmarshalVT([]byte) error }

type vtAliaser interface{ UnmarshalVTUnsafe([]byte) error }

// maxShared is the largest value whose strings share one allocation. A handler
// that keeps one of them keeps that much.
const maxShared = 512

type vtMarshaler interface {
	SizeVT() int
	MarshalToSizedBufferVT([]byte) (int, error)
}

// A codec stands in for proto.Unmarshal and proto.Marshal on one message type.
// It uses vtprotobuf's methods wherever they are known to agree with those.
type codec struct {
	shape             *shape
	vtReads, vtWrites bool
	// hasBytes says that a field could be changed in place, and so may share no memory with a string.
	hasBytes bool
}

func newCodec(message protoreflect.MessageDescriptor) codec {
	all := shapes{}
	c := codec{shape: all.add(message), vtReads: true, vtWrites: true}
	for message, s := range all {
		if message.RequiredNumbers().Len() > 0 || message.ExtensionRanges().Len() > 0 {
			return codec{}
		}
		c.vtWrites = c.vtWrites && !s.dropsUnknown
		for i := range message.Fields().Len() {
			field := message.Fields().Get(i)
			if field.Kind() == protoreflect.GroupKind {
				return codec{}
			}
			c.vtWrites = c.vtWrites && !vtMayOmit(field)
			c.hasBytes = c.hasBytes || field.Kind() == protoreflect.BytesKind
		}
	}
	return c
}

// vtMayOmit reports whether vtprotobuf can leave out a value of field, which no
// scan of its output would show: a negative zero, or a oneof's nil message. It
// also panics on a oneof's nil wrapper.
func vtMayOmit(field protoreflect.FieldDescriptor) bool {
	if oneof := field.ContainingOneof(); oneof != nil {
		return !oneof.IsSynthetic()
	}
	float := field.Kind() == protoreflect.FloatKind || field.Kind() == protoreflect.DoubleKind
	return float && !field.HasPresence() && !field.IsList() && !field.ContainingMessage().IsMapEntry()
}

func (c *codec) unmarshal(value []byte, into proto.Message) error {
	if vt, ok := into.(vtUnmarshaler); ok && c.vtReads && c.shape.plain(value, 0) {
		proto.Reset(into)
		if vt, ok := into.(vtAliaser); ok && !c.hasBytes && len(value) <= maxShared {
			return vt.UnmarshalVTUnsafe(slices.Clone(value))
		}
		return vt.UnmarshalVT(value)
	}
	return proto.Unmarshal(value, into)
}

// marshal overwrites buffer. On success its result is never nil.
func (c *codec) marshal(buffer []byte, message proto.Message) ([]byte, error) {
	if buffer == nil {
		buffer = []byte{}
	}
	if vt, ok := message.(vtMarshaler); ok && c.vtWrites {
		size := vt.SizeVT()
		buffer = slices.Grow(buffer[:0], size)[:size]
		if n, err := vt.MarshalToSizedBufferVT(buffer); err == nil && n == size && c.shape.plain(buffer, 0) {
			return buffer, nil
		}
	}
	return proto.MarshalOptions{}.MarshalAppend(buffer[:0], message)
}
