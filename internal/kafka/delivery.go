package kafka

import (
	"context"
	"sync"
)

// Delivery is Kafka's verdict on one batch of records.
type Delivery struct {
	done chan struct{}
	// The ledger's lock guards the rest until done is closed.
	unreported   int
	counted      bool
	err          error
	maybeWritten bool
}

// Wait returns nil once every record is acknowledged, or else the first failure.
func (d *Delivery) Wait(ctx context.Context) error {
	select {
	case <-d.done:
		return d.err
	case <-ctx.Done():
		if d.Done() {
			return d.err
		}
		return context.Cause(ctx)
	}
}

// Done reports whether Wait would return at once.
func (d *Delivery) Done() bool {
	select {
	case <-d.done:
		return true
	default:
		return false
	}
}

// MaybeWritten reports false only when no record of the batch can be in Kafka.
func (d *Delivery) MaybeWritten() bool { return !d.Done() || d.maybeWritten }

// ledger matches delivery reports to their batches by ticket.
type ledger struct {
	mu       sync.Mutex
	last     uintptr
	open     map[uintptr]*Delivery
	firstErr error
}

// issue opens a delivery.
func (l *ledger) issue() (uintptr, *Delivery) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.last++
	d := &Delivery{done: make(chan struct{})}
	l.open[l.last] = d
	return l.last, d
}

// failure returns the first of any delivery.
func (l *ledger) failure() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.firstErr
}

// queued says how many reports to expect. Some may have come already.
func (l *ledger) queued(ticket uintptr, count int, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.open[ticket].counted = true
	l.settle(ticket, -count, err)
}

func (l *ledger) reported(ticket uintptr, count int, err error, maybeWritten bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if maybeWritten {
		l.open[ticket].maybeWritten = true
	}
	l.settle(ticket, count, err)
}

// abandon fails every open delivery, when no more reports can come.
func (l *ledger) abandon(err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ticket, d := range l.open {
		d.maybeWritten = true
		l.settle(ticket, d.unreported, err)
	}
}

func (l *ledger) settle(ticket uintptr, count int, err error) {
	d := l.open[ticket]
	if d.err == nil {
		d.err = err
	}
	if l.firstErr == nil {
		l.firstErr = err
	}
	if d.unreported -= count; d.counted && d.unreported == 0 {
		delete(l.open, ticket)
		close(d.done)
	}
}
