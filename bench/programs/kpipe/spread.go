package main

import (
	"context"
	"strconv"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
	kpipev1 "github.com/kpipe-go/kpipe/gen/kpipe/v1"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

const spreadGroup = "spread"

func chargeSpread(_ context.Context, order *benchv1.SpreadOrder) (*benchv1.Payment, error) {
	return workload.ChargeSpread(order), nil
}

// newSpreadService has an rpc for each topic of a SpreadOrder. It makes the calls
// that generated code would, and so spares the schema a hundred rpcs.
func newSpreadService(transactional bool, opts []kpipe.ServiceOption) (*kpipe.Service, error) {
	service := &descriptorpb.ServiceDescriptorProto{Name: new("SpreadService"), Options: &descriptorpb.ServiceOptions{}}
	proto.SetExtension(service.Options, kpipev1.E_Consumer, &kpipev1.Consumer{Group: spreadGroup})
	in, out := workload.Spread.Types()
	var methods []kpipe.Method
	for i, topic := range workload.Spread.Topics("orders") {
		rpc := &descriptorpb.MethodDescriptorProto{
			Name: new("Charge" + strconv.Itoa(i)), InputType: new("." + in), OutputType: new("." + out), Options: &descriptorpb.MethodOptions{},
		}
		proto.SetExtension(rpc.Options, kpipev1.E_Handler, &kpipev1.Handler{Topic: &topic, Atomic: &transactional})
		service.Method = append(service.Method, rpc)
		methods = append(methods, kpipe.Handle(protoreflect.Name(rpc.GetName()), chargeSpread))
	}
	file, err := protodesc.NewFile(&descriptorpb.FileDescriptorProto{
		Name: new("bench/v1/spread.proto"), Package: new("bench.v1"), Syntax: new("proto3"),
		Dependency: []string{benchv1.File_bench_v1_bench_proto.Path(), benchv1.File_bench_v1_shapes_proto.Path()},
		Service:    []*descriptorpb.ServiceDescriptorProto{service},
	}, protoregistry.GlobalFiles)
	if err != nil {
		return nil, err
	}
	return kpipe.NewService(file.Services().Get(0), methods, opts...), nil
}
