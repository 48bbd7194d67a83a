// Package schematest compiles proto sources for tests, without buf or protoc.
package schematest

import (
	"maps"
	"slices"
	"testing"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"

	kpipev1 "github.com/kpipe-go/kpipe/gen/kpipe/v1"
)

// Sources holds the text of proto files by path. They may import each other,
// the well-known types and kpipe's options.
type Sources map[string]string

// Compile returns the descriptors in the order of their paths, with source info
// as detailed as buf's.
func (s Sources) Compile(t testing.TB) []protoreflect.FileDescriptor {
	t.Helper()
	return s.CompileWith(t, protocompile.SourceInfoStandard|protocompile.SourceInfoExtraOptionLocations)
}

// CompileWith is Compile with a choice of source info.
func (s Sources) CompileWith(t testing.TB, info protocompile.SourceInfoMode) []protoreflect.FileDescriptor {
	t.Helper()
	sources := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(s)}
	compiler := protocompile.Compiler{
		SourceInfoMode: info,
		Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(func(path string) (protocompile.SearchResult, error) {
			if options := kpipev1.File_kpipe_v1_options_proto; path == options.Path() && s[path] == "" {
				return protocompile.SearchResult{Desc: options}, nil
			}
			return sources.FindFileByPath(path)
		})),
	}
	files, err := compiler.Compile(t.Context(), slices.Sorted(maps.Keys(s))...)
	if err != nil {
		t.Fatal(err)
	}
	descriptors := make([]protoreflect.FileDescriptor, len(files))
	for i, file := range files {
		descriptors[i] = file
	}
	return descriptors
}
