package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"go/parser"
	"go/token"
	"io"
	"os/exec"
	"strings"
	"time"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/pluginpb"

	"github.com/kpipe-go/kpipe/bench/results"
	kpipev1 "github.com/kpipe-go/kpipe/gen/kpipe/v1"
)

const rpcsPerService = 10

// plugin times protoc-gen-kpipe, from its start to its exit, on one file with as
// many events as the trial's backlog. Its records are events, and its bytes Go code.
func (h harness) plugin(ctx context.Context, t trial) (results.Sample, error) {
	events := int(t.backlog)
	command, err := h.buildCommand(ctx, "protoc-gen-kpipe")
	if err != nil {
		return results.Sample{}, err
	}
	request, err := pluginRequest(ctx, events)
	if err != nil {
		return results.Sample{}, err
	}
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, command)
	cmd.Stdin, cmd.Stderr = bytes.NewReader(request), &complaints
	stdout, err := cmd.StdoutPipe()
	began := time.Now()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return results.Sample{}, err
	}
	// The response is more than a pipe holds, so the plugin still runs when its first byte comes.
	used, reader := meter{pid: cmd.Process.Pid}, bufio.NewReaderSize(stdout, 1)
	_, _ = reader.Peek(1) // ReadAll reports a failure
	used.read()
	response, err := io.ReadAll(reader)
	if err = errors.Join(err, cmd.Wait(), used.err); err != nil {
		return results.Sample{}, fmt.Errorf("%w\n%s", err, &complaints)
	}
	took, cpu := time.Since(began).Seconds(), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
	if err := checkGenerated(response, events); err != nil {
		return results.Sample{}, err
	}
	if used.peakMB == 0 {
		return results.Sample{}, errors.New("the plugin ended before its memory was read")
	}
	return results.Sample{
		PerSecond: float64(events) / took, MBPerSecond: float64(len(response)) / 1e6 / took,
		CPUMicros: float64(cpu.Microseconds()) / float64(events), PeakMB: used.peakMB,
	}, nil
}

// pluginSchema gives each event a topic, and an rpc that returns the next event.
func pluginSchema(events int) string {
	var schema strings.Builder
	schema.WriteString(`syntax = "proto3"; package many.v1; import "kpipe/v1/options.proto"; option go_package = "example.com/many";` + "\n")
	for i := range events {
		fmt.Fprintf(&schema, `// Event%[1]d has happened.
message Event%[1]d {
  option (kpipe.v1.event) = {topics: "topic-%[1]d" key: "customer" dedup_id: "id"};
  string id = 1;
  string customer = 2;
}
`, i)
	}
	for first := 0; first < events; first += rpcsPerService {
		fmt.Fprintf(&schema, "service Service%[1]d {\n  option (kpipe.v1.consumer) = {group: \"group-%[1]d\"};\n", first)
		for i := first; i < min(first+rpcsPerService, events); i++ {
			fmt.Fprintf(&schema, "  rpc Handle%[1]d(Event%[1]d) returns (Event%[2]d);\n", i, (i+1)%events)
		}
		schema.WriteString("}\n")
	}
	return schema.String()
}

func pluginRequest(ctx context.Context, events int) ([]byte, error) {
	const path = "many/v1/many.proto"
	options := kpipev1.File_kpipe_v1_options_proto
	compiler := protocompile.Compiler{
		SourceInfoMode: protocompile.SourceInfoStandard | protocompile.SourceInfoExtraOptionLocations,
		Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(func(name string) (protocompile.SearchResult, error) {
			switch name {
			case path:
				return protocompile.SearchResult{Source: strings.NewReader(pluginSchema(events))}, nil
			case options.Path():
				return protocompile.SearchResult{Desc: options}, nil
			}
			return protocompile.SearchResult{}, fmt.Errorf("there is no %s", name)
		})),
	}
	files, err := compiler.Compile(ctx, path)
	if err != nil {
		return nil, err
	}
	return proto.Marshal(&pluginpb.CodeGeneratorRequest{
		FileToGenerate: []string{path},
		ProtoFile: []*descriptorpb.FileDescriptorProto{
			protodesc.ToFileDescriptorProto(descriptorpb.File_google_protobuf_descriptor_proto),
			protodesc.ToFileDescriptorProto(options), protodesc.ToFileDescriptorProto(files[0]),
		},
	})
}

// checkGenerated wants Go code with a function for each event and service.
func checkGenerated(encoded []byte, events int) error {
	var response pluginpb.CodeGeneratorResponse
	if err := proto.Unmarshal(encoded, &response); err != nil {
		return err
	}
	if len(response.File) != 1 {
		return fmt.Errorf("the plugin wrote %d files: %.1000s", len(response.File), response.GetError())
	}
	code := response.File[0].GetContent()
	if _, err := parser.ParseFile(token.NewFileSet(), "", code, parser.SkipObjectResolution); err != nil {
		return err
	}
	publishers, services := strings.Count(code, "\nfunc PublishEvent"), strings.Count(code, "\nfunc NewService")
	if publishers != events || services != events/rpcsPerService {
		return fmt.Errorf("the code has %d events and %d services, want %d and %d", publishers, services, events, events/rpcsPerService)
	}
	return nil
}
