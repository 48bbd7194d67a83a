// Command protoc-gen-kpipe is a plugin for buf and protoc. It checks schemas
// that use kpipe/v1/options.proto, and writes their handler interfaces,
// constructors, and publish and delete functions to a package below
// protoc-gen-go's: orders/v1/orders.proto, of Go package ordersv1, becomes
// orders/v1/ordersv1kpipe/orders.kpipe.go.
package main

import (
	"fmt"
	"os"
	"runtime/debug"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/kpipe-go/kpipe/internal/schema"
)

const usage = `protoc-gen-kpipe writes Go code for schemas that use kpipe/v1/options.proto.
It is run by buf or protoc, beside protoc-gen-go and with the same options
(paths, module, M). In buf.gen.yaml:

  - local: [go, tool, protoc-gen-kpipe]
    out: gen
    opt: paths=source_relative
    strategy: all

With protoc:

  protoc --go_out=gen --kpipe_out=gen FILE.proto

Flags:
  -h, --help   print this text
  --version    print the version
`

var options = protogen.Options{
	ParamFunc: func(name, _ string) error {
		return fmt.Errorf("unknown parameter %q; use paths, module or M, as for protoc-gen-go", name)
	},
}

func main() {
	switch args := os.Args[1:]; {
	case len(args) == 0:
		options.Run(generate)
	case args[0] == "--version":
		fmt.Println("protoc-gen-kpipe", version())
	case args[0] == "--help" || args[0] == "-h":
		fmt.Print(usage)
	default:
		fmt.Fprintf(os.Stderr, "protoc-gen-kpipe: unknown argument %q\n\n%s", args[0], usage)
		os.Exit(2)
	}
}

func version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return info.Main.Version
	}
	return "(unknown)"
}

func generate(plugin *protogen.Plugin) error {
	// Before any error, or protoc reports a lack of support in its place.
	plugin.SupportedFeatures = uint64(pluginpb.CodeGeneratorResponse_FEATURE_PROTO3_OPTIONAL |
		pluginpb.CodeGeneratorResponse_FEATURE_SUPPORTS_EDITIONS)
	plugin.SupportedEditionsMinimum = descriptorpb.Edition_EDITION_PROTO2
	plugin.SupportedEditionsMaximum = descriptorpb.Edition_EDITION_2024

	var descriptors []protoreflect.FileDescriptor
	for _, file := range plugin.Files {
		if file.Generate {
			descriptors = append(descriptors, file.Desc)
		}
	}
	models, mistakes := schema.ReadFiles(descriptors)
	var sources []source
	for i, model := range models {
		if len(model.Outputs) > 0 || len(model.Services) > 0 {
			sources = append(sources, newSource(plugin.FilesByPath[descriptors[i].Path()], model))
		}
	}
	if err := append(mistakes, checkGoNames(sources)...).Err(); err != nil {
		return err
	}
	for _, source := range sources {
		printFile(plugin, source)
	}
	return nil
}
