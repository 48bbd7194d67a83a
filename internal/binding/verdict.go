package binding

import "time"

// Action is what a handler asks the runtime to do with a record that failed.
type Action uint8

// The actions behind kpipe.Permanent, kpipe.RetryAfter and kpipe.Unavailable.
const (
	DeadLetter Action = iota + 1
	RetryAfter
	Hold
)

// VerdictError is an error that carries an Action.
type VerdictError struct {
	Action Action
	Wait   time.Duration
	Cause  error
}

func (e *VerdictError) Error() string {
	if e.Cause == nil {
		return "the handler gave no cause"
	}
	return e.Cause.Error()
}

func (e *VerdictError) Unwrap() error { return e.Cause }
