package kpipe

import (
	"context"
	"encoding/binary"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/binding"
)

// Tombstone is what a [Publisher] is given for the deletion of a compacted
// event's key. Its Message is a nil pointer of the event's type, and its Key
// is the key's bytes on the wire.
type Tombstone = binding.Tombstone

// key is the Go type of an event's key field.
type key interface {
	string | []byte | int32 | int64 | uint32 | uint64
}

// Delete is for generated code. It hands publisher a [Tombstone] for each key.
func Delete[M proto.Message, K key](ctx context.Context, publisher Publisher, keys []K) error {
	tombstones := make([]Tombstone, len(keys))
	for i, k := range keys {
		var event M
		encoded, err := encodeKey(k)
		if err != nil {
			return err
		}
		tombstones[i] = Tombstone{Message: event, Key: encoded}
	}
	return Publish(ctx, publisher, tombstones)
}

// HandleDelete is for generated code. It binds the deletions of an rpc that returns an event or a bundle.
func HandleDelete[K key, O any, Out message[O]](rpc protoreflect.Name, handler func(context.Context, K) (Out, error)) Method {
	return onDelete(rpc, func(ctx context.Context, k K) (proto.Message, error) {
		out, err := handler(ctx, k)
		return erase(out), err
	})
}

// ConsumeDelete is for generated code. It binds the deletions of an rpc that returns google.protobuf.Empty.
func ConsumeDelete[K key](rpc protoreflect.Name, handler func(context.Context, K) error) Method {
	return onDelete(rpc, func(ctx context.Context, k K) (proto.Message, error) { return nil, handler(ctx, k) })
}

func onDelete[K key](rpc protoreflect.Name, call func(context.Context, K) (proto.Message, error)) Method {
	return Method(binding.Seal(binding.Method{Name: rpc, Delete: func(ctx context.Context, encoded []byte) (proto.Message, error) {
		k, err := decodeKey[K](encoded)
		if err != nil {
			return nil, Permanent(err)
		}
		return call(ctx, k)
	}}))
}

func encodeKey[K key](k K) ([]byte, error) {
	if text, ok := any(k).(string); ok {
		return []byte(text), nil
	}
	return binary.Append(nil, binary.BigEndian, k)
}

func decodeKey[K key](encoded []byte) (k K, err error) {
	switch to := any(&k).(type) {
	case *string:
		*to = string(encoded)
	case *[]byte:
		*to = append(*to, encoded...)
	default:
		_, err = binary.Decode(encoded, binary.BigEndian, to)
	}
	return k, err
}
