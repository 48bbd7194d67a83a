// Command worker is one process of the fault harness, written as a user would:
// generated code, and settings from the environment.
//
//	worker MODE NUMBER   runs the three stages, and stamps their outputs with NUMBER
//	worker MODE publish  publishes the calls on its standard input
package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	"github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1/chaosv1kpipe"
)

func main() {
	slog.SetDefault(slog.New(slog.NewJSONHandler(os.Stderr, nil))) // the harness reads it
	if err := run(); err != nil {
		slog.Error("ended", "error", err)
		os.Exit(1)
	}
}

func run() error {
	if len(os.Args) != 3 {
		return errors.New("want a mode, and a number or publish: the harness in test/chaos starts this program")
	}
	mode, role := os.Args[1], os.Args[2]
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	config, err := kpipekafka.ConfigFromEnv()
	if err != nil {
		return err
	}
	if role == "publish" {
		return publish(ctx, config, mode == "at-least-once")
	}
	number, err := strconv.ParseInt(role, 10, 32)
	if err != nil {
		return err
	}
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // it ends with the harness
		stop()
	}()
	return kpipekafka.Run(ctx, config, services(mode, stages{int32(number)})...)
}

func services(mode string, s stages) []*kpipe.Service {
	switch mode {
	case "transactional":
		return []*kpipe.Service{
			chaosv1kpipe.NewTransactionalScreenService(s), chaosv1kpipe.NewTransactionalBookService(s), chaosv1kpipe.NewTransactionalPostService(s),
		}
	case "idempotent":
		return []*kpipe.Service{
			chaosv1kpipe.NewIdempotentScreenService(s), chaosv1kpipe.NewIdempotentBookService(s), chaosv1kpipe.NewIdempotentPostService(s),
		}
	case "at-least-once":
		p := plainStages{s}
		return []*kpipe.Service{
			chaosv1kpipe.NewAtLeastOnceScreenService(p), chaosv1kpipe.NewAtLeastOnceBookService(p), chaosv1kpipe.NewAtLeastOncePostService(p),
		}
	}
	return nil
}
