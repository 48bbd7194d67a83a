package kpipe

import (
	"errors"
	"time"

	"github.com/kpipe-go/kpipe/internal/binding"
)

// ErrOutcomeUnknown is wrapped by a publish error when some or all of the
// events may have been written. Any other publish error means that none was.
// Publish them again with the same dedup ids.
var ErrOutcomeUnknown = errors.New("outcome unknown: the events may have been written")

// Permanent marks a failure that no retry can mend: the record is
// dead-lettered at once. The result is an error even when err is nil.
func Permanent(err error) error {
	return &binding.VerdictError{Action: binding.DeadLetter, Cause: err}
}

// RetryAfter asks for the record to be tried again after wait, without
// spending an attempt. Later records of its key wait behind it. The result is
// an error even when err is nil.
func RetryAfter(wait time.Duration, err error) error {
	return &binding.VerdictError{Action: binding.RetryAfter, Wait: wait, Cause: err}
}

// Unavailable says that something the handler depends on is down. The handler
// is held, and probed with one record at a time until a call ends in any other
// way. No attempt is spent, so an outage makes no dead letters. The result is
// an error even when err is nil.
func Unavailable(err error) error {
	return &binding.VerdictError{Action: binding.Hold, Cause: err}
}
