package kpipekafka

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/consumer"
	"github.com/kpipe-go/kpipe/internal/invoke"
	"github.com/kpipe-go/kpipe/internal/ops"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

const (
	// windowBytes bounds the fetched records of all services of one Run.
	windowBytes = 64 << 20
	// parkedBytes does so for parked records, which may reach half as much again.
	parkedBytes = 64 << 20
	// leaveTimeout bounds the wait for a group's coordinator to hear of a leave.
	leaveTimeout = 3 * time.Second
)

// ballast is never touched, so it takes no memory itself. A service's live heap
// is so small that the collector would run hundreds of times a second; this
// spaces the runs out without overriding the program's GOGC or GOMEMLIMIT.
var ballast = sync.OnceValue(func() []byte { return make([]byte, 16<<20) })

var starts = map[Start]consumer.Start{
	StartEarliest: consumer.StartEarliest, StartLatest: consumer.StartLatest, StartFail: consumer.StartNowhere,
}

// Run runs the services until ctx ends, then drains them and returns nil.
//
// A wrong setting, an unreachable cluster or a missing topic is an error within
// 30 seconds. After that, outages are waited out. If one service fails for
// good, the others are drained and Run returns its error. It also returns one
// if finished work could not be committed within Config.DrainTimeout; those
// records come again.
//
// Handlers' contexts have the values of ctx, but are cancelled only by their
// timeout or near the end of a drain.
func Run(ctx context.Context, config Config, services ...*kpipe.Service) error {
	config, err := config.resolved()
	if err != nil {
		return err
	}
	plans, err := config.plan(services)
	if err != nil {
		return err
	}
	server, err := ops.Listen(config.HTTPAddr, config.Logger)
	if err != nil {
		return err
	}
	defer server.Close()

	cluster, consumers, err := config.start(ctx, plans)
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	server.Started(consumers)
	ballast()

	ctx, stop := context.WithCancel(ctx)
	defer stop()
	verdicts := make([]error, len(consumers))
	var draining, running sync.WaitGroup
	draining.Add(len(consumers))
	for i, c := range consumers {
		running.Go(func() {
			c.Run(ctx, func(err error) {
				verdicts[i] = inService(c.Model, err)
				stop()
				draining.Done()
			})
		})
	}
	closed := make(chan struct{})
	go func() {
		running.Wait()
		cluster.Close()
		close(closed)
	}()

	<-ctx.Done()
	server.Draining()
	deadline := time.Now().Add(config.DrainTimeout)
	draining.Wait()
	select {
	case <-closed:
	case <-time.After(min(time.Until(deadline), leaveTimeout)): // the clients close when Kafka lets them
	}
	return errors.Join(verdicts...)
}

func inService(model *schema.Service, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("service %s: %w", model.Descriptor.FullName(), err)
}

// plan checks all that needs no broker.
func (c Config) plan(services []*kpipe.Service) ([]consumer.Config, error) {
	if len(services) == 0 {
		return nil, errors.New("there is no service to run: pass what a generated New function returns")
	}
	var plans []consumer.Config
	groups := map[string]*schema.Service{}
	for _, service := range services {
		model, methods, err := c.read(service)
		if err != nil {
			return nil, err
		}
		group := c.names().Group(model.Group)
		if other := groups[group]; other != nil {
			return nil, fmt.Errorf("services %s and %s both have the group %s: pass each once, and give each its own group",
				other.Descriptor.FullName(), model.Descriptor.FullName(), group)
		}
		groups[group] = model
		plans = append(plans, consumer.Config{
			Model: model, Methods: methods, Names: c.names(), InstanceID: c.InstanceID, Start: starts[c.Start],
			DrainTimeout: c.DrainTimeout, WindowBytes: windowBytes / len(services), ParkedBytes: parkedBytes / len(services), Log: c.Logger,
		})
	}
	return plans, nil
}

func (c Config) read(service *kpipe.Service) (*schema.Service, []binding.Method, error) {
	var bound binding.Service
	if service != nil {
		bound = binding.Sealed[binding.Service](*service).Open()
	}
	if bound.Descriptor == nil {
		return nil, nil, errors.New("a service is nil or empty: pass what a generated New function returns")
	}
	model, err := schema.ReadService(bound.Descriptor)
	if err != nil {
		return nil, nil, err
	}
	if calls := bound.Concurrency; calls != nil {
		if model.Concurrency = *calls; *calls < 1 || *calls > schema.MaxConcurrency {
			return nil, nil, inService(model, fmt.Errorf("WithConcurrency: got %d, want 1 to %d", *calls, schema.MaxConcurrency))
		}
	}
	if len(model.Handlers) == 0 {
		return nil, nil, inService(model, errors.New("it has no handler, so there is nothing to run"))
	}
	return model, bound.Methods, inService(model, errors.Join(invoke.CheckMethods(model, bound.Methods), c.names().Check(model)))
}

// start leaves nothing open when it fails.
func (c Config) start(ctx context.Context, plans []consumer.Config) (*admin.Cluster, []*consumer.Consumer, error) {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	settings, cluster, err := c.connect(ctx)
	if err != nil {
		return nil, nil, err
	}
	consumers := make([]*consumer.Consumer, len(plans))
	group, ctx := errgroup.WithContext(ctx)
	for i, plan := range plans {
		plan.Settings, plan.Cluster = settings, cluster
		group.Go(func() (err error) {
			consumers[i], err = consumer.New(ctx, plan)
			return inService(plan.Model, err)
		})
	}
	if err := group.Wait(); err != nil {
		for _, started := range consumers {
			if started != nil {
				started.Close()
			}
		}
		cluster.Close()
		return nil, nil, err
	}
	return cluster, consumers, nil
}
