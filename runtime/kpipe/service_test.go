package kpipe_test

import (
	"context"
	"errors"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

type (
	in  = wrapperspb.StringValue
	out = wrapperspb.Int64Value
)

var errDeclined = errors.New("declined")

// open returns a method as the runtime sees it, after checking that it has its name and one way to be called.
func open(t *testing.T, method kpipe.Method) binding.Method {
	t.Helper()
	m := binding.Sealed[binding.Method](method).Open()
	unset := slices.DeleteFunc([]bool{m.Call != nil, m.CallBatch != nil, m.Delete != nil}, func(set bool) bool { return set })
	if m.Name != "R" || len(unset) != 2 || (m.New == nil) != (m.Delete != nil) {
		t.Fatalf("bound as %+v", m)
	}
	return m
}

func TestNilResultEmitsNothing(t *testing.T) {
	for _, want := range []*out{nil, {}} {
		handle := open(t, kpipe.Handle("R", func(context.Context, *in) (*out, error) { return want, errDeclined }))
		deleted := open(t, kpipe.HandleDelete("R", func(context.Context, string) (*out, error) { return want, errDeclined }))
		check := func(got proto.Message, err error) {
			t.Helper()
			if (got == nil) != (want == nil) || got != nil && got != want || !errors.Is(err, errDeclined) {
				t.Errorf("got %#v, %v; want %v", got, err, want)
			}
		}
		check(handle.Call(t.Context(), handle.New()))
		check(deleted.Delete(t.Context(), []byte("k")))
	}
}

func TestBatchKeepsItsIndexes(t *testing.T) {
	a, b, result := wrapperspb.String("a"), wrapperspb.String("b"), wrapperspb.Int64(1)
	var given []*in
	m := open(t, kpipe.HandleBatch("R", func(_ context.Context, events []*in) ([]*out, error) {
		given = events
		return []*out{nil, result}, kpipe.BatchError{0: errDeclined}
	}))
	results, err := m.CallBatch(t.Context(), []proto.Message{a, b})
	if !slices.Equal(given, []*in{a, b}) || !slices.Equal(results, []proto.Message{nil, result}) {
		t.Errorf("was given %v, and returned %#v", given, results)
	}
	if failed, _ := errors.AsType[kpipe.BatchError](err); len(failed) != 1 || !errors.Is(failed[0], errDeclined) {
		t.Errorf("got %v", err)
	}
	if _, ok := m.New().(*in); !ok {
		t.Errorf("its input is a %T", m.New())
	}
}

func TestBatchWithoutResults(t *testing.T) {
	for _, want := range []error{nil, errDeclined} {
		m := open(t, kpipe.ConsumeBatch("R", func(context.Context, []*in) error { return want }))
		if results, err := m.CallBatch(t.Context(), []proto.Message{m.New()}); len(results) > 0 || !errors.Is(err, want) {
			t.Errorf("got %v, %v; want no results and %v", results, err, want)
		}
	}
}

func TestBatchErrorNamesItsFirstFailure(t *testing.T) {
	for want, err := range map[string]kpipe.BatchError{
		"no event of the batch failed":                                    {},
		"3 of the batch's events failed; the first is number 2: declined": {7: context.Canceled, 2: errDeclined, 11: context.Canceled},
	} {
		if err.Error() != want {
			t.Errorf("got %q, want %q", err, want)
		}
	}
}
