package rig

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
)

// Call is the start of one handler call.
type Call struct {
	Work   *suitev1.Work
	Record *kpipe.Record
	At     time.Time
}

// Calls watches a handler. Several instances may share it.
type Calls struct {
	env     *Env
	handler Handler

	mu            sync.Mutex
	calls         []Call
	running, peak int
}

// Watch returns a Calls whose Handle method wraps handler.
func (e *Env) Watch(handler Handler) *Calls { return &Calls{env: e, handler: handler} }

// Handle is the watched handler.
func (c *Calls) Handle(ctx context.Context, work *suitev1.Work) (*suitev1.Result, error) {
	record, _ := kpipe.RecordFromContext(ctx)
	defer c.begin(Call{work, record, time.Now()})()
	return c.handler(ctx, work)
}

// begin notes one call of the handler, for any number of records.
func (c *Calls) begin(calls ...Call) (end func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, calls...)
	c.running++
	c.peak = max(c.peak, c.running)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.running--
	}
}

// All returns the calls so far, in the order they started.
func (c *Calls) All() []Call {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.calls)
}

// Of returns the calls for the work with an id.
func (c *Calls) Of(id string) []Call {
	return slices.DeleteFunc(c.All(), func(call Call) bool { return call.Work.GetId() != id })
}

// Attempts returns the attempt number of each call for the work with an id.
func (c *Calls) Attempts(id string) []int {
	var attempts []int
	for _, call := range c.Of(id) {
		attempts = append(attempts, call.Record.Attempt)
	}
	return attempts
}

// Peak returns the most calls that have run at once.
func (c *Calls) Peak() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.peak
}

// Await waits until n or more calls have started.
func (c *Calls) Await(n int) []Call {
	c.env.t.Helper()
	c.env.Eventually(func() error {
		if got := len(c.All()); got < n {
			return fmt.Errorf("the handler was called %d times, waiting for %d", got, n)
		}
		return nil
	})
	return c.All()
}

// AwaitOf waits until n or more calls have started for the work with an id.
func (c *Calls) AwaitOf(id string, n int) {
	c.env.t.Helper()
	c.env.Await(fmt.Sprintf("call %d for %s", n, id), func() bool { return len(c.Of(id)) >= n })
}
