package rig

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/internal/testbed"
)

const briskNodes = 2

var briskSettings = map[string]string{
	"log.cleaner.backoff.ms":                                     "200",
	"transactional.id.expiration.ms":                             "3000",
	"transaction.remove.expired.transaction.cleanup.interval.ms": "500",
}

// Brisk is a cluster of two nodes that soon compacts topics and forgets idle
// transactional ids. It is Apache Kafka where the suite runs on that, and else
// embedded. Tests share it: it starts at its first use, and ends with its last user.
type Brisk struct {
	mu      sync.Mutex
	users   int
	brokers []string
	err     error
	stop    func()
	// embedded is nil on Apache Kafka.
	embedded *kfake.Cluster
}

var brisk Brisk

// UseBrisk comes before t.Parallel, so that all users are known before the first ends.
func UseBrisk(t *testing.T) *Brisk {
	b := &brisk
	b.mu.Lock()
	defer b.mu.Unlock()
	b.users++
	t.Cleanup(func() {
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.users--; b.users == 0 && b.stop != nil {
			b.stop()
			b.brokers, b.stop = nil, nil
		}
	})
	return b
}

// New is [New] on this cluster.
func (b *Brisk) New(t *testing.T) *Env {
	t.Helper()
	b.mu.Lock()
	if b.brokers == nil && b.err == nil {
		if len(list("KPIPE_TEST_BROKERS")) == 0 {
			b.err = b.startEmbedded()
		} else {
			b.err = b.startKafka(t.Context())
		}
	}
	brokers, err := b.brokers, b.err
	b.mu.Unlock()
	if err != nil {
		t.Fatal(err)
	}
	e := newOn(t, brokers)
	e.Await("every node to be listed", func() bool {
		reply, err := (&kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{}}).RequestWith(e.ctx, e.client)
		return err == nil && len(reply.Brokers) == briskNodes
	})
	return e
}

// Run is [Modes.Run] on this cluster, with one partition for each topic.
func (b *Brisk) Run(t *testing.T, modes Modes, test func(*testing.T, *Pipeline)) {
	t.Parallel()
	for _, mode := range modes {
		t.Run(mode.Group, func(t *testing.T) {
			t.Parallel()
			p := &Pipeline{Env: b.New(t), Mode: mode}
			p.CreateTopics(1, Jobs, Results)
			test(t, p)
		})
	}
}

func (b *Brisk) startEmbedded() (err error) {
	if b.embedded, err = kfake.NewCluster(kfake.NumBrokers(briskNodes), kfake.BrokerConfigs(briskSettings)); err == nil {
		b.brokers, b.stop = b.embedded.ListenAddrs(), b.embedded.Close
	}
	return err
}

func (b *Brisk) startKafka(ctx context.Context) error {
	dir, err := os.MkdirTemp("", "kpipe-kafka-")
	if err != nil {
		return err
	}
	// No node is meant to die, so a busy machine must not make one seem dead.
	settings := []string{"broker.session.timeout.ms=30000"}
	for name, value := range briskSettings {
		settings = append(settings, name+"="+value)
	}
	kafka, err := testbed.StartCluster(ctx, dir, briskNodes, settings...)
	if err != nil {
		return errors.Join(err, os.RemoveAll(dir))
	}
	b.brokers, b.stop = kafka.Addrs(), func() {
		kafka.Close()
		_ = os.RemoveAll(dir) // It is a temporary directory.
	}
	return nil
}

// MoveLeader hands a topic's first partition to the other node, and returns once that leads it.
func (b *Brisk) MoveLeader(e *Env, topic string) {
	e.t.Helper()
	name := e.Name(topic)
	if b.embedded != nil {
		e.Must(b.embedded.MoveTopicPartition(name, 0, (b.embedded.LeaderFor(name, 0)+1)%briskNodes))
		return
	}
	var former int32
	e.Eventually(func() (err error) {
		former, err = e.leader(name)
		return err
	})
	next := former%briskNodes + 1
	e.Eventually(func() error {
		if _, err := e.Admin.AlterPartitionAssignments(e.ctx, kadm.AlterPartitionAssignmentsReq{name: {0: {next, former}}}); err != nil {
			return err
		}
		if _, err := e.Admin.ElectLeaders(e.ctx, kadm.ElectPreferredReplica, kadm.TopicsSet{name: {0: {}}}); err != nil {
			return err
		}
		if leader, err := e.leader(name); err != nil || leader != next {
			return errors.Join(err, fmt.Errorf("node %d leads %s, waiting for %d", leader, topic, next))
		}
		return nil
	})
}

// leader returns the leader that every node names for a topic's first partition.
func (e *Env) leader(topic string) (int32, error) {
	var leaders []int32
	for node := range briskNodes {
		request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}}
		reply, err := request.RequestWith(e.ctx, e.client.Broker(node+1))
		if err != nil {
			return -1, err
		}
		for _, partition := range reply.Topics[0].Partitions {
			leaders = append(leaders, partition.Leader)
		}
	}
	if len(leaders) != briskNodes || slices.Min(leaders) != slices.Max(leaders) {
		return -1, fmt.Errorf("the nodes name %v as the leader of %s", leaders, topic)
	}
	return leaders[0], nil
}
