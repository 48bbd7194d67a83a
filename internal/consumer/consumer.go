// Package consumer runs one service: it joins the group, and for each partition
// that it is given, restores state, feeds the pool, and drains.
package consumer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/checkpoint"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/invoke"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
	"github.com/kpipe-go/kpipe/internal/schema"
)

const (
	// A window holds several rounds of work for every worker, even with one partition.
	minWindowRecords       = 2048
	windowRecordsPerWorker = 8
	// At most once, a window is what a crash loses.
	minAtMostOnceRecords  = 256
	windowBatches         = 4
	maxWaitingOutputBytes = 4 << 20
	// Restoring blocks a thread, and holds a partition's state twice.
	maxRestores = 16
)

// Start is where a group with no offset starts.
type Start uint8

// The places to start.
const (
	StartEarliest Start = iota
	StartLatest
	StartNowhere
)

// Config is fixed for a consumer's life.
type Config struct {
	Model   *schema.Service
	Methods []binding.Method
	Names   schema.Names

	Settings *kafka.Settings
	Cluster  *admin.Cluster

	InstanceID   string
	Start        Start
	DrainTimeout time.Duration
	// WindowBytes bounds the records that are fetched and not yet retired; ParkedBytes those that are parked.
	WindowBytes, ParkedBytes int
	Log                      *slog.Logger
}

// Consumer is one instance of one service.
type Consumer struct {
	Config
	group   string
	sources map[string]*source // by the cluster's name
	service *invoke.Service

	pool     *pool.Pool
	member   *kafka.Member
	fetcher  *kafka.Fetcher
	writer   *checkpoint.Writer
	restores chan struct{} // a semaphore

	// running ends when the service must stop, with the reason if it failed.
	running context.Context
	fail    context.CancelCauseFunc

	mu     sync.Mutex
	owners map[kafka.Partition]*owner
	closed bool
}

// New checks the service's topics and connects. Follow it with Run, or else Close.
func New(ctx context.Context, config Config) (_ *Consumer, err error) {
	c := &Consumer{
		Config: config, group: config.Names.Group(config.Model.Group),
		restores: make(chan struct{}, maxRestores), owners: map[kafka.Partition]*owner{},
	}
	mode, reason := c.Model.Mode()
	c.Log = config.Log.With("group", c.group)
	c.Log.Info("service starting", "service", string(c.Model.Descriptor.FullName()), "mode", mode.String(), "reason", reason)
	defer func() {
		if err != nil {
			c.Close()
		}
	}()

	written, err := c.prepareTopics(ctx)
	if err != nil {
		return nil, err
	}
	c.service = invoke.NewService(c.Model, c.Methods, c.Names, func(topic string) int { return written[topic].MaxBytes() }, c.Log)
	c.pool = pool.New(pool.Config{Service: c.service, Concurrency: c.Model.Concurrency, Engine: engine.Config{
		HoldOutputs:   mode == schema.Transactional,
		CommitFirst:   mode == schema.AtMostOnce,
		WindowRecords: c.windowRecords(),
		ParkedBytes:   c.ParkedBytes,
		WindowBytes:   c.WindowBytes,
		OutputBytes:   maxWaitingOutputBytes,
	}})

	partitions, helpers := 0, map[string]checkpoint.Helpers{}
	for name, source := range c.sources {
		partitions += source.topic.Partitions
		helpers[name] = checkpoint.Helpers{Dedup: source.dedup.Name, Retry: source.retry.Name}
	}
	if c.member, err = kafka.NewMember(c.Settings, c.group); err != nil {
		return nil, err
	}
	if c.fetcher, err = kafka.NewFetcher(c.Settings, c.group, partitions); err != nil {
		return nil, err
	}
	c.writer, err = checkpoint.New(ctx, checkpoint.Config{
		Pool: c.pool, Handlers: c.service.Handlers, Helpers: helpers,
		Settings: c.Settings, Member: c.member, MaxBytes: written.MaxBytes(),
		Mode: mode, TransactionalID: fmt.Sprintf("%s.kpipe.%s", c.group, c.InstanceID),
		ShutOut: c.abandonRevoked, Log: c.Log,
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Consumer) windowRecords() int {
	if c.Model.AtMostOnce {
		return max(minAtMostOnceRecords, 2*c.Model.Concurrency)
	}
	records := max(minWindowRecords, windowRecordsPerWorker*c.Model.Concurrency)
	for _, h := range c.service.Handlers {
		records = max(records, windowBatches*h.Policy.BatchSize)
	}
	return records
}

// Close releases the clients. Run calls it itself.
func (c *Consumer) Close() {
	var closing sync.WaitGroup
	if c.pool != nil {
		c.pool.Close()
	}
	if c.member != nil {
		closing.Go(c.member.Close)
	}
	if c.fetcher != nil {
		closing.Go(c.fetcher.Close)
	}
	if c.writer != nil {
		closing.Go(c.writer.Close)
	}
	closing.Wait()
}

// Run handles records until ctx ends or the service fails, and drains. It then
// calls drained with the verdict, within DrainTimeout. Leaving the group comes
// after that, since it can block for as long as Kafka is away.
func (c *Consumer) Run(ctx context.Context, drained func(error)) {
	c.running, c.fail = context.WithCancelCause(context.WithoutCancel(ctx))
	// The group is served, and checkpoints are written, until the drain is over.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	var servers sync.WaitGroup
	serve := func(run func(context.Context) error) {
		servers.Go(func() {
			if err := run(serving); err != nil {
				c.fail(err)
				c.abandon(c.currentOwners(), err)
			}
		})
	}
	serve(c.writer.Run)
	serve(c.monitor)
	serve(func(ctx context.Context) error { return c.member.Run(ctx, slices.Collect(maps.Keys(c.sources)), c) })

	select {
	case <-ctx.Done():
	case <-c.running.Done():
	}
	c.mu.Lock()
	c.closed = true
	c.mu.Unlock()
	owners := c.currentOwners()
	err := c.release(owners)
	if failure := context.Cause(c.running); failure != nil {
		err = failure
	}
	drained(err)

	c.fail(nil)
	stopServing()
	for _, o := range owners {
		<-o.done
	}
	servers.Wait()
	c.Close()
}

func (c *Consumer) currentOwners() []*owner {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.owners))
}

// release drains the owners' partitions, and reports work that will be repeated for want of a commit.
func (c *Consumer) release(owners []*owner) error {
	for _, o := range owners {
		o.release(errReleased)
	}
	deadline, cancel := context.WithTimeout(context.Background(), c.DrainTimeout-c.drainReserve()/8)
	defer cancel()
	var errs []error
	for _, o := range owners {
		select {
		case <-o.done:
		case <-deadline.Done():
		}
		if err := o.status().uncommitted; err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", o.partition, err))
		}
	}
	return errors.Join(errs...)
}
