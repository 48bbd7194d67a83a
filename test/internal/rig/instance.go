package rig

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"time"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
)

// Instance is one call of kpipekafka.Run, in this process.
type Instance struct {
	env *Env
	// addr is its HTTP address. It also labels its goroutines.
	addr string
	// Shutdown ends Run's context, and does not wait.
	Shutdown context.CancelFunc
	done     chan struct{}
	err      error
}

// Start runs services until Stop or the end of the test. If Run returns before that, the test fails.
func (e *Env) Start(services ...*kpipe.Service) *Instance {
	e.t.Helper()
	return e.start(false, services)
}

// StartFallible is Start for a test in which Run may return by itself.
func (e *Env) StartFallible(services ...*kpipe.Service) *Instance {
	e.t.Helper()
	return e.start(true, services)
}

func (e *Env) start(mayEnd bool, services []*kpipe.Service) *Instance {
	e.t.Helper()
	ctx, shutdown := context.WithCancel(e.t.Context())
	in := &Instance{env: e, addr: e.freeAddr(), Shutdown: shutdown, done: make(chan struct{})}
	cfg := e.Config
	cfg.HTTPAddr, cfg.Kafka = in.addr, e.kafkaSettings(cfg.InstanceID)
	go func() {
		defer close(in.done)
		pprof.Do(ctx, pprof.Labels("instance", in.addr), func(ctx context.Context) {
			in.err = kpipekafka.Run(ctx, cfg, services...)
		})
		if ctx.Err() == nil && !mayEnd {
			err := fmt.Errorf("Run returned unasked, with the error %v", in.err) //nolint:errorlint // It may be nil.
			e.t.Error(err)
			e.abort(err)
		}
	}()
	e.t.Cleanup(func() { _ = in.Wait() })
	return in
}

// Wait returns Run's result.
func (in *Instance) Wait() error {
	in.env.t.Helper()
	select {
	case <-in.done:
	case <-time.After(Patience):
		in.env.t.Fatalf("Run has not returned:\n%s", in.Goroutines())
	}
	return in.err
}

// Ended reports whether Run has returned.
func (in *Instance) Ended() bool {
	select {
	case <-in.done:
		return true
	default:
		return false
	}
}

// Stop shuts the instance down, which must succeed.
func (in *Instance) Stop() {
	in.env.t.Helper()
	in.Shutdown()
	if err := in.Wait(); err != nil {
		in.env.t.Fatalf("Run ended with an error: %v", err)
	}
}

// Goroutines returns the stacks of the live goroutines that descend from Run.
func (in *Instance) Goroutines() string {
	var profile, ours strings.Builder
	in.env.Must(pprof.Lookup("goroutine").WriteTo(&profile, 1))
	for stack := range strings.SplitAfterSeq(profile.String(), "\n\n") {
		if strings.Contains(stack, fmt.Sprintf(`"instance":%q`, in.addr)) {
			ours.WriteString(stack)
		}
	}
	return ours.String()
}

// Refused runs services that must fail to start, and returns the error.
func (e *Env) Refused(services ...*kpipe.Service) error {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.ctx, Patience)
	defer cancel()
	err := kpipekafka.Run(ctx, e.Config, services...)
	if err == nil || ctx.Err() != nil {
		e.t.Fatalf("Run did not fail by itself; its result is %v", err)
	}
	return err
}

// Producer returns a producer that is closed in the test's cleanup.
func (e *Env) Producer() *kpipekafka.Producer {
	e.t.Helper()
	producer, err := kpipekafka.NewProducer(e.ctx, e.Config)
	e.Must(err)
	e.t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience)
		defer cancel()
		_ = producer.Close(ctx) // A test that cares has closed it.
	})
	return producer
}

// Ports come from below the range that the system hands out, so that no other
// test's socket can take one between freeAddr and Run.
const firstPort, portCount = 20000, 10000

var (
	portBase   = rand.Int32N(portCount)
	portsTaken atomic.Int32
)

func (e *Env) freeAddr() (addr string) {
	e.t.Helper()
	e.Eventually(func() error {
		addr = fmt.Sprintf("127.0.0.1:%d", firstPort+(portBase+portsTaken.Add(1))%portCount)
		listener, err := new(net.ListenConfig).Listen(e.ctx, "tcp", addr)
		if err != nil {
			return err
		}
		return listener.Close()
	})
	return addr
}
