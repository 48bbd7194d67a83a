package invoke

import (
	"context"
	"fmt"
	"slices"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

// batch is one attempt at the tasks of a batch handler, which can take many calls.
type batch struct {
	*Worker
	handler *Handler
	// ctx ends when that of any item's source does.
	ctx   context.Context
	began time.Time
	// failed are the lanes whose later items must run again.
	failed map[lane]bool
}

type lane struct {
	source *Source
	number uint64
}

// attemptBatch leaves Interrupted as the result of every item that it has no verdict on.
func (w *Worker) attemptBatch(h *Handler, job []Item, now time.Time) {
	ctx, cancel := context.WithCancel(job[0].Source.Context)
	defer cancel()
	defer w.earlier.Store(0)
	b := batch{Worker: w, handler: h, ctx: ctx, began: now, failed: map[lane]bool{}}

	watched := map[*Source]bool{job[0].Source: true}
	items := make([]*Item, len(job))
	for i := range job {
		items[i] = &job[i]
		job[i].Result = engine.Result{Outcome: engine.Interrupted}
		if source := job[i].Source; !watched[source] {
			watched[source] = true
			defer context.AfterFunc(source.Context, cancel)()
		}
	}
	// A deletion has a call to itself, between the events before and after it.
	for len(items) > 0 {
		end := slices.IndexFunc(items, (*Item).isDeletion)
		if end < 0 {
			end = len(items)
		}
		end = max(end, 1)
		b.run(items[:end])
		items = items[end:]
	}
}

func (item *Item) lane() lane       { return lane{item.Source, item.Task.Lane} }
func (item *Item) isDeletion() bool { return item.Task.Record.Value() == nil }

// run calls the handler for items, and for their halves if it fails without naming any.
func (b *batch) run(candidates []*Item) {
	var items []*Item
	var inputs []proto.Message
	for _, item := range candidates {
		if b.ctx.Err() != nil || b.failed[item.lane()] {
			continue
		}
		// Decoding again keeps what one call did to its messages from the next.
		if input, ok := b.decode(b.handler, item); ok {
			items, inputs = append(items, item), append(inputs, input)
		}
	}
	if len(items) == 0 {
		return
	}

	reply := b.call(items, inputs)
	switch {
	case reply.whole == nil:
		b.settle(items, reply)
	case len(items) == 1 || reply.whole.verdict.Action == binding.RetryAfter || reply.whole.verdict.Action == binding.Hold:
		for _, item := range items {
			b.failItem(item, reply.whole)
		}
	default:
		b.run(items[:len(items)/2])
		b.run(items[len(items)/2:])
	}
}

// reply is what one call came to.
type reply struct {
	call    *call
	outputs []proto.Message
	// whole is a failure that names no item; named are by index.
	whole *failure
	named map[int]*failure
}

// call has a goroutine of its own, so that runtime.Goexit ends one call and not the attempt.
func (b *batch) call(items []*Item, inputs []proto.Message) reply {
	now := time.Now()
	b.earlier.Store(int64(now.Sub(b.began)))
	r := reply{call: &call{parent: b.ctx, one: items[0].origin(), deadline: now.Add(b.handler.Timeout)}}
	done := make(chan struct{})
	go func() {
		returned := false
		defer func() {
			if value := recover(); value != nil {
				r.whole = panicFailure(value)
			} else if !returned {
				r.whole = exitFailure()
			}
			r.call.end()
			close(done)
		}()
		r.make(b.handler, items, inputs)
		returned = true
	}()
	<-done
	return r
}

func (r *reply) make(h *Handler, items []*Item, inputs []proto.Message) {
	var err error
	if items[0].isDeletion() {
		r.outputs = make([]proto.Message, 1)
		r.outputs[0], err = h.callOne(r.call, items[0], nil)
	} else {
		origins := make([]origin, len(items))
		for i, item := range items {
			origins[i] = item.origin()
		}
		r.call.many = &origins
		r.outputs, err = h.method.CallBatch(r.call, inputs)
	}

	if named, ok := soleBatchError(err); ok {
		r.named, err = map[int]*failure{}, nil
		for i, cause := range named {
			if i < 0 || i >= len(items) {
				err = fmt.Errorf("the handler's BatchError names event %d of a batch of %d", i, len(items))
			} else if cause != nil {
				r.named[i] = errorFailure(cause)
			}
		}
	}
	if err == nil && len(r.outputs) > 0 && len(r.outputs) != len(items) {
		err = fmt.Errorf("the handler returned %d results for %d events; return one for each, nil where there is nothing to emit", len(r.outputs), len(items))
	}
	if err != nil {
		r.whole = errorFailure(err)
	}
}

// soleBatchError finds a BatchError that is all that err has to say. Beside
// another error, or under a verdict, it does not vouch for the events that it leaves out.
func soleBatchError(err error) (kpipe.BatchError, bool) {
	for {
		switch e := err.(type) { //nolint:errorlint // errors.As would look past what else is there
		case kpipe.BatchError:
			return e, true
		case *binding.VerdictError:
			return nil, false
		case interface{ Unwrap() error }:
			err = e.Unwrap()
		case interface{ Unwrap() []error }:
			if len(e.Unwrap()) != 1 {
				return nil, false
			}
			err = e.Unwrap()[0]
		default:
			return nil, false
		}
	}
}

// settle gives results to the items of a call that did not fail as a whole.
func (b *batch) settle(items []*Item, r reply) {
	// Beside an error, no results is Go's habit, and does not mean that there is nothing to emit.
	resultsMissing := len(r.named) > 0 && len(r.outputs) == 0 && b.handler.encoder != nil
	if resultsMissing {
		b.run(beforeFailures(items, r.named))
	}
	for i, item := range items {
		switch {
		case b.failed[item.lane()]:
		case r.named[i] != nil:
			b.failItem(item, r.named[i])
		case resultsMissing:
		case len(r.outputs) == 0:
			b.succeed(b.handler, item, nil, r.call)
		default:
			b.succeed(b.handler, item, r.outputs[i], r.call)
		}
	}
}

// beforeFailures returns the items that are not named, and follow none in their lane that is.
func beforeFailures(items []*Item, named map[int]*failure) (before []*Item) {
	failed := map[lane]bool{}
	for i, item := range items {
		if named[i] != nil {
			failed[item.lane()] = item.Task.Lane != 0
		} else if !failed[item.lane()] {
			before = append(before, item)
		}
	}
	return before
}

func (b *batch) failItem(item *Item, f *failure) {
	// Another partition's hand-over may be what made the call fail.
	if b.ctx.Err() == nil {
		b.fail(b.handler, item, f)
	}
	if item.Task.Lane != 0 {
		b.failed[item.lane()] = true
	}
}
