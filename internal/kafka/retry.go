package kafka

import (
	"context"
	"time"
)

// Pause waits before the next try of a call to Kafka that has failed so many
// times. It reports false if ctx ended first.
func Pause(ctx context.Context, failures int) bool {
	select {
	case <-time.After(min(10*time.Millisecond<<min(failures, 7), time.Second)):
		return true
	case <-ctx.Done():
		return false
	}
}

// Retry calls try until it succeeds, fails permanently or ctx ends. It returns
// the last error that says more than that ctx has ended.
func Retry[T any](ctx context.Context, try func() (T, error)) (T, error) {
	var last error
	for failures := 0; ; failures++ {
		result, err := try()
		if err == nil || IsPermanent(err) {
			return result, err
		}
		if last == nil || ctx.Err() == nil {
			last = err
		}
		if !Pause(ctx, failures) {
			return result, last
		}
	}
}
