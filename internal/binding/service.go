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

// Method is one rpc with its message types erased.
type Method struct {
	Name protoreflect.Name
	// New returns an empty input message.
	New func() proto.Message
	// Call runs the handler. Its result is an untyped nil when it emits nothing.
	Call func(context.Context, proto.Message) (proto.Message, error)
}

// Sealed hides a value from the users of a public type that is defined on it.
type Sealed[T any] struct{ value T }

// Seal wraps value.
func Seal[T any](value T) Sealed[T] { return Sealed[T]{value} }

// Open returns the wrapped value.
func (s Sealed[T]) Open() T { return s.value }
