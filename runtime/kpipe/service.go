package kpipe

import (
	"context"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/binding"
)

// Service is one consumer group with its handlers, ready for kpipekafka.Run.
// Generated New functions make it.
type Service binding.Sealed[binding.Service]

// Method is one handler of a [Service]. Generated code makes it.
type Method binding.Sealed[binding.Method]

// ServiceOption tunes a [Service]. No option changes a guarantee.
type ServiceOption binding.Sealed[func(*binding.Service)]

// WithConcurrency sets how many handler calls run at once in this instance, in
// place of the schema's concurrency.
func WithConcurrency(calls int) ServiceOption {
	return ServiceOption(binding.Seal(func(s *binding.Service) { s.Concurrency = &calls }))
}

// NewService is for generated code. The annotations are read from descriptor,
// and checked, when the service is run.
func NewService(descriptor protoreflect.ServiceDescriptor, methods []Method, opts ...ServiceOption) *Service {
	service := binding.Service{Descriptor: descriptor}
	for _, method := range methods {
		service.Methods = append(service.Methods, binding.Sealed[binding.Method](method).Open())
	}
	for _, opt := range opts {
		if apply := binding.Sealed[func(*binding.Service)](opt).Open(); apply != nil {
			apply(&service)
		}
	}
	return new(Service(binding.Seal(service)))
}

// message is a pointer to the generated struct T.
type message[T any] interface {
	*T
	proto.Message
}

// erase turns a nil pointer into a nil interface.
func erase[T any, M message[T]](m M) proto.Message {
	if m == nil {
		return nil
	}
	return m
}

func newMessage[T any, M message[T]]() proto.Message { return M(new(T)) }

// Handle is for generated code. It binds an rpc that returns an event or a bundle.
func Handle[I, O any, In message[I], Out message[O]](
	rpc protoreflect.Name, handler func(context.Context, In) (Out, error),
) Method {
	return newMethod[I, In](rpc, func(ctx context.Context, in proto.Message) (proto.Message, error) {
		out, err := handler(ctx, in.(In))
		return erase(out), err
	})
}

// Consume is for generated code. It binds an rpc that returns google.protobuf.Empty.
func Consume[I any, In message[I]](rpc protoreflect.Name, handler func(context.Context, In) error) Method {
	return newMethod[I, In](rpc, func(ctx context.Context, in proto.Message) (proto.Message, error) {
		return nil, handler(ctx, in.(In))
	})
}

func newMethod[I any, In message[I]](
	rpc protoreflect.Name, call func(context.Context, proto.Message) (proto.Message, error),
) Method {
	return Method(binding.Seal(binding.Method{Name: rpc, New: newMessage[I, In], Call: call}))
}
