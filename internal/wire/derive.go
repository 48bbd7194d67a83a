package wire

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Origin is the input that a handler's outputs come from.
type Origin struct {
	// Group and Topic are as the schema spells them, whatever the cluster calls them.
	Group, Topic string
	Event        protoreflect.FullName
	// The input is identified by ID if HasID is set, else by the last three fields.
	HasID     bool
	ID        ID
	TopicID   [16]byte
	Partition int32
	Offset    int64
}

// A place tells one event of a handler's output from the others.
type place struct {
	event protoreflect.FullName
	// field is the number of the bundle's field, or 0 outside a bundle.
	field protoreflect.FieldNumber
	// key is the declared key, if there is one.
	key []byte
	// index counts the earlier events of that field with that key.
	index uint32
}

const derivedIDSize = len("00000000-0000-0000-0000-000000000000")

// appendDerivedID appends the id of the output at a place, as a version 8 UUID.
// Consumers remember these ids across deploys: the recipe must never change.
func appendDerivedID(out []byte, origin *Origin, at place) []byte {
	be := binary.BigEndian
	// The hash's input borrows the room past the end of out.
	b := out
	b = append(b, "kpipe.id.v1"...)
	b = appendSized(b, origin.Group)
	b = appendSized(b, origin.Topic)
	b = appendSized(b, origin.Event)
	if origin.HasID {
		b = append(append(b, 1), origin.ID[:]...)
	} else {
		b = append(append(b, 0), origin.TopicID[:]...)
		b = be.AppendUint64(be.AppendUint32(b, uint32(origin.Partition)), uint64(origin.Offset))
	}
	b = appendSized(b, at.event)
	b = be.AppendUint32(b, uint32(at.field))
	b = appendSized(b, at.key)
	b = be.AppendUint32(b, at.index)

	sum := sha256.Sum256(b[len(out):])
	out = b[:len(out)]
	sum[6] = sum[6]&0x0f | 0x80
	sum[8] = sum[8]&0x3f | 0x80
	out = append(hex.AppendEncode(out, sum[:4]), '-')
	out = append(hex.AppendEncode(out, sum[4:6]), '-')
	out = append(hex.AppendEncode(out, sum[6:8]), '-')
	out = append(hex.AppendEncode(out, sum[8:10]), '-')
	return hex.AppendEncode(out, sum[10:16])
}

func appendSized[T ~string | []byte](b []byte, text T) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(text))), text...)
}
