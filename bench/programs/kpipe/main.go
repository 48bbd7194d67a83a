// Command kpipe is the pipeline as a user writes it: generated code, default
// settings, metrics on.
package main

import (
	"context"
	"log/slog"
	"os"
	"strings"

	"github.com/kpipe-go/kpipe/bench/gen/bench/v1/benchv1kpipe"
	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
)

// pick returns the job's service, and its group as the schema names it.
func pick(job workload.Job, log *slog.Logger) (*kpipe.Service, string) {
	var opts []kpipe.ServiceOption
	if job.Workers > 0 {
		opts = append(opts, kpipe.WithConcurrency(job.Workers))
	}
	b := billing{job.Wait, job.Failures}
	switch {
	case job.Unique:
		return benchv1kpipe.NewUniqueService(&uniqueBilling{billing: b, log: log}, opts...), "unique"
	case job.Backoff && job.Transactional:
		return benchv1kpipe.NewRetryAtomicService(b, opts...), "retry-atomic"
	case job.Backoff:
		return benchv1kpipe.NewRetryPlainService(b, opts...), "retry-plain"
	case job.Untyped && job.Transactional:
		return benchv1kpipe.NewUntypedAtomicService(untypedBilling{b}, opts...), "untyped-atomic"
	case job.Untyped:
		return benchv1kpipe.NewUntypedPlainService(untypedBilling{b}, opts...), "untyped-plain"
	case job.Transactional:
		return benchv1kpipe.NewAtomicService(b, opts...), "atomic"
	default:
		return benchv1kpipe.NewPlainService(b, opts...), "plain"
	}
}

func main() {
	workload.Main(func(ctx context.Context, job workload.Job) error {
		if err := os.Setenv("KPIPE_BROKERS", strings.Join(job.Brokers, ",")); err != nil {
			return err
		}
		cfg, err := kpipekafka.ConfigFromEnv()
		if err != nil {
			return err
		}
		cfg.Logger = slog.New(slog.NewJSONHandler(os.Stderr, nil)) // the harness reads it
		service, group := pick(job, cfg.Logger)
		cfg.Prefix = ""
		cfg.TopicMap = map[string]string{"orders": job.Input, "payments": job.Output}
		cfg.GroupMap = map[string]string{group: job.Group}
		cfg.HTTPAddr = "127.0.0.1:0"
		return kpipekafka.Run(ctx, cfg, service)
	})
}
