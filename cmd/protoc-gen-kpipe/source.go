package main

import (
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/schema"
)

// source is a proto file with something to generate. It pairs what kpipe makes
// of each element with what protoc-gen-go calls it.
type source struct {
	*protogen.File
	services []service
	outputs  []output
}

type service struct {
	*protogen.Service
	model *schema.Service
}

func (s service) interfaceName() string   { return s.GoName + "Handler" }
func (s service) constructorName() string { return "New" + s.GoName }

type output struct {
	*protogen.Message
	model *schema.Output
}

func (o output) publishName() string { return "Publish" + o.GoIdent.GoName }

func (o output) deleteName() string { return deletePrefix + o.GoIdent.GoName }

// compacted returns the output's event if it is a compacted one, and nil for a bundle.
func (o output) compacted() *schema.Event {
	if o.model.IsBundle() || !o.model.Parts[0].Event.Compacted {
		return nil
	}
	return o.model.Parts[0].Event
}

const deletePrefix = "Delete"

func deletedName(method *protogen.Method) string { return method.GoName + "Deleted" }

// keyType returns the Go type of an event's key field.
func keyType(event *schema.Event) string {
	switch event.Key[len(event.Key)-1].Kind() {
	case protoreflect.Int32Kind, protoreflect.Sint32Kind, protoreflect.Sfixed32Kind:
		return "int32"
	case protoreflect.Int64Kind, protoreflect.Sint64Kind, protoreflect.Sfixed64Kind:
		return "int64"
	case protoreflect.Uint32Kind, protoreflect.Fixed32Kind:
		return "uint32"
	case protoreflect.Uint64Kind, protoreflect.Fixed64Kind:
		return "uint64"
	case protoreflect.BytesKind:
		return "[]byte"
	default:
		return "string"
	}
}

func newSource(file *protogen.File, model schema.File) source {
	s := source{File: file}
	for _, m := range model.Services {
		s.services = append(s.services, service{file.Services[m.Descriptor.Index()], m})
	}
	for _, m := range model.Outputs {
		s.outputs = append(s.outputs, output{findMessage(file, m.Message), m})
	}
	return s
}

func findMessage(file *protogen.File, descriptor protoreflect.MessageDescriptor) *protogen.Message {
	if parent, nested := descriptor.Parent().(protoreflect.MessageDescriptor); nested {
		return findMessage(file, parent).Messages[descriptor.Index()]
	}
	return file.Messages[descriptor.Index()]
}
