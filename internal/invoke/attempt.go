package invoke

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/wire"
)

// maxKeptBuffer keeps one large output from costing every worker that much for good.
const maxKeptBuffer = 64 << 10

// Source is the ownership that a task was admitted under.
type Source struct {
	// Context is the parent of handlers' contexts.
	Context context.Context
	Topic   string
	// Stop is told why a record can neither finish nor be tried again.
	Stop func(error)
}

// Item is one task of a job, with room for its result.
type Item struct {
	Task   *engine.Task
	Source *Source
	// Result's outputs last until the worker's next attempt.
	Result engine.Result
}

// Worker makes one attempt at a time.
type Worker struct {
	service *Service
	outputs record.Batch
	scratch wire.Scratch
	call    *call // of a single handler, while it runs
	// earlier is the time.Duration that this attempt spent before its present call.
	earlier atomic.Int64
}

// NewWorker returns a worker for any of the service's tasks.
func (s *Service) NewWorker() *Worker { return &Worker{service: s} }

// Earlier is how much of the running attempt went by before its present call
// to the handler. It may be called from any goroutine.
func (w *Worker) Earlier() time.Duration { return time.Duration(w.earlier.Load()) }

// Attempt runs the tasks of one handler that started at now, and fills in their
// results. If the handler calls runtime.Goexit it may not return, and a
// deferred call must then call Exited.
func (w *Worker) Attempt(job []Item, now time.Time) {
	if cap(w.outputs) > maxKeptBuffer {
		w.outputs, w.scratch = nil, wire.Scratch{}
	}
	w.outputs = w.outputs[:0]
	item := &job[0]
	switch h := w.service.Handlers[item.Task.Handler]; {
	case h.model == nil:
		if owner, _, refusal := w.service.routers[h.Topic].route(item.Task.Record); refusal != nil {
			w.deadLetter(owner, item, *refusal)
		} else {
			item.Result = engine.Result{Outcome: engine.Skipped}
		}
	case h.model.Batch != nil:
		w.attemptBatch(h, job, now)
	case w.service.model.AtMostOnce && item.Source.Context.Err() != nil:
		w.deadLetter(h, item, *refuse("kpipe.NotRun", "the record was committed, and its partition was handed over before it could run"))
	default:
		w.attemptOne(h, item, now)
	}
}

// Exited fills in the result of an attempt whose goroutine is ending.
func (w *Worker) Exited(job []Item) {
	w.endCall()
	w.fail(w.service.Handlers[job[0].Task.Handler], &job[0], exitFailure())
}

func (w *Worker) endCall() {
	if w.call != nil {
		w.call.end()
		w.call = nil
	}
}

func (w *Worker) attemptOne(h *Handler, item *Item, now time.Time) {
	defer func() {
		if value := recover(); value != nil {
			w.endCall()
			w.fail(h, item, panicFailure(value))
		}
	}()
	input, ok := w.decode(h, item)
	if !ok {
		return
	}
	c := &call{parent: item.Source.Context, one: item.origin(), deadline: now.Add(h.Timeout)}
	w.call = c
	output, err := h.callOne(c, item, input)
	w.endCall()
	if err != nil {
		w.fail(h, item, errorFailure(err))
	} else {
		w.succeed(h, item, output, c)
	}
}

// decode returns no message for a deletion. It reports false if the item now has its result.
func (w *Worker) decode(h *Handler, item *Item) (proto.Message, bool) {
	value := item.Task.Record.Value()
	if value == nil {
		return nil, true
	}
	input := h.method.New()
	if err := h.decoder.Decode(value, input); err != nil {
		w.deadLetter(h, item, *undecodable(err))
		return nil, false
	}
	return input, true
}

func (h *Handler) callOne(ctx context.Context, item *Item, input proto.Message) (proto.Message, error) {
	if input == nil {
		return h.deletion.Delete(ctx, item.Task.Record.Key())
	}
	return h.method.Call(ctx, input)
}

// succeed encodes what a call returned for one item.
func (w *Worker) succeed(h *Handler, item *Item, output proto.Message, c *call) {
	t, start := item.Task, len(w.outputs)
	if output != nil {
		origin := wire.Origin{
			Group: w.service.model.Group, Topic: h.model.Topic, Event: h.Event, HasID: t.HasID, ID: t.ID,
			TopicID: *t.TopicID, Partition: t.Record.Partition(), Offset: t.Record.Offset(),
		}
		var err error
		if w.outputs, err = h.encoder.Append(w.outputs, &w.scratch, output, headersIn(c.headers.Load()), &origin); err != nil {
			w.deadLetter(h, item, *refuse("kpipe.UnsendableOutput", "the handler's output cannot be sent: %v", err))
			return
		}
	}
	item.Result = engine.Result{Outcome: engine.Handled, Outputs: w.outputs[start:]}
}
