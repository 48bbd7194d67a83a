// Package binding holds what the public kpipe package hands to the runtime, so
// that neither has to export it.
package binding

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// Service joins a service's descriptor to the Go code that implements it.
type Service struct {
	Descriptor protoreflect.ServiceDescriptor
	Methods    []Method
	// Concurrency replaces the schema's value when it is not nil.
	Concurrency *int
}

// Method is one Go method with its message types erased. Just one of Call,
// CallBatch and Delete is set. A result that emits nothing is an untyped nil.
type Method struct {
	// Name is the rpc's, for Delete too.
	Name protoreflect.Name
	// New returns an empty input message. It is nil beside Delete.
	New       func() proto.Message
	Call      func(context.Context, proto.Message) (proto.Message, error)
	CallBatch func(context.Context, []proto.Message) ([]proto.Message, error)
	// Delete takes a key as it is on the wire, of the right size for its type.
	Delete func(ctx context.Context, key []byte) (proto.Message, error)
}

// Tombstone is the deletion of a compacted event's key.
type Tombstone struct {
	// Message is a nil pointer of the event's type.
	proto.Message
	// Key is as it goes on the wire.
	Key []byte
}

// Sealed hides a value from the users of a public type that is defined on it.
type Sealed[T any] struct{ value T }

// Seal wraps value.
func Seal[T any](value T) Sealed[T] { return Sealed[T]{value} }

// Open returns the wrapped value.
func (s Sealed[T]) Open() T { return s.value }
