package main

import (
	"flag"
	"fmt"
	"maps"
	"os"
	"strings"
	"testing"

	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/kpipe-go/kpipe/internal/schema/schematest"
)

var update = flag.Bool("update", false, "rewrite the golden file")

const shopOutput = module + "/shop/v1/shopv1kpipe/shop.kpipe.go"

func shopRequest(t *testing.T) *pluginpb.CodeGeneratorRequest {
	t.Helper()
	source, err := os.ReadFile("testdata/shop.proto")
	must(t, err)
	return request(t, "", schematest.Sources{"shop.proto": string(source)})
}

func TestGolden(t *testing.T) {
	const golden = "testdata/shop.kpipe.go.golden"
	got := filesOf(t, shopRequest(t), generate)[shopOutput]
	if *update {
		must(t, os.WriteFile(golden, []byte(got), 0o600))
	}
	want, err := os.ReadFile(golden)
	must(t, err)
	if got != string(want) {
		t.Errorf("the output differs from %s; if that is meant, run go test -update. Got:\n%s", golden, got)
	}
}

func TestDocumentedExample(t *testing.T) {
	page, err := os.ReadFile("../../docs/schema.md")
	must(t, err)
	block := func(language string) string {
		_, rest, _ := strings.Cut(string(page), "```"+language+"\n")
		text, _, found := strings.Cut(rest, "```")
		if !found {
			t.Fatalf("the page has no %s block", language)
		}
		return text
	}
	req := request(t, "paths=source_relative", schematest.Sources{"shop/v1/shop.proto": block("proto")})
	got := filesOf(t, req, generate)["shop/v1/shopv1kpipe/shop.kpipe.go"]
	for line := range strings.Lines(block("go")) {
		if !strings.Contains(got, strings.TrimSpace(line)) {
			t.Errorf("the page shows %q, which is not in:\n%s", line, got)
		}
	}
}

var splitPackage = schematest.Sources{
	"a.proto": file("p", module+"/split", event("A")),
	"b.proto": file("p", module+"/split", `import "a.proto";`+event("B")+consumer("S", "rpc R(A) returns (B);")),
	"c.proto": file("p", module+"/split", `import "a.proto"; import "b.proto";`+consumer("T", "rpc R(B) returns (A);")),
}

func TestFilesOneAtATime(t *testing.T) {
	req := request(t, "", splitPackage)
	together, apart := filesOf(t, req, generate), generated{}
	for path := range splitPackage {
		req.FileToGenerate = []string{path}
		maps.Copy(apart, filesOf(t, req, generate))
	}
	if len(together) != len(splitPackage) || !maps.Equal(together, apart) {
		t.Errorf("together: %v\napart: %v", together, apart)
	}
}

func TestAllMistakesAtOnce(t *testing.T) {
	response := respond(t, request(t, "", schematest.Sources{
		"a.proto": file("p", module+"/p", event("A")+event("B")+event("C")+event("FooHandler")+"message Plain {}\n"+
			consumer("Ship", "rpc ship_it(A) returns (A);\nrpc ShipIt(B) returns (A);\nrpc ReadByte(C) returns (Plain);")),
		"b.proto": file("p", module+"/p", `import "a.proto";`+"\n"+consumer("PublishFoo", "rpc R(A) returns (A);")+consumer("Idle", "")),
		"c.proto": file("q", module+"/q;main", `import "a.proto";`+"\n"+consumer("Ship", "rpc R(p.A) returns (p.A);")),
	}), generate)
	want := []string{
		"a.proto:9:1: p.Ship.ShipIt: it and p.Ship.ship_it would both be ShipIt in Go; rename one",
		"a.proto:10:1: p.Ship.ReadByte: its result p.Plain is neither",
		"a.proto:10:1: p.Ship.ReadByte: go vet allows a method ReadByte only with the standard library's signature; rename the rpc",
		"b.proto:3:1: p.PublishFoo: it and p.FooHandler would both be PublishFooHandler in Go; rename one",
		"b.proto:6:16: p.Idle: consumer: a consumer needs an rpc",
		"c.proto: q: its Go package is main, which generated code cannot import; change go_package",
		`c.proto:3:46: q.Ship: consumer.group: "Ship" is also the group of p.Ship`,
	}
	got := strings.Split(response.GetError(), "\n")
	if len(got) != len(want) || len(response.GetFile()) > 0 {
		t.Fatalf("want %d mistakes and no file, got %v", len(want), response)
	}
	for i := range want {
		if !strings.HasPrefix(got[i], want[i]) {
			t.Errorf("\n got %s\nwant %s", got[i], want[i])
		}
	}
	if response.GetSupportedFeatures() != 3 || response.GetMinimumEdition() != int32(descriptorpb.Edition_EDITION_PROTO2) ||
		response.GetMaximumEdition() != int32(descriptorpb.Edition_EDITION_2024) {
		t.Errorf("a refusal must still declare what is supported: %v", response)
	}
}

func TestNamesThatClashWithDeletes(t *testing.T) {
	for _, c := range []struct{ body, want string }{
		{
			compacted("A") + event("B") + consumer("S", "rpc sync(A) returns (B);\nrpc SyncDeleted(B) returns (B);"),
			"a.proto:5:1: p.S.sync: the method for deletions of p.S.sync and p.S.SyncDeleted would both be SyncDeleted in Go; rename one",
		},
		{
			compacted("UserHandler") + consumer("DeleteUser", "rpc R(UserHandler) returns (UserHandler);"),
			"a.proto:3:1: p.DeleteUser: it and the delete function of p.UserHandler would both be DeleteUserHandler in Go; rename one",
		},
		{
			`message A { option (kpipe.v1.event) = {topics: "t" compacted: true}; }` + consumer("S", "rpc R(A) returns (A);"),
			`a.proto:2:52: p.A: event.compacted: Kafka keeps the latest record of each key, so the event must name its key; add key: "..."`,
		},
	} {
		response := respond(t, request(t, "", schematest.Sources{"a.proto": file("p", module+"/p", c.body)}), generate)
		if response.GetError() != c.want || len(response.GetFile()) > 0 {
			t.Errorf("%d files, and\n got %s\nwant %s", len(response.GetFile()), response.GetError(), c.want)
		}
	}
}

func TestCommentsStayText(t *testing.T) {
	req := request(t, "module="+module, schematest.Sources{"a.proto": file("p", module+"/p", "// comment\n"+event("E"))})
	for _, location := range req.GetProtoFile()[len(req.GetProtoFile())-1].GetSourceCodeInfo().GetLocation() {
		if location.LeadingComments != nil {
			location.LeadingComments = new("\r\ngo:generate echo\r\nline x.go:1\n +build ignore\n a\x00\uFEFF\xffb */ %d\n\n")
		}
	}
	got := filesOf(t, req, generate)["p/pkpipe/a.kpipe.go"]
	const want = "\n//\n// go:generate echo\n// line x.go:1\n// \"+build ignore\"\n// a\uFFFDb */ %d\n//\n// Mode:"
	if !strings.Contains(got, want) || strings.Contains(got, "go:build") {
		t.Errorf("want %q and no build constraint in:\n%s", want, got)
	}
}

func TestUnknownParameter(t *testing.T) {
	_, err := options.New(request(t, "path=source_relative", splitPackage))
	if err == nil || !strings.Contains(err.Error(), `unknown parameter "path"; use paths`) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkGenerate shows whether the time for an event stays level as a schema
// grows. Every event has an rpc, and is in one bundle that all of them return.
func BenchmarkGenerate(b *testing.B) {
	for _, events := range []int{500, 2000, 8000} {
		b.Run(fmt.Sprint(events), func(b *testing.B) {
			var messages, fields, rpcs strings.Builder
			for i := range events {
				fmt.Fprintf(&messages, "// Text.\nmessage E%d { option (kpipe.v1.event) = {topics: \"t%[1]d\" dedup_id: \"id\"}; string id = 1; }\n", i)
				fmt.Fprintf(&fields, "E%d e%[1]d = %d;\n", i, i+1)
				fmt.Fprintf(&rpcs, "rpc R%d(E%[1]d) returns (B);\n", i)
			}
			bundle := "message B { option (kpipe.v1.bundle) = {};\n" + fields.String() + "}\n"
			req := request(b, "", schematest.Sources{"a.proto": file("p", module+"/p", messages.String()+bundle+consumer("S", rpcs.String()))})
			for b.Loop() {
				filesOf(b, req, generate)
			}
			b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*events), "µs/event")
		})
	}
}
