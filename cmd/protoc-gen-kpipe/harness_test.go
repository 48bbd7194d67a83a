package main

import (
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gengo "google.golang.org/protobuf/cmd/protoc-gen-go/internal_gengo"
	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/kpipe-go/kpipe/internal/schema/schematest"
)

// module is the Go module that test schemas generate into.
const module = "example.com/app"

// file returns a proto3 file. Its body starts on line 2.
func file(pkg, goPackage, body string) string {
	return fmt.Sprintf(`syntax = "proto3"; package %s; option go_package = %q; `+
		`import "kpipe/v1/options.proto"; import "google/protobuf/empty.proto";`+"\n%s", pkg, goPackage, body)
}

func event(name string) string {
	return `message ` + name + ` { option (kpipe.v1.event) = {topics: "t"}; }` + "\n"
}

func compacted(name string) string {
	return `message ` + name + ` { option (kpipe.v1.event) = {topics: "t" key: "k" compacted: true}; string k = 1; }` + "\n"
}

func consumer(name, rpcs string) string {
	return `service ` + name + ` { option (kpipe.v1.consumer) = {group: "` + name + `"};` + "\n" + rpcs + "\n}\n"
}

// request returns what a compiler would send to generate all of sources.
func request(t testing.TB, parameter string, sources schematest.Sources) *pluginpb.CodeGeneratorRequest {
	t.Helper()
	req := &pluginpb.CodeGeneratorRequest{Parameter: &parameter}
	added := map[string]bool{}
	var add func(protoreflect.FileDescriptor)
	add = func(file protoreflect.FileDescriptor) {
		if added[file.Path()] {
			return
		}
		added[file.Path()] = true
		for i := range file.Imports().Len() {
			add(file.Imports().Get(i).FileDescriptor)
		}
		req.ProtoFile = append(req.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range sources.Compile(t) {
		add(file)
		req.FileToGenerate = append(req.FileToGenerate, file.Path())
	}
	return req
}

// respond runs a plugin on a request that has been through the wire format.
func respond(t testing.TB, req *pluginpb.CodeGeneratorRequest, run func(*protogen.Plugin) error) *pluginpb.CodeGeneratorResponse {
	t.Helper()
	encoded, err := proto.Marshal(req)
	must(t, err)
	req = &pluginpb.CodeGeneratorRequest{}
	must(t, proto.Unmarshal(encoded, req))
	plugin, err := options.New(req)
	must(t, err)
	if err := run(plugin); err != nil {
		plugin.Error(err)
	}
	return plugin.Response()
}

// generated holds the text of files by path.
type generated map[string]string

func (g generated) paths() []string { return slices.Sorted(maps.Keys(g)) }

func filesOf(t testing.TB, req *pluginpb.CodeGeneratorRequest, run func(*protogen.Plugin) error) generated {
	t.Helper()
	response := respond(t, req, run)
	if response.Error != nil {
		t.Fatal(response.GetError())
	}
	files := generated{}
	for _, file := range response.GetFile() {
		files[file.GetName()] = file.GetContent()
	}
	return files
}

func protocGenGo(plugin *protogen.Plugin) error {
	for _, file := range plugin.Files {
		if file.Generate {
			gengo.GenerateFile(plugin, file)
		}
	}
	return nil
}

// vet builds and vets files as a module beside this one.
func vet(t *testing.T, files generated) {
	t.Helper()
	root, err := filepath.Abs("../..")
	must(t, err)
	dir := t.TempDir()
	files["go.mod"] = "module " + module + "\n\ngo 1.26.0\n"
	for path, text := range files {
		path = filepath.Join(dir, strings.TrimPrefix(path, module))
		must(t, os.MkdirAll(filepath.Dir(path), 0o750))
		must(t, os.WriteFile(path, []byte(text), 0o600))
	}
	for _, args := range [][]string{{"work", "init", ".", root}, {"build", "./..."}, {"vet", "./..."}} {
		cmd := exec.CommandContext(t.Context(), "go", args...)
		cmd.Dir = dir
		cmd.Env = append(os.Environ(), "GOWORK="+filepath.Join(dir, "go.work"))
		if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "matched no packages") {
			t.Fatalf("go %s: %v\n%s", args[0], err, out)
		}
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
