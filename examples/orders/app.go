package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kpipe-go/kpipe/examples/orders/gen/orders/v1/ordersv1kpipe"
	"github.com/kpipe-go/kpipe/examples/orders/shop"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
)

const shutdownTimeout = 25 * time.Second

// runShop is all the wiring that a kpipe project needs. It runs the three
// services and the HTTP endpoint until ctx ends or one of them fails.
func runShop(ctx context.Context, cfg kpipekafka.Config, listener net.Listener, analytics *shop.Analytics) error {
	// One producer serves every request: concurrent publishes share a transaction.
	producer, err := kpipekafka.NewProducer(ctx, cfg)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: shop.NewAPI(producer, cfg.Logger), ReadTimeout: 10 * time.Second}
	providers := &shop.Sandbox{Log: cfg.Logger}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		return kpipekafka.Run(ctx, cfg,
			ordersv1kpipe.NewBillingService(shop.Billing{Gateway: providers}),
			ordersv1kpipe.NewMailService(shop.Mail{Mailer: providers}),
			ordersv1kpipe.NewAnalyticsService(analytics),
		)
	})
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	group.Go(func() error {
		<-ctx.Done()
		grace, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownTimeout)
		defer cancel()
		// Requests finish before the producer that they use is closed.
		return errors.Join(server.Shutdown(grace), producer.Close(grace))
	})
	return group.Wait()
}
