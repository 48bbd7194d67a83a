package invoke

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/wire"
)

// maxKeptBuffer keeps one large output from costing every worker that much for good.
const maxKeptBuffer = 64 << 10

// ErrStuck marks a record that has failed for good and does not fit its dead-letter topic.
var ErrStuck = errors.New("cannot be dead-lettered")

// Source is the ownership that a task was admitted under.
type Source struct {
	// Context is the parent of handlers' contexts.
	Context context.Context
	Topic   string
	TopicID [16]byte
	// Stop is told why a record can neither finish nor be tried again.
	Stop func(error)
}

// Worker makes one attempt at a time. A result's outputs last until its next attempt.
type Worker struct {
	service *Service
	outputs record.Batch
	scratch wire.Scratch

	source *Source
	task   *engine.Task
	call   *call
}

// NewWorker returns a worker for any of the service's tasks.
func (s *Service) NewWorker() *Worker { return &Worker{service: s} }

// Attempt runs a task that started at now. If the handler calls runtime.Goexit
// it does not return, and a deferred call must take the result from Exited.
func (w *Worker) Attempt(source *Source, t *engine.Task, now time.Time) (result engine.Result) {
	if cap(w.outputs) > maxKeptBuffer {
		w.outputs, w.scratch = nil, wire.Scratch{}
	}
	w.source, w.task, w.outputs = source, t, w.outputs[:0]
	h := w.service.Handlers[t.Handler]
	if h.model == nil {
		owner, _, refusal := w.service.routers[h.Topic].route(t.Record)
		if refusal == nil {
			return engine.Result{Outcome: engine.Skipped}
		}
		return w.deadLetter(owner, *refusal)
	}

	defer func() {
		if value := recover(); value != nil {
			result = w.failed(h, nil, wire.Failure{Kind: "kpipe.Panic", Message: fmt.Sprintf("panic: %v", value), Stack: string(debug.Stack())})
		}
	}()
	return w.handle(h, now)
}

// Exited returns the result of an attempt whose goroutine is ending.
func (w *Worker) Exited() engine.Result {
	return w.failed(w.service.Handlers[w.task.Handler], nil,
		wire.Failure{Kind: "kpipe.Goexit", Message: "the handler called runtime.Goexit", Stack: string(debug.Stack())})
}

// Release drops the last attempt's record, so that an idle worker pins no fetched batch.
func (w *Worker) Release() { w.source, w.task, w.call = nil, nil, nil }

func (w *Worker) handle(h *Handler, now time.Time) engine.Result {
	t := w.task
	input := h.method.New()
	if err := h.decoder.Decode(t.Record.Value(), input); err != nil {
		return w.deadLetter(h, *undecodable(err))
	}

	w.call = &call{source: w.source, record: t.Record, attempt: t.Attempts + 1, deadline: now.Add(h.Timeout)}
	output, err := h.method.Call(w.call, input)
	if err != nil {
		verdict, _ := errors.AsType[*binding.VerdictError](err)
		return w.failed(h, verdict, wire.Failure{Kind: kindOf(err), Message: err.Error()})
	}
	w.call.end()

	if output != nil {
		origin := wire.Origin{
			Group: w.service.model.Group, Topic: h.model.Topic, Event: h.Event, HasID: t.HasID, ID: t.ID,
			TopicID: w.source.TopicID, Partition: t.Record.Partition(), Offset: t.Record.Offset(),
		}
		if w.outputs, err = h.encoder.Append(w.outputs, &w.scratch, output, headersIn(w.call.headers.Load()), &origin); err != nil {
			return w.deadLetter(h, *refuse("kpipe.UnsendableOutput", "the handler's output cannot be sent: %v", err))
		}
	}
	return engine.Result{Outcome: engine.Handled, Outputs: w.outputs}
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

// failed applies the handler's verdict, or else the retry policy.
func (w *Worker) failed(h *Handler, verdict *binding.VerdictError, failure wire.Failure) engine.Result {
	if w.call != nil {
		w.call.end()
	}
	var action binding.Action
	if verdict != nil {
		action = verdict.Action
	}
	attempt := int(w.task.Attempts) + 1

	var result engine.Result
	switch {
	case w.source.Context.Err() != nil:
		return engine.Result{Outcome: engine.Interrupted}
	case action == binding.RetryAfter:
		return engine.Result{Outcome: engine.Postponed, Wait: max(verdict.Wait, 0)}
	case action == binding.Hold:
		result = engine.Result{Outcome: engine.Unavailable, Wait: h.probeAfter(int(w.task.Waits) + 1)}
		w.logFailure(h, slog.LevelWarn, "a dependency is unavailable; the handler is held", failure)
	case action == binding.DeadLetter || attempt >= h.model.Retry.MaxAttempts:
		return w.deadLetter(h, failure)
	default:
		result = engine.Result{Outcome: engine.Failed, Wait: h.backoff(attempt)}
		w.logFailure(h, slog.LevelWarn, "attempt failed", failure, slog.Duration("retry_in", result.Wait))
	}
	return result
}

func (w *Worker) deadLetter(h *Handler, failure wire.Failure) engine.Result {
	rec := w.task.Record
	failure.Attempts = int(w.task.Attempts) + 1
	letter, err := wire.AppendDeadLetter(w.outputs[:0], h.deadLetters, rec, h.Topic, w.service.group, failure)
	if err != nil {
		w.source.Stop(fmt.Errorf("the record at offset %d failed (%.200s) and %w: %w; then restart the service",
			rec.Offset(), failure.Message, ErrStuck, err))
		return engine.Result{Outcome: engine.Stuck}
	}
	w.outputs = letter
	w.logFailure(h, slog.LevelError, "record dead-lettered", failure, slog.String("dead_letter_topic", h.deadLetters.Topic))
	return engine.Result{Outcome: engine.DeadLettered, Outputs: letter}
}

func (w *Worker) logFailure(h *Handler, level slog.Level, message string, failure wire.Failure, more ...slog.Attr) {
	if !h.logLimit.Allow() {
		return
	}
	attrs := append([]slog.Attr{
		slog.String("topic", h.Topic), slog.Int("partition", int(w.task.Record.Partition())), slog.Int64("offset", w.task.Record.Offset()),
		slog.String("event", string(h.Event)), slog.Int("attempt", int(w.task.Attempts)+1), slog.String("error", fmt.Sprintf("%.1000s", failure.Message)),
	}, more...)
	if failure.Stack != "" {
		attrs = append(attrs, slog.String("stack", failure.Stack))
	}
	w.service.log.LogAttrs(w.source.Context, level, message, attrs...)
}
