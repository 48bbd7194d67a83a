package main

import (
	"slices"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/schema"
)

// standardMethods fail go vet with any signature but the standard library's.
var standardMethods = []string{
	"GobDecode", "GobEncode", "MarshalJSON", "MarshalXML", "ReadByte", "ReadRune",
	"UnmarshalJSON", "UnmarshalXML", "UnreadByte", "UnreadRune", "WriteByte",
}

// checkGoNames finds legal proto names that would make bad Go. They are refused,
// not adjusted, so that a name never depends on what else is generated with it.
func checkGoNames(sources []source) schema.Mistakes {
	var mistakes schema.Mistakes
	type goName struct {
		pkg protogen.GoImportPath
		// receiver is empty for a name of the package itself.
		receiver protoreflect.FullName
		name     string
	}
	declared := map[goName]string{}
	// A role, such as "the delete function of ", tells an element's second Go name from its first.
	declareAs := func(role string, element protoreflect.Descriptor, name goName) {
		self := role + string(element.FullName())
		other, taken := declared[name]
		if !taken {
			declared[name] = self
			return
		}
		if role == "" {
			self = "it"
		}
		mistakes = append(mistakes, schema.Mistakef(element, "%s and %s would both be %s in Go; rename one", self, other, name.name))
	}
	declare := func(element protoreflect.Descriptor, name goName) { declareAs("", element, name) }
	for _, source := range sources {
		pkg := source.GoImportPath
		if source.GoPackageName == "main" {
			mistakes = append(mistakes, schema.Mistakef(source.Desc, "its Go package is main, which generated code cannot import; change go_package"))
		}
		for _, output := range source.outputs {
			declare(output.Desc, goName{pkg: pkg, name: output.publishName()})
			if output.compacted() != nil {
				declareAs("the delete function of ", output.Desc, goName{pkg: pkg, name: output.deleteName()})
			}
		}
		for _, service := range source.services {
			declare(service.Desc, goName{pkg: pkg, name: service.interfaceName()})
			declare(service.Desc, goName{pkg: pkg, name: service.constructorName()})
			for _, method := range service.Methods {
				declare(method.Desc, goName{pkg: pkg, receiver: service.Desc.FullName(), name: method.GoName})
				if slices.Contains(standardMethods, method.GoName) {
					mistakes = append(mistakes, schema.Mistakef(method.Desc,
						"go vet allows a method %s only with the standard library's signature; rename the rpc", method.GoName))
				}
			}
			for _, h := range service.model.Handlers {
				if h.Input.Compacted {
					name := deletedName(service.Methods[h.Method.Index()])
					declareAs("the method for deletions of ", h.Method, goName{pkg: pkg, receiver: service.Desc.FullName(), name: name})
				}
			}
		}
	}
	return mistakes
}
