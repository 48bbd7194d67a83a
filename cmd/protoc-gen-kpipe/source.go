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
