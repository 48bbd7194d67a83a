package main

import (
	"go/format"
	"maps"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/kpipe-go/kpipe/internal/schema/schematest"
)

// TestGeneratedCodeCompiles gathers awkward schemas into one module, so that Go runs once.
func TestGeneratedCodeCompiles(t *testing.T) {
	all := generated{}
	add := func(req *pluginpb.CodeGeneratorRequest, want ...string) generated {
		t.Helper()
		files := filesOf(t, req, generate)
		if !slices.Equal(files.paths(), want) {
			t.Errorf("got files %q, want %q", files.paths(), want)
		}
		for path, text := range files {
			if formatted, err := format.Source([]byte(text)); err != nil || string(formatted) != text {
				t.Errorf("%s is not as gofmt leaves it (%v):\n%s", path, err, text)
			}
		}
		maps.Copy(all, files)
		maps.Copy(all, filesOf(t, req, protocGenGo))
		return files
	}
	// single adds one file whose Go package is the directory dir.
	single := func(dir, body string, want ...string) generated {
		t.Helper()
		return add(request(t, "module="+module, schematest.Sources{"a.proto": file("p", module+"/"+dir, body)}), want...)
	}
	simple := event("E") + consumer("S", "rpc R(E) returns (E);")

	add(shopRequest(t), shopOutput)

	// Names that mean something in Go, or in the generated code.
	var messages, rpcs strings.Builder
	for name := range strings.FieldsSeq("type func range select go error string ctx h opts nil init _x Context Error String Format Unwrap Seek") {
		messages.WriteString(`message M` + name + ` { option (kpipe.v1.event) = {topics: "t" key: "` + name + `"}; string ` + name + " = 1; }\n")
		if name != "error" && name != "string" {
			rpcs.WriteString("rpc " + name + "(M" + name + ") returns (google.protobuf.Empty);\n")
		}
	}
	single("words", messages.String()+event("error")+event("func")+consumer("S", rpcs.String())+
		consumer("type", "rpc error(.p.error) returns (.p.func); rpc string(.p.func) returns (.p.error);"), "words/wordskpipe/a.kpipe.go")

	// Messages named like what is generated for a service or an event.
	single("ship", event("E")+event("ShipHandler")+event("NewShip")+event("PublishE")+event("Service")+
		consumer("Ship", "rpc Ship(ShipHandler) returns (NewShip);"), "ship/shipkpipe/a.kpipe.go")

	// Nothing to generate, or only some of a file.
	const grpc = "message Plain {} service NoMethods {} service Grpc { rpc R(stream Plain) returns (Plain); }\n"
	single("nothing", grpc)
	single("events", event("E"), "events/eventskpipe/a.kpipe.go")
	mixed := single("mixed", grpc+simple, "mixed/mixedkpipe/a.kpipe.go")
	if text := mixed["mixed/mixedkpipe/a.kpipe.go"]; strings.Contains(text, "Grpc") || strings.Contains(text, "Plain") {
		t.Errorf("code was generated for what has no option:\n%s", text)
	}

	// Packages named like an import, a parameter or a key's type.
	for name := range strings.FieldsSeq("context kpipe h opts ctx publisher keys key error string") {
		single("named/"+name, compacted("E")+consumer("S", "rpc R(E) returns (E);"), "named/"+name+"/"+name+"kpipe/a.kpipe.go")
	}

	// Every type of key, with every shape of method. protoc-gen-go's getters say what the types must be.
	var keyed, checks strings.Builder
	for kind := range strings.FieldsSeq("string bytes int32 int64 uint32 uint64 sint32 sint64 fixed32 fixed64 sfixed32 sfixed64") {
		keyed.WriteString(strings.ReplaceAll(`
			message EKIND {
				option (kpipe.v1.event) = {topics: "t" key: "ref.k" compacted: true};
				message Ref { optional KIND k = 1; }
				Ref ref = 1;
			}`+consumer("OneKIND", "rpc R(EKIND) returns (B);")+
			consumer("ManyKIND", "rpc R(EKIND) returns (B) { option (kpipe.v1.handler) = {batch: {}}; }")+
			consumer("QuietKIND", "rpc R(EKIND) returns (google.protobuf.Empty);")+
			consumer("ManyQuietKIND", "rpc R(EKIND) returns (google.protobuf.Empty) { option (kpipe.v1.handler) = {batch: {}}; }"), "KIND", kind))
		checks.WriteString(strings.ReplaceAll(`
			func _(ctx context.Context, e *keyed.EKIND, one OneKINDHandler, many ManyKINDHandler, quiet QuietKINDHandler, manyQuiet ManyQuietKINDHandler) {
				key, events := e.GetRef().GetK(), []*keyed.EKIND{e}
				result[*keyed.B](one.R(ctx, e))
				result[*keyed.B](one.RDeleted(ctx, key))
				result[[]*keyed.B](many.R(ctx, events))
				result[*keyed.B](many.RDeleted(ctx, key))
				_ = []error{quiet.RDeleted(ctx, key), manyQuiet.R(ctx, events), manyQuiet.RDeleted(ctx, key), DeleteEKIND(ctx, nil, key, key)}
			}`, "KIND", kind))
	}
	text := single("keyed", keyed.String()+"message B { option (kpipe.v1.bundle) = {}; Estring e = 1; }", "keyed/keyedkpipe/a.kpipe.go")["keyed/keyedkpipe/a.kpipe.go"]
	if strings.Contains(text, "DeleteB") {
		t.Error("a bundle of one compacted event got a delete function")
	}
	all["keyed/keyedkpipe/checks.go"] = `package keyedkpipe; import ("context"; "` + module + `/keyed"); func result[T any](T, error) {}` + checks.String()

	// Names that would clash only if the event were compacted.
	single("undeleted", event("E")+event("DeleteE")+consumer("S", "rpc R(E) returns (E); rpc RDeleted(DeleteE) returns (E);"),
		"undeleted/undeletedkpipe/a.kpipe.go")

	// Events of one name from packages of one name.
	add(request(t, "paths=source_relative", schematest.Sources{
		"users/v1/a.proto": file("users.v1", module+"/users/v1", event("Created")),
		"carts/v1/a.proto": file("carts.v1", module+"/carts/v1", event("Created")),
		"joins/v1/a.proto": file("joins.v1", module+"/joins/v1", `import "users/v1/a.proto"; import "carts/v1/a.proto";`+
			consumer("S", "rpc A(users.v1.Created) returns (carts.v1.Created); rpc B(carts.v1.Created) returns (users.v1.Created);")),
	}), "carts/v1/v1kpipe/a.kpipe.go", "joins/v1/v1kpipe/a.kpipe.go", "users/v1/v1kpipe/a.kpipe.go")

	// Ways to place a package. buf's managed mode sets go_package in the first form.
	add(request(t, "", schematest.Sources{"x/a.proto": file("p", module+"/managed/v1;managedv1", simple)}),
		module+"/managed/v1/managedv1kpipe/a.kpipe.go")
	add(request(t, "Ma.proto="+module+"/moved;renamed", schematest.Sources{"a.proto": file("p", "example.com/old", simple)}),
		module+"/moved/renamedkpipe/a.kpipe.go")
	add(request(t, "module="+module+",Ma.proto="+module+"/my-events", schematest.Sources{"a.proto": file("p", "", simple)}),
		"my-events/my_eventskpipe/a.kpipe.go")
	add(request(t, "module="+module, splitPackage), "split/splitkpipe/a.kpipe.go", "split/splitkpipe/b.kpipe.go", "split/splitkpipe/c.kpipe.go")

	// Every syntax gives the same code.
	var first string
	for dir, syntax := range map[string]struct{ header, label string }{
		"proto2": {`syntax = "proto2"`, "optional"}, "proto3": {`syntax = "proto3"`, "optional"},
		"e2023": {`edition = "2023"`, ""}, "e2024": {`edition = "2023"`, ""},
	} {
		source := file("p", module+"/"+dir+"/v1", strings.ReplaceAll(`
			message E { option (kpipe.v1.event) = {topics: "t" key: "meta.number" dedup_id: "id"}; LABEL string id = 1; LABEL Meta meta = 2; }
			message Meta { LABEL int64 number = 1; }
			message B { option (kpipe.v1.bundle) = {}; LABEL E e = 1; }`, "LABEL", syntax.label)+consumer("S", "rpc R(E) returns (B);"))
		req := request(t, "module="+module, schematest.Sources{"a.proto": strings.Replace(source, `syntax = "proto3"`, syntax.header, 1)})
		if dir == "e2024" { // newer than the tests' compiler
			req.ProtoFile[len(req.GetProtoFile())-1].Edition = descriptorpb.Edition_EDITION_2024.Enum()
		}
		path := dir + "/v1/v1kpipe/a.kpipe.go"
		text := strings.ReplaceAll(add(req, path)[path], dir, "")
		if first == "" {
			first = text
		} else if text != first {
			t.Errorf("%s differs from another syntax:\n%s\n%s", dir, text, first)
		}
	}
	if !strings.Contains(all["e2024/v1/a.pb.go"], "xxx_hidden_") {
		t.Error("edition 2024 did not use the opaque API")
	}

	vet(t, all)
}
