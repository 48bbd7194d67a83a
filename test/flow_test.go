package test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func TestOneRecord(t *testing.T) {
	rig.AllModes.Run(t, 3, func(t *testing.T, p *rig.Pipeline) {
		calls := p.Watch(func(ctx context.Context, w *work) (*result, error) {
			kpipe.SetOutputHeader(ctx, "trace", "replaced")
			kpipe.SetOutputHeader(ctx, "trace", "out")
			return rig.Echo(ctx, w)
		})
		sent := &work{Id: "one", Key: "key", Payload: []byte{0, 0xff}}
		input := p.Job(sent)
		input.Timestamp = time.Now().Add(-time.Hour).Truncate(time.Millisecond)
		input.Headers = append(input.Headers, kgo.RecordHeader{Key: "tenant", Value: []byte("in")})
		p.Write(input)

		if got := p.Finish(1, 0, p.Serve(calls.Handle)).Results[0].GetWork(); !proto.Equal(got, sent) {
			t.Errorf("got %v, want %v", got, sent)
		}
		output := p.Tail(rig.Results).Seen()[0]
		equal(t, "output key", string(output.Key), "key")
		equalList(t, "output headers", sorted(headers(output)), "kpipe-type=suite.v1.Result", "trace=out")

		equalList(t, "attempts", calls.Attempts("one"), 1)
		record := calls.All()[0].Record
		equal(t, "topic", record.Topic, input.Topic)
		equal(t, "partition", record.Partition, input.Partition)
		equal(t, "offset", record.Offset, input.Offset)
		equal(t, "key", string(record.Key), "key")
		equal(t, "timestamp", record.Timestamp.UnixMilli(), input.Timestamp.UnixMilli())
		equalList(t, "headers", each(record.Headers, func(h kpipe.Header) string { return h.Key + "=" + string(h.Value) }), headers(input)...)

		mode := map[bool]string{false: p.Group, true: "transactional"}[p.Atomic]
		if !p.Logs.Has(p.Name(p.Group), "mode="+mode) {
			t.Errorf("the log does not state the mode %s", mode)
		}
	})
}

func headers(record *kgo.Record) []string {
	return each(record.Headers, func(h kgo.RecordHeader) string { return h.Key + "=" + string(h.Value) })
}

func TestNilResultEmitsNothing(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Send(rig.Work("quiet", 1), rig.Work("loud", 1), rig.Work("quiet", 2))
		in := p.Serve(func(ctx context.Context, w *work) (*result, error) {
			if w.GetKey() == "quiet" {
				return nil, nil
			}
			return rig.Echo(ctx, w)
		})
		equalList(t, "results", workIDs(p.Finish(1, 0, in).Results), "loud/1")
	})
}

func TestKeysRunTogetherAndInOrder(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const keys = 20
		gate := p.Gate()
		var busy sync.Map
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if _, twice := busy.LoadOrStore(w.GetKey(), true); twice {
				t.Errorf("%s started while its key was running", w.GetId())
			}
			defer busy.Delete(w.GetKey())
			gate.Wait()
			time.Sleep(rand.N(2 * time.Millisecond))
			return nil
		}))
		sent := rig.Works(30*keys, keys)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		calls.Await(keys)
		gate.Open()
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		equal(t, "most calls at once", calls.Peak(), keys)
	})
}

func TestSlowKeyBlocksNoOther(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if w.GetId() == "k0/1" {
				gate.Wait()
			}
			return nil
		}))
		sent := rig.Works(100, 2)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		calls.AwaitOf("k1/50", 1)
		equal(t, "calls behind the slow one", len(calls.Of("k0/2")), 0)
		gate.Open()
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
	})
}

func TestOrderingByPartition(t *testing.T) {
	const partitions = 3
	p := pipeline(t, rig.NewMode("serial", suitev1kpipe.NewSerialService), partitions)
	gate := p.Gate()
	calls := p.Watch(echoBehind(gate))
	p.Send(rig.Works(300, 300)...)
	in := p.Serve(calls.Handle)
	calls.Await(partitions)
	gate.Open()
	p.Finish(300, 0, in)
	equal(t, "most calls at once", calls.Peak(), partitions)
	next := map[int32]int64{}
	for _, call := range calls.All() {
		equal(t, fmt.Sprint("next offset of partition ", call.Record.Partition), call.Record.Offset, next[call.Record.Partition])
		next[call.Record.Partition] = call.Record.Offset + 1
	}
}

func TestOrderingNone(t *testing.T) {
	p := pipeline(t, rig.NewMode("unordered", suitev1kpipe.NewUnorderedService), 1)
	gate := p.Gate()
	calls := p.Watch(echoBehind(gate))
	p.Send(rig.Works(10, 1)...)
	in := p.Serve(calls.Handle)
	calls.Await(10) // One key, all at once.
	gate.Open()
	p.Finish(10, 0, in)
}

func TestRecordsWithoutKeyHaveNoOrder(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	gate := p.Gate()
	calls := p.Watch(echoBehind(gate))
	p.Write(each(rig.Works(10, 10), func(w *work) *kgo.Record { return p.Record(rig.Jobs, "", p.Input(w)) })...)
	in := p.Serve(calls.Handle)
	if slices.ContainsFunc(calls.Await(10), func(c rig.Call) bool { return c.Record.Key != nil }) {
		t.Error("a record without a key has one in its context")
	}
	gate.Open()
	p.Finish(10, 0, in)
}

func TestConcurrencyBound(t *testing.T) {
	t.Parallel()
	narrow := rig.NewMode("narrow", suitev1kpipe.NewNarrowService)
	for name, c := range map[string]struct {
		mode  rig.Mode
		opts  []kpipe.ServiceOption
		bound int
	}{
		"default": {rig.AtLeastOnce, nil, 64},
		"schema":  {narrow, nil, 3},
		"option":  {narrow, []kpipe.ServiceOption{kpipe.WithConcurrency(7)}, 7},
	} {
		t.Run(name, func(t *testing.T) {
			p := pipeline(t, c.mode, 2)
			gate := p.Gate()
			calls := p.Watch(echoAfter(func(context.Context, *work) error {
				gate.Wait()
				time.Sleep(time.Millisecond)
				return nil
			}))
			p.Send(rig.Works(300, 300)...)
			in := p.Serve(calls.Handle, c.opts...)
			calls.Await(c.bound)
			gate.Open()
			p.Finish(300, 0, in)
			equal(t, "most calls at once", calls.Peak(), c.bound)
		})
	}
}

func TestAbortedInputIsNotHandled(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	p.WriteAborted(p.Job(rig.Work("aborted", 1)))
	p.Send(rig.Work("kept", 1))
	equalList(t, "results", workIDs(p.Finish(1, 0, p.Serve(rig.Echo)).Results), "kept/1")
}

func TestSeveralServicesInOneRun(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 2)
	first, second := p.Watch(rig.Echo), p.Watch(rig.Echo)
	p.Send(rig.Works(20, 4)...)
	in := p.Start(rig.AtLeastOnce.Service(first.Handle), rig.Transactional.Service(second.Handle))
	for _, group := range []string{rig.AtLeastOnce.Group, rig.Transactional.Group} {
		in.AwaitMetric(20, "kpipe_records_total", "group="+p.Name(group), "outcome=handled")
		p.AwaitCommitted(group, rig.Jobs)
	}
	p.Finish(40, 0, in)
	equalList(t, "calls", []int{len(first.All()), len(second.All())}, 20, 20)
}
