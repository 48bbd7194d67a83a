package kpipe

import (
	"context"
	"crypto/rand"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/binding"
)

// Publisher writes events. Call it through the generated Publish functions.
type Publisher interface {
	// Publish writes events or bundles, in order, and returns once they are
	// stored. If any is atomic, the call is all or nothing. An error means that
	// nothing was written, unless it wraps [ErrOutcomeUnknown].
	Publish(ctx context.Context, messages ...proto.Message) error
}

// Publish is for generated code. It hands typed messages to publisher.
func Publish[M proto.Message](ctx context.Context, publisher Publisher, messages []M) error {
	erased := make([]proto.Message, len(messages))
	for i, m := range messages {
		erased[i] = m
	}
	return publisher.Publish(ctx, erased...)
}

// ContextWithHeader returns a context whose publishes carry the header. Names
// that start with "kpipe-" are reserved: a publish with one fails.
func ContextWithHeader(ctx context.Context, key, value string) context.Context {
	headers := binding.WithHeader(binding.PublishHeaders(ctx), key, []byte(value))
	return context.WithValue(ctx, binding.HeadersKey{}, headers)
}

// NewID returns a random dedup id. Prefer an id that the caller repeats when it
// repeats its request, such as an Idempotency-Key: a fresh id cannot catch a
// double submit.
func NewID() string { return rand.Text() }
