// Command kpipe is the pipeline as a user writes it: generated code, default
// settings, metrics on.
package main

import (
	"context"
	"log/slog"
	"os"
	"strings"

	gen "github.com/kpipe-go/kpipe/bench/gen/bench/v1/benchv1kpipe"
	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
)

func main() { workload.Main(run) }

func run(ctx context.Context, job workload.Job) error {
	if err := os.Setenv("KPIPE_BROKERS", strings.Join(job.Brokers, ",")); err != nil {
		return err
	}
	if job.Codec != "" {
		if err := os.Setenv("KPIPE_KAFKA_COMPRESSION_TYPE", job.Codec); err != nil {
			return err
		}
	}
	cfg, err := kpipekafka.ConfigFromEnv()
	if err != nil {
		return err
	}
	cfg.Logger = slog.New(slog.NewJSONHandler(os.Stderr, nil)) // the harness reads it
	cfg.Prefix = ""
	cfg.TopicMap = map[string]string{"payments": job.Output, "receipts": job.Receipts}
	if job.Callers > 0 {
		return publish(ctx, cfg, job.Callers)
	}

	inputs := job.Event.Topics(job.Input)
	for i, topic := range job.Event.Topics("orders") {
		cfg.TopicMap[topic] = inputs[i]
	}
	service, group, err := pick(job, cfg.Logger)
	if err != nil {
		return err
	}
	cfg.GroupMap = map[string]string{group: job.Group}
	cfg.HTTPAddr = "127.0.0.1:0"
	return kpipekafka.Run(ctx, cfg, service)
}

// pick returns the job's service, and its group as the schema names it.
func pick(job workload.Job, log *slog.Logger) (*kpipe.Service, string, error) {
	var opts []kpipe.ServiceOption
	if job.Workers > 0 {
		opts = append(opts, kpipe.WithConcurrency(job.Workers))
	}
	inMode := func(prefix string, plain, atomic *kpipe.Service) (*kpipe.Service, string, error) {
		if job.Transactional {
			return atomic, prefix + "atomic", nil
		}
		return plain, prefix + "plain", nil
	}
	b := billing{job.Wait, job.Failures}
	switch {
	case job.Event == workload.Unique && job.Backoff:
		return gen.NewUniqueService(&uniqueBilling{billing: b, log: log}, opts...), "unique", nil
	case job.Event == workload.Unique:
		return inMode("dedup-", gen.NewDedupPlainService(dedupBilling{}, opts...), gen.NewDedupAtomicService(dedupBilling{}, opts...))
	case job.Event == workload.Untyped:
		return inMode("untyped-", gen.NewUntypedPlainService(untypedBilling{b}, opts...), gen.NewUntypedAtomicService(untypedBilling{b}, opts...))
	case job.Event == workload.Keyless:
		return inMode("keyless-", gen.NewKeylessPlainService(keylessBilling{}, opts...), gen.NewKeylessAtomicService(keylessBilling{}, opts...))
	case job.Event == workload.Spread:
		service, err := newSpreadService(job.Transactional, opts)
		return service, spreadGroup, err
	case job.Handler == workload.Bundle:
		return inMode("bundle-", gen.NewBundlePlainService(bundleBilling{}, opts...), gen.NewBundleAtomicService(bundleBilling{}, opts...))
	case job.Handler == workload.Batch:
		return inMode("batch-", gen.NewBatchPlainService(batchBilling{}, opts...), gen.NewBatchAtomicService(batchBilling{}, opts...))
	case job.Headers > 0:
		return inMode("", gen.NewPlainService(headerBilling{}, opts...), gen.NewAtomicService(headerBilling{}, opts...))
	case job.Backoff:
		return inMode("retry-", gen.NewRetryPlainService(b, opts...), gen.NewRetryAtomicService(b, opts...))
	}
	return inMode("", gen.NewPlainService(b, opts...), gen.NewAtomicService(b, opts...))
}
