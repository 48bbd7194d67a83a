// Package demo plays the shop's customers, and then its auditor. A project of
// your own needs nothing from here.
package demo

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kpipe-go/kpipe/examples/orders/shop"
)

const timeout = 90 * time.Second

// Demo is one run. Its topics and groups are its own, so it can be repeated on
// one cluster.
type Demo struct {
	cluster *cluster
	journal journal
}

// New prepares a run whose names start with prefix.
func New(brokers []string, prefix string) (*Demo, error) {
	c, err := connect(brokers, prefix+"demo-"+strings.ToLower(rand.Text()[:8])+".")
	if err != nil {
		return nil, err
	}
	return &Demo{cluster: c}, nil
}

// Prefix must go before the shop's topics and groups.
func (d *Demo) Prefix() string { return d.cluster.prefix }

// Logger must take the shop's logs, which tell the demo each service's mode.
func (d *Demo) Logger() *slog.Logger { return slog.New(slog.NewJSONHandler(&d.journal, nil)) }

// Run starts the shop, places orders at url, stops the shop once it has
// handled them, and reports to out. It fails if the books do not balance.
func (d *Demo) Run(
	ctx context.Context, out io.Writer, url string, runShop func(context.Context, *shop.Analytics) error,
) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, fmt.Errorf("the demo did not finish in %v", timeout))
	defer cancel()

	var analytics shop.Analytics
	var orderIDs []string
	group, running := errgroup.WithContext(ctx)
	shopCtx, stopShop := context.WithCancel(running)
	defer stopShop()
	group.Go(func() error { return runShop(shopCtx, &analytics) })
	group.Go(func() (err error) {
		defer stopShop()
		if orderIDs, err = d.play(running, url); err != nil {
			return err
		}
		return d.cluster.awaitHandled(running)
	})
	if err := group.Wait(); err != nil {
		return errors.Join(err, d.journal.problems())
	}

	b, err := readBooks(ctx, d.cluster)
	if err != nil {
		return err
	}
	faults := b.check(orderIDs)
	r := report{services: d.journal.services(), orderIDs: orderIDs, books: b, requests: analytics.Requests(), balanced: faults == nil}
	_, err = io.WriteString(out, r.String())
	return errors.Join(faults, err)
}

// Close deletes the run's topics and groups, even if ctx has ended.
func (d *Demo) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
	defer cancel()
	defer d.cluster.client.Close()
	if len(d.journal.services()) == 0 {
		return nil // the shop never reached the cluster
	}
	return d.cluster.deleteAll(ctx)
}
