package invoke

import (
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"strings"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/wire"
)

// maxReason bounds the error text that is logged, and kept with a waiting record.
const maxReason = 1000

// ErrStuck marks a record that has failed for good and does not fit its dead-letter topic.
var ErrStuck = errors.New("cannot be dead-lettered")

// failure is how a call went wrong, and what the handler asked for. It holds
// no error, since an error's methods are user code and may panic.
type failure struct {
	wire.Failure
	verdict binding.VerdictError
}

func errorFailure(err error) *failure {
	f := &failure{Failure: wire.Failure{Kind: kindOf(err), Message: err.Error()}}
	if verdict, ok := errors.AsType[*binding.VerdictError](err); ok {
		f.verdict = binding.VerdictError{Action: verdict.Action, Wait: verdict.Wait}
	}
	return f
}

// kindOf names the type of the error inside kpipe's own wrappers.
func kindOf(err error) string {
	for {
		verdict, ok := err.(*binding.VerdictError) //nolint:errorlint // only the outermost wrappers are peeled
		if !ok || verdict.Cause == nil {
			return fmt.Sprintf("%T", err)
		}
		err = verdict.Cause
	}
}

// panicFailure and exitFailure are for deferred calls, which still see the handler's stack.
func panicFailure(value any) *failure {
	return &failure{Failure: wire.Failure{Kind: "kpipe.Panic", Message: fmt.Sprintf("panic: %v", value), Stack: string(debug.Stack())}}
}

func exitFailure() *failure {
	return &failure{Failure: wire.Failure{Kind: "kpipe.Goexit", Message: "the handler called runtime.Goexit", Stack: string(debug.Stack())}}
}

func reasonOf(f wire.Failure) string {
	return strings.Clone(f.Message[:min(len(f.Message), maxReason)])
}

// fail applies the handler's verdict, or else the retry policy.
func (w *Worker) fail(h *Handler, item *Item, f *failure) {
	attempt, policy := int(item.Task.Attempts)+1, h.model.Retry
	switch action := f.verdict.Action; {
	case w.service.model.AtMostOnce:
		w.deadLetter(h, item, f.Failure)
	case item.Source.Context.Err() != nil:
		item.Result = engine.Result{Outcome: engine.Interrupted}
	case action == binding.RetryAfter:
		item.Result = engine.Result{Outcome: engine.Postponed, Wait: max(f.verdict.Wait, 0), Reason: reasonOf(f.Failure)}
	case action == binding.Hold:
		item.Result = engine.Result{Outcome: engine.Unavailable, Wait: h.probeAfter(int(item.Task.Outages) + 1), Reason: reasonOf(f.Failure)}
		w.log(h, item, slog.LevelWarn, "a dependency is unavailable; the handler is held", f.Failure)
	case action == binding.DeadLetter || attempt >= policy.MaxAttempts && !policy.Forever:
		w.deadLetter(h, item, f.Failure)
	default:
		item.Result = engine.Result{Outcome: engine.Failed, Wait: h.backoff(attempt), Reason: reasonOf(f.Failure)}
		w.log(h, item, slog.LevelWarn, "attempt failed", f.Failure, slog.Duration("retry_in", item.Result.Wait))
	}
}

func (w *Worker) deadLetter(h *Handler, item *Item, f wire.Failure) {
	rec, start := item.Task.Record, len(w.outputs)
	f.Attempts, f.Compacted = int(item.Task.Attempts)+1, h.isCompacted()
	var err error
	if w.outputs, err = wire.AppendDeadLetter(w.outputs, h.deadLetters, rec, h.Topic, w.service.group, f); err != nil {
		item.Source.Stop(fmt.Errorf("the record at offset %d failed (%.200s) and %w: %w; then restart the service",
			rec.Offset(), f.Message, ErrStuck, err))
		item.Result = engine.Result{Outcome: engine.Stuck}
		return
	}
	item.Result = engine.Result{Outcome: engine.DeadLettered, Outputs: w.outputs[start:]}
	w.log(h, item, slog.LevelError, "record dead-lettered", f, slog.String("dead_letter_topic", h.deadLetters.Topic))
}

func (w *Worker) log(h *Handler, item *Item, level slog.Level, message string, f wire.Failure, more ...slog.Attr) {
	if !h.logLimit.Allow() {
		return
	}
	t := item.Task
	attrs := append([]slog.Attr{
		slog.String("topic", h.Topic), slog.Int("partition", int(t.Record.Partition())), slog.Int64("offset", t.Record.Offset()),
		slog.String("event", string(h.Event)), slog.Int("attempt", int(t.Attempts)+1), slog.String("error", reasonOf(f)),
	}, more...)
	if f.Stack != "" {
		attrs = append(attrs, slog.String("stack", f.Stack))
	}
	w.service.log.LogAttrs(item.Source.Context, level, message, attrs...)
}
