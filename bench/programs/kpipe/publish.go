package main

import (
	"context"
	"errors"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kpipe-go/kpipe/bench/gen/bench/v1/benchv1kpipe"
	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
)

// publish has each caller publish one sale after another. Calls that are under way when stop ends are finished.
func publish(stop context.Context, cfg kpipekafka.Config, callers int) error {
	producer, err := kpipekafka.NewProducer(stop, cfg)
	if err != nil {
		return err
	}
	ctx := context.WithoutCancel(stop)
	group, stop := errgroup.WithContext(stop)
	var published atomic.Int64
	for range callers {
		group.Go(func() (err error) {
			for err == nil && stop.Err() == nil {
				err = benchv1kpipe.PublishSale(ctx, producer, workload.Sale(published.Add(1)-1))
			}
			return err
		})
	}
	if err := errors.Join(group.Wait(), producer.Close(ctx)); err != nil {
		return err
	}
	cfg.Logger.Info(workload.Published, "sequence", published.Load())
	return nil
}
