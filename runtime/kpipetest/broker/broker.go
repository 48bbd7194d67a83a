// Package broker runs a Kafka-compatible broker inside the process, for tests
// and demos. It speaks Kafka's protocol, with groups and transactions, through
// franz-go's kfake. It listens on loopback only, logs nothing, and keeps its
// records in memory until it is closed.
//
// A group can get stuck on it when members are killed during a rebalance. Test
// such crashes on Apache Kafka.
package broker

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
)

// Broker is a running cluster of one node. It makes no topic unless asked to.
type Broker struct {
	addrs []string
	close func()
}

// Start starts a broker on a free port. It accepts session timeouts from one
// second, so that a test need not wait long for a dead member to be noticed.
func Start() (*Broker, error) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.GroupMinSessionTimeout(time.Second))
	if err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...), kgo.DisableClientMetrics())
	if err != nil {
		cluster.Close()
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	ctx, stop := context.WithCancel(context.Background())
	keeper := &joinKeeper{client: client}
	keeper.watch(ctx, cluster)
	return &Broker{addrs: cluster.ListenAddrs(), close: sync.OnceFunc(func() {
		stop()
		cluster.Close()
		keeper.beating.Wait()
		client.Close()
	})}, nil
}

// Addrs returns the bootstrap servers, each as host:port.
func (b *Broker) Addrs() []string { return slices.Clone(b.addrs) }

// Close stops the broker and drops its records. Calling it again does nothing.
func (b *Broker) Close() { b.close() }
