// Package test checks kpipe's promises from the outside: through generated code
// and the public API, with franz-go as the independent writer and reader.
// Package rig says how to choose the cluster.
package test

import (
	"context"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func TestMain(m *testing.M) {
	rig.Main(m, map[string]rig.Handler{
		"paced": paced, "stuck": stuck, "deferring": deferring, "hanging": hanging, "retrying": retrying,
		"failing": failing, "slow": slow, "obstructed": obstructed, "telling": telling, "queuing": queuing,
	})
}

// The schema's messages, by shorter names.
type (
	work   = suitev1.Work
	result = suitev1.Result
)

var (
	// everyMode adds the mode that may lose records.
	everyMode = slices.Concat(rig.AllModes, rig.Modes{rig.AtMostOnce})
	// inPlaceModes keep their commit at an unfinished record.
	inPlaceModes = slices.DeleteFunc(slices.Clone(neverParking), func(m rig.Mode) bool { return m.Group == "serial" })
)

// pipeline starts a parallel test of one mode.
func pipeline(t *testing.T, mode rig.Mode, partitions int32) *rig.Pipeline {
	t.Helper()
	t.Parallel()
	return rig.NewPipeline(t, mode, partitions)
}

// env starts a parallel test with topics of its own choice.
func env(t *testing.T, partitions int32, topics ...string) *rig.Env {
	t.Helper()
	t.Parallel()
	e := rig.New(t)
	e.CreateTopics(partitions, topics...)
	return e
}

// echoAfter returns a handler that runs step, and then emits its input whether or not step failed.
func echoAfter(step func(context.Context, *work) error) rig.Handler {
	return func(ctx context.Context, w *work) (*result, error) {
		return &result{Work: w}, step(ctx, w)
	}
}

// echoBehind returns a handler that waits at a gate.
func echoBehind(gate rig.Gate) rig.Handler {
	return echoAfter(func(context.Context, *work) error {
		gate.Wait()
		return nil
	})
}

// process is a generated handler interface whose one method is Process.
type process[In, Out any] func(context.Context, In) (Out, error)

func (f process[In, Out]) Process(ctx context.Context, in In) (Out, error) { return f(ctx, in) }

func each[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// workIDs returns the id of the work in each event.
func workIDs[E interface{ GetWork() *work }](events []E) []string {
	return each(events, func(e E) string { return e.GetWork().GetId() })
}

func sorted(items []string) []string { return slices.Sorted(slices.Values(items)) }

func reason(letter *kgo.Record) string { return rig.Header(letter, "kafka_dlt-exception-message") }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}

func equalList[T comparable](t *testing.T, what string, got []T, want ...T) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

func mentions(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	if !rig.ContainsAll(text, parts...) {
		t.Errorf("%s: got %.1000q, want it to mention %q", what, text, parts)
	}
}

// deliveredOnce checks that results hold all of sent, once each and in key order.
func deliveredOnce(t *testing.T, sent []*work, results []*result) {
	t.Helper()
	if repeats, err := rig.CheckDelivery(sent, results); err != nil || repeats > 0 {
		t.Errorf("%d repeats; error: %v", repeats, err)
	}
}
