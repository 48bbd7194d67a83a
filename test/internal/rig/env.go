package rig

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	"github.com/kpipe-go/kpipe/test/internal/proxy"
)

// Patience bounds every wait. It is long, because only a failing test spends it.
const Patience = 90 * time.Second

// Env is one test's corner of the cluster. Its methods take topic and group
// names without the prefix, and end the test on failure, so they are called
// from the test's goroutine.
type Env struct {
	// Config is what Start, Spawn and Producer use. A test may change it between calls.
	Config kpipekafka.Config
	// Admin goes straight to the cluster, never through a proxy.
	Admin *kadm.Client
	// Logs holds what the test's instances, workers and producers have logged.
	Logs *Logs

	t              *testing.T
	brokers        []string
	client, writer *kgo.Client
	tails          map[string]*Tail
	// ctx ends with the test, or early with the reason why waiting is pointless.
	ctx   context.Context
	abort context.CancelCauseFunc
}

// New returns an Env with a prefix of its own. Its topics are deleted in the test's cleanup.
func New(t *testing.T) *Env {
	t.Helper()
	return newOn(t, cluster.brokers)
}

func newOn(t *testing.T, brokers []string) *Env {
	t.Helper()
	e := &Env{t: t, brokers: brokers, Logs: &Logs{}, tails: map[string]*Tail{}}
	e.ctx, e.abort = context.WithCancelCause(t.Context())
	e.Config = kpipekafka.Config{
		Brokers: brokers,
		Prefix:  "t" + strings.ToLower(rand.Text()[:10]) + "-",
		Kafka:   map[string]string{},
		Logger:  slog.New(slog.NewTextHandler(e.Logs, &slog.HandlerOptions{Level: slog.LevelDebug})),
	}
	if ClassicGroups() {
		e.Config.Kafka["heartbeat.interval.ms"] = "200" // Members learn of a rebalance by heartbeat.
	}
	maps.Copy(e.Config.Kafka, cluster.settings)
	if cluster.static {
		e.ShortenSessions() // A static member that stops keeps its partitions for a session.
	}
	e.client = e.connect()
	e.writer = e.connectWriter()
	e.Admin = kadm.NewClient(e.client)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the last logs:\n%s", e.Logs.last(40))
		}
		e.deleteTopics()
	})
	return e
}

func (e *Env) connectWriter() *kgo.Client {
	e.t.Helper()
	return e.connect(kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.NoCompression()))
}

func (e *Env) connect(opts ...kgo.Opt) *kgo.Client {
	e.t.Helper()
	client, err := kgo.NewClient(append(opts,
		kgo.SeedBrokers(e.brokers...),
		kgo.MetadataMinAge(100*time.Millisecond),
		kgo.UnknownTopicRetries(100),
		kgo.DisableClientMetrics(),
	)...)
	e.Must(err)
	e.t.Cleanup(client.Close)
	return client
}

// Name returns the name that a topic or group has in the cluster.
func (e *Env) Name(name string) string { return e.Config.Prefix + name }

// Proxy puts a new proxy between the cluster and whatever is started from now on.
func (e *Env) Proxy() *proxy.Proxy {
	p := proxy.New(e.t, e.brokers)
	e.Config.Brokers = p.Addrs()
	if _, ok := e.Config.Kafka["reconnect.backoff.max.ms"]; !ok {
		e.Config.Kafka["reconnect.backoff.max.ms"] = "500"
	}
	return p
}

// ShortenSessions has the group notice a dead member soon, where a client can choose.
func (e *Env) ShortenSessions() {
	if _, chosen := e.Config.Kafka["session.timeout.ms"]; !chosen && ClassicGroups() {
		e.Config.Kafka["session.timeout.ms"] = "6000" // The least that Kafka takes by default.
	}
}

// kafkaSettings returns a copy of Config.Kafka for one process. A static member
// is named after its instance id, so that a successor with that id takes its place.
func (e *Env) kafkaSettings(instanceID string) map[string]string {
	settings := maps.Clone(e.Config.Kafka)
	if _, chosen := settings["group.instance.id"]; cluster.static && !chosen {
		settings["group.instance.id"] = cmp.Or(instanceID, rand.Text())
	}
	return settings
}

// Must ends the test if err is not nil.
func (e *Env) Must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// Await polls until done reports true. It gives up after Patience, or as soon
// as an instance or worker ends unasked.
func (e *Env) Await(what string, done func() bool) {
	e.t.Helper()
	e.Eventually(func() error {
		if !done() {
			return fmt.Errorf("waiting for %s", what)
		}
		return nil
	})
}

// Eventually is Await for a check that can say what is still wrong.
func (e *Env) Eventually(check func() error) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.ctx, Patience)
	defer cancel()
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, 100*time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		select {
		case <-ctx.Done():
			e.t.Fatalf("%v: %v", err, context.Cause(ctx))
		case <-time.After(pause):
		}
	}
}

// Gate blocks handlers until it is opened or the test ends.
type Gate struct {
	ctx context.Context
	// Open lets every waiter through, now and later.
	Open context.CancelFunc
}

// Gate returns a closed gate.
func (e *Env) Gate() Gate {
	ctx, open := context.WithCancel(e.t.Context())
	return Gate{ctx, open}
}

// Wait returns once the gate is open.
func (g Gate) Wait() { <-g.ctx.Done() }

// WaitOr is Wait that gives up, with ctx's error, when ctx ends.
func (g Gate) WaitOr(ctx context.Context) error {
	select {
	case <-g.ctx.Done():
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// IsOpen reports whether Wait would return at once.
func (g Gate) IsOpen() bool { return g.ctx.Err() != nil }
