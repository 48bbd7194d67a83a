package main

import (
	"bufio"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"sync"
	"time"

	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	chaosv1 "github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1"
)

// publish makes each call as it comes, concurrently, and answers on standard output.
func publish(ctx context.Context, config kpipekafka.Config, plain bool) error {
	producer, err := kpipekafka.NewProducer(ctx, config)
	if err != nil {
		return err
	}
	slog.Info("publishing")
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	var answering sync.Mutex
	go func() {
		for calls := bufio.NewReader(os.Stdin); ; {
			call := &chaosv1.Call{}
			if err := protodelim.UnmarshalFrom(calls, call); err != nil {
				stop(err)
				return
			}
			go func() {
				answer := &chaosv1.Answer{Call: call.Number, Verdict: submit(producer, call, plain)}
				answering.Lock()
				defer answering.Unlock()
				if _, err := protodelim.MarshalTo(os.Stdout, answer); err != nil {
					stop(err)
				}
			}()
		}
	}()
	<-ctx.Done()
	if errors.Is(context.Cause(ctx), io.EOF) || errors.Is(context.Cause(ctx), context.Canceled) {
		return producer.Close(context.Background())
	}
	return context.Cause(ctx)
}

func submit(producer kpipe.Publisher, call *chaosv1.Call, plain bool) chaosv1.Verdict {
	ctx, cancel := context.WithTimeout(context.Background(), time.Duration(call.TimeoutMillis)*time.Millisecond)
	defer cancel()
	bundles := make([]proto.Message, len(call.Moves))
	for i, move := range call.Moves {
		if audit := (&chaosv1.Audit{Move: move}); plain {
			bundles[i] = &chaosv1.PlainSubmission{Transfer: &chaosv1.PlainTransfer{Move: move}, Audit: audit}
		} else {
			bundles[i] = &chaosv1.Submission{Transfer: &chaosv1.Transfer{Move: move}, Audit: audit}
		}
	}
	err := producer.Publish(ctx, bundles...)
	if err == nil {
		return chaosv1.Verdict_VERDICT_OK
	}
	slog.Warn("a publish failed", "call", call.Number, "error", err)
	if errors.Is(err, kpipe.ErrOutcomeUnknown) {
		return chaosv1.Verdict_VERDICT_UNSPECIFIED
	}
	return chaosv1.Verdict_VERDICT_FAILED
}
