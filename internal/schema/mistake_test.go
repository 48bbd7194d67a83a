package schema_test

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/schema/schematest"
)

const (
	imports = `package p; import "kpipe/v1/options.proto"; import "google/protobuf/empty.proto";` + "\n"
	proto3  = `syntax = "proto3"; ` + imports
)

var shorthand = strings.NewReplacer(
	"EVENT", "option (kpipe.v1.event) =", "BUNDLE", "option (kpipe.v1.bundle) =",
	"CONSUMER", "option (kpipe.v1.consumer) =", "HANDLER", "option (kpipe.v1.handler) =",
	"EMPTY", "google.protobuf.Empty",
)

// mistakeCase is a schema, with a ^ before each place at fault, and the text of
// each mistake in order, where "…" stands for anything. The schema is proto3
// unless it says otherwise.
type mistakeCase struct {
	name, source string
	want         []string
}

func refused(name, source string, want ...string) mistakeCase { return mistakeCase{name, source, want} }

// checkMistakes compiles each case as a.proto, beside the other files.
func checkMistakes(t *testing.T, others schematest.Sources, cases ...mistakeCase) {
	t.Helper()
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			source := shorthand.Replace(c.source)
			if !strings.Contains(source, imports) {
				source = proto3 + source
			}
			var positions []string
			// Compilers count a tab as up to eight columns.
			source = strings.ReplaceAll(source, "\t", " ")
			for before, after, ok := strings.Cut(source, "^"); ok; before, after, ok = strings.Cut(source, "^") {
				source = before + after
				positions = append(positions, fmt.Sprintf("a.proto:%d:%d: ", strings.Count(before, "\n")+1, utf8.RuneCountInString(before[strings.LastIndex(before, "\n"):])))
			}
			sources := schematest.Sources{"a.proto": source}
			for path, text := range others {
				sources[path] = text
			}
			_, mistakes := schema.ReadFiles(sources.Compile(t)[:1])
			if len(mistakes) != len(c.want) || len(positions) != len(c.want) {
				t.Fatalf("want %d mistakes, at %v; got:\n%v", len(c.want), positions, mistakes.Err())
			}
			for i, got := range strings.Split(mistakes.Err().Error(), "\n") {
				want := positions[i] + c.want[i]
				if !regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*") + "$").MatchString(got) {
					t.Errorf("\n got %s\nwant %s", got, want)
				}
			}
		})
	}
}

func compile(t testing.TB, source string) protoreflect.FileDescriptor {
	t.Helper()
	return schematest.Sources{"a.proto": proto3 + shorthand.Replace(source)}.Compile(t)[0]
}

func TestPositionIsTheNarrowestKnown(t *testing.T) {
	const braces = "message E {\n  EVENT {\n    topics: \"t\"\n    key: \"id\"\n  };\n}"
	const statements = "message E {\n  option (kpipe.v1.event).topics = \"t\";\n  option (kpipe.v1.event).key = \"id\";\n}"
	for _, c := range []struct {
		name, source string
		info         protocompile.SourceInfoMode
		want         string
	}{
		{"buf", braces, protocompile.SourceInfoExtraOptionLocations, "a.proto:5:5: p.E: "},
		{"protoc", braces, protocompile.SourceInfoStandard, "a.proto:3:3: p.E: "},
		{"protoc, a statement for each field", statements, protocompile.SourceInfoStandard, "a.proto:4:3: p.E: "},
		{"linked into a program", braces, protocompile.SourceInfoNone, "a.proto: p.E: "},
	} {
		file := schematest.Sources{"a.proto": proto3 + shorthand.Replace(c.source)}.CompileWith(t, c.info)[0]
		if _, err := schema.ReadOutput(file.Messages().Get(0)); err == nil || !strings.HasPrefix(err.Error(), c.want) {
			t.Errorf("%s: got %v, want a start of %q", c.name, err, c.want)
		}
	}
}

func TestOptionsFromANewerVersion(t *testing.T) {
	options, err := os.ReadFile("../../proto/kpipe/v1/options.proto")
	if err != nil {
		t.Fatal(err)
	}
	newer := regexp.MustCompile(`(?m)^message \w+ \{`).ReplaceAllString(string(options), "$0 bool novel = 99;")
	newer = strings.Replace(newer, "ORDERING_NONE = 3;", "ORDERING_NONE = 3; ORDERING_NOVEL = 99;", 1)
	const unknown = ": field 99 is unknown to this version of kpipe; upgrade …"
	checkMistakes(t, schematest.Sources{"kpipe/v1/options.proto": newer}, refused("at any depth", `
		message E { EVENT {topics: "t" dedup_id: "id" ^novel: true wire: {^novel: true}}; string id = 1; }
		message B { BUNDLE {^novel: true}; E e = 1; }
		service S {
			CONSUMER {group: "g" ^novel: true ^ordering: ORDERING_NOVEL};
			rpc R(E) returns (B) { HANDLER {^novel: true retry: {^novel: true} dedup: {^novel: true}
				batch: {^novel: true} rate_limit: {per_second: 1 ^novel: true}}; }
		}`,
		"p.E: event"+unknown, "p.E: event.wire"+unknown, "p.B: bundle"+unknown, "p.S: consumer"+unknown,
		"p.S: consumer.ordering: value 99 is unknown to this version of kpipe; upgrade …",
		"p.S.R: handler"+unknown, "p.S.R: handler.retry"+unknown, "p.S.R: handler.dedup"+unknown,
		"p.S.R: handler.batch"+unknown, "p.S.R: handler.rate_limit"+unknown))
}
