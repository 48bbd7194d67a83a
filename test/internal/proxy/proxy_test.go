package proxy_test

import (
	"context"
	"fmt"
	"net"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/runtime/kpipetest/broker"
	"github.com/kpipe-go/kpipe/test/internal/proxy"
)

// start returns a proxy, a client behind it, and a client that goes straight to the broker.
func start(t *testing.T) (p *proxy.Proxy, behind, direct *kgo.Client) {
	t.Parallel()
	b, err := broker.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(b.Close)
	p = proxy.New(t, b.Addrs())
	dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
		if !slices.Contains(p.Addrs(), addr) {
			t.Errorf("the client was sent around the proxy, to %s", addr)
			return nil, fmt.Errorf("%s is not the proxy", addr)
		}
		return new(net.Dialer).DialContext(ctx, network, addr)
	}
	return p, connect(t, kgo.SeedBrokers(p.Addrs()...), kgo.Dialer(dial)), connect(t, kgo.SeedBrokers(b.Addrs()...))
}

func connect(t *testing.T, opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(opts, kgo.RequestRetries(0), kgo.RequestTimeoutOverhead(time.Minute))...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func createTopic(t *testing.T, client *kgo.Client) error {
	_, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, 1, nil, "topic")
	return err
}

func topicExists(t *testing.T, client *kgo.Client) bool {
	reply, err := new(kmsg.NewMetadataRequest()).RequestWith(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	return len(reply.Topics) > 0
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func TestAllTrafficPassesThrough(t *testing.T) {
	p, client, _ := start(t)
	if err := createTopic(t, client); err != nil {
		t.Fatal(err)
	}
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "topic"}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	offsets := kadm.Offsets{}
	offsets.AddOffset("topic", 0, 1, -1)
	if err := kadm.NewClient(client).CommitAllOffsets(t.Context(), "group", offsets); err != nil {
		t.Fatal(err)
	}
	for _, key := range []kmsg.Key{kmsg.Produce, kmsg.OffsetCommit} {
		if got := p.Requests(key); got != 1 {
			t.Errorf("saw %d %s requests, want 1", got, key.Name())
		}
	}

	coordinator := kadm.NewClient(client).FindGroupCoordinators(t.Context(), "other")["other"]
	cluster, err := new(kmsg.NewDescribeClusterRequest()).RequestWith(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	for _, addr := range []string{
		fmt.Sprint(coordinator.Host, ":", coordinator.Port),
		fmt.Sprint(cluster.Brokers[0].Host, ":", cluster.Brokers[0].Port),
	} {
		if addr != p.Addrs()[0] {
			t.Errorf("a reply names %s, want %s", addr, p.Addrs()[0])
		}
	}
}

func TestDownAndUp(t *testing.T) {
	p, client, _ := start(t)
	reachable := func() bool { return client.Ping(t.Context()) == nil }
	await(t, "a connection", reachable)
	p.Down()
	if reachable() {
		t.Error("a request passed while the proxy was down")
	}
	p.Up()
	await(t, "a new connection", reachable)
}

func TestDroppedReplyTakesEffect(t *testing.T) {
	p, client, direct := start(t)
	p.DropReply(kmsg.CreateTopics)
	if createTopic(t, client) == nil {
		t.Error("the client got its reply")
	}
	if !topicExists(t, direct) {
		t.Error("the request did not reach the broker")
	}
}

func TestHeldRequestOutlivesItsConnection(t *testing.T) {
	p, client, direct := start(t)
	held := p.Hold(kmsg.CreateTopics)
	result := make(chan error, 1)
	go func() { result <- createTopic(t, client) }()
	await(t, "the request", held.Caught)
	p.Cut()
	if <-result == nil || topicExists(t, direct) {
		t.Fatal("the request was not held")
	}
	held.Release()
	await(t, "the broker's answer", held.Answered)
	if !topicExists(t, direct) {
		t.Error("the request did not reach the broker")
	}
}
