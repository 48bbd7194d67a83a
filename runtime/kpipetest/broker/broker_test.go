package broker_test

import (
	"net"
	"net/netip"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipetest/broker"
)

func TestServesOnLoopbackUntilClosed(t *testing.T) {
	b, err := broker.Start()
	if err != nil {
		t.Fatal(err)
	}
	defer b.Close()

	addrs := b.Addrs()
	if len(addrs) != 1 || !netip.MustParseAddrPort(addrs[0]).Addr().IsLoopback() {
		t.Fatalf("Addrs() = %v, want one loopback address", addrs)
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(addrs...))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.Ping(t.Context()); err != nil {
		t.Fatalf("the broker does not answer: %v", err)
	}

	b.Close()
	if conn, err := net.Dial("tcp", addrs[0]); err == nil {
		_ = conn.Close()
		t.Fatal("the broker still listens after Close")
	}
}
