package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	chaosv1 "github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1"
)

// slowCall is long enough for a running record to be parked.
const slowCall = 1500 * time.Millisecond

var errTrouble = errors.New("the record asks for trouble")

type stages struct{ writer int32 }

// pass stamps a copy of a move with where it was read, unless its trouble strikes.
func (s stages) pass(ctx context.Context, stage int32, in *chaosv1.Move) (*chaosv1.Move, error) {
	record, _ := kpipe.RecordFromContext(ctx)
	out := &chaosv1.Move{
		Account: in.Account, Payee: in.Payee, Cents: in.Cents, Number: in.Number, Sequence: in.Sequence, Deposit: in.Deposit,
		Trouble: in.Trouble, TroubledStage: in.TroubledStage,
		OriginPartition: record.Partition, OriginOffset: record.Offset, Writer: s.writer,
	}
	if in.TroubledStage != stage {
		return out, nil
	}
	return out, strike(ctx, in.Trouble, record.Attempt)
}

func strike(ctx context.Context, trouble chaosv1.Trouble, attempt int) error {
	switch {
	case trouble == chaosv1.Trouble_TROUBLE_FAIL_ONCE && attempt == 1,
		trouble == chaosv1.Trouble_TROUBLE_FAIL_THRICE && attempt <= 3,
		trouble == chaosv1.Trouble_TROUBLE_FAIL_ALWAYS:
		return errTrouble
	case trouble == chaosv1.Trouble_TROUBLE_PANIC_ONCE && attempt == 1:
		panic(errTrouble)
	case trouble == chaosv1.Trouble_TROUBLE_RETRY_AFTER && rand.N(2) == 0:
		return kpipe.RetryAfter(time.Second, errTrouble)
	case trouble == chaosv1.Trouble_TROUBLE_UNAVAILABLE && rand.N(2) == 0:
		return kpipe.Unavailable(errTrouble)
	case trouble == chaosv1.Trouble_TROUBLE_POISON:
		return kpipe.Permanent(errTrouble)
	case trouble == chaosv1.Trouble_TROUBLE_SLOW:
		select {
		case <-time.After(slowCall):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (s stages) book(ctx context.Context, in *chaosv1.Move) (withdrawal, deposit *chaosv1.Move, err error) {
	withdrawal, err = s.pass(ctx, 1, in)
	deposit, _ = s.pass(ctx, -1, in)
	withdrawal.Cents = -in.Cents
	deposit.Account, deposit.Deposit = in.Payee, true
	return withdrawal, deposit, err
}

func (s stages) Screen(ctx context.Context, in *chaosv1.Transfer) (*chaosv1.Cleared, error) {
	move, err := s.pass(ctx, 0, in.Move)
	return &chaosv1.Cleared{Move: move}, err
}

func (s stages) Book(ctx context.Context, in *chaosv1.Cleared) (*chaosv1.Booking, error) {
	withdrawal, deposit, err := s.book(ctx, in.Move)
	return &chaosv1.Booking{Withdrawal: &chaosv1.Entry{Move: withdrawal}, Deposit: &chaosv1.Entry{Move: deposit}}, err
}

func (s stages) Post(ctx context.Context, in *chaosv1.Entry) (*chaosv1.Posting, error) {
	move, err := s.pass(ctx, 2, in.Move)
	return &chaosv1.Posting{Move: move}, err
}

type plainStages struct{ stages }

func (s plainStages) Screen(ctx context.Context, in *chaosv1.PlainTransfer) (*chaosv1.PlainCleared, error) {
	move, err := s.pass(ctx, 0, in.Move)
	return &chaosv1.PlainCleared{Move: move}, err
}

func (s plainStages) Book(ctx context.Context, in *chaosv1.PlainCleared) (*chaosv1.PlainBooking, error) {
	withdrawal, deposit, err := s.book(ctx, in.Move)
	return &chaosv1.PlainBooking{Withdrawal: &chaosv1.PlainEntry{Move: withdrawal}, Deposit: &chaosv1.PlainEntry{Move: deposit}}, err
}

func (s plainStages) Post(ctx context.Context, in *chaosv1.PlainEntry) (*chaosv1.Posting, error) {
	return s.stages.Post(ctx, &chaosv1.Entry{Move: in.Move})
}
