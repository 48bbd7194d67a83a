package schema

import (
	"iter"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// ReadService reads a service with the consumer option, and the events and
// bundles of its rpcs. The error joins every mistake in them.
func ReadService(descriptor protoreflect.ServiceDescriptor) (*Service, error) {
	r := newReader()
	service := r.service(descriptor)
	if service == nil && len(r.mistakes) == 0 {
		r.reportf(site{element: descriptor}, "is not a consumer; %s", addConsumerOption)
	}
	if err := r.mistakes.Err(); err != nil {
		return nil, err
	}
	return service, nil
}

// ReadOutput reads an event or a bundle. The error joins every mistake in it.
func ReadOutput(descriptor protoreflect.MessageDescriptor) (*Output, error) {
	r := newReader()
	output := r.output(descriptor)
	if output == nil {
		r.reportf(site{element: descriptor}, "is neither an event nor a bundle; %s", addEventOption)
	}
	if err := r.mistakes.Err(); err != nil {
		return nil, err
	}
	return output, nil
}

// File is what one proto file declares for kpipe, in the order of declaration.
type File struct {
	// Outputs are the events and bundles, nested ones included.
	Outputs  []*Output
	Services []*Service
}

// ReadFiles returns a File for each descriptor, and the mistakes in and between
// them. If there are any, the Files are good only for their descriptors.
func ReadFiles(descriptors []protoreflect.FileDescriptor) ([]File, Mistakes) {
	r := newReader()
	files := make([]File, len(descriptors))
	for i, descriptor := range descriptors {
		files[i].Outputs = r.appendOutputs(nil, descriptor.Messages())
		for candidate := range each(descriptor.Services()) {
			if service := r.service(candidate); service != nil {
				files[i].Services = append(files[i].Services, service)
			}
		}
	}
	return files, r.mistakes
}

// reader reads on past a mistake, so that one run reports them all.
type reader struct {
	mistakes Mistakes
	// Each message is read once, so its mistakes are reported once.
	messages map[protoreflect.FullName]*annotated
	// groups and untyped hold the first claim to a group, and to a topic's untyped records.
	groups, untyped map[string]protoreflect.FullName
	topics          map[string]topicClaim
}

func newReader() *reader {
	return &reader{
		messages: map[protoreflect.FullName]*annotated{},
		groups:   map[string]protoreflect.FullName{},
		untyped:  map[string]protoreflect.FullName{},
		topics:   map[string]topicClaim{},
	}
}

func (r *reader) reportf(at site, format string, args ...any) {
	r.mistakes = append(r.mistakes, at.mistakef(format, args...))
}

func (r *reader) appendOutputs(outputs []*Output, messages protoreflect.MessageDescriptors) []*Output {
	for message := range each(messages) {
		if output := r.output(message); output != nil {
			outputs = append(outputs, output)
		}
		outputs = r.appendOutputs(outputs, message.Messages())
	}
	return outputs
}

// each ranges over one of protoreflect's lists.
func each[T any](list interface {
	Len() int
	Get(int) T
},
) iter.Seq[T] {
	return func(yield func(T) bool) {
		for i := range list.Len() {
			if !yield(list.Get(i)) {
				return
			}
		}
	}
}
