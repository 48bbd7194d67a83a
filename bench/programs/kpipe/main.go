// Command kpipe is the pipeline as a user writes it: generated code, default
// settings, metrics on.
package main

import (
	"context"
	"os"
	"strings"
	"time"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/gen/bench/v1/benchv1kpipe"
	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
)

type billing struct{ wait time.Duration }

func (b billing) Charge(_ context.Context, order *benchv1.Order) (*benchv1.Payment, error) {
	time.Sleep(b.wait)
	return workload.Charge(order), nil
}

type untypedBilling struct{ wait time.Duration }

func (b untypedBilling) Charge(_ context.Context, order *benchv1.UntypedOrder) (*benchv1.UntypedPayment, error) {
	time.Sleep(b.wait)
	return workload.ChargeUntyped(order), nil
}

// pick returns the variant's service, and its group as the schema names it.
func pick(v workload.Variant) (*kpipe.Service, string) {
	var opts []kpipe.ServiceOption
	if v.Workers > 0 {
		opts = append(opts, kpipe.WithConcurrency(v.Workers))
	}
	switch {
	case v.Untyped && v.Transactional:
		return benchv1kpipe.NewUntypedAtomicService(untypedBilling{v.Wait}, opts...), "untyped-atomic"
	case v.Untyped:
		return benchv1kpipe.NewUntypedPlainService(untypedBilling{v.Wait}, opts...), "untyped-plain"
	case v.Transactional:
		return benchv1kpipe.NewAtomicService(billing{v.Wait}, opts...), "atomic"
	default:
		return benchv1kpipe.NewPlainService(billing{v.Wait}, opts...), "plain"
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
		service, group := pick(job.Variant)
		cfg.Prefix = ""
		cfg.TopicMap = map[string]string{"orders": job.Input, "payments": job.Output}
		cfg.GroupMap = map[string]string{group: job.Group}
		cfg.HTTPAddr = "127.0.0.1:0"
		return kpipekafka.Run(ctx, cfg, service)
	})
}
