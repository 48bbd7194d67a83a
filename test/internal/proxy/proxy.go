// Package proxy stands between a Kafka client and its cluster, on loopback, and
// injects network faults. It rewrites the broker addresses in replies, so all
// of the client's traffic keeps passing through it. It speaks plaintext only,
// and expects a reply to every request, so a client may not use acks=0.
package proxy

import (
	"context"
	"net"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Owner is the part of testing.TB that a Proxy needs.
type Owner interface {
	Cleanup(func())
	Errorf(format string, args ...any)
}

// Proxy fronts each broker of one cluster with a listener of its own.
type Proxy struct {
	t     Owner
	seeds []string
	// ctx ends with the proxy. links ends at each Cut, and takes the clients' connections with it.
	ctx     context.Context
	running sync.WaitGroup

	mu        sync.Mutex
	links     context.Context
	cut       context.CancelFunc
	down      bool
	listeners map[string]net.Listener // by broker address
	traps     map[kmsg.Key][]*Trap
	requests  map[kmsg.Key]int
	refused   *Refusal
}

// New starts a proxy for the cluster at brokers. It closes in its owner's cleanup.
func New(t Owner, brokers []string) *Proxy {
	ctx, stop := context.WithCancel(context.Background())
	p := &Proxy{
		t: t, ctx: ctx,
		listeners: map[string]net.Listener{},
		traps:     map[kmsg.Key][]*Trap{},
		requests:  map[kmsg.Key]int{},
	}
	p.links, p.cut = context.WithCancel(ctx)
	t.Cleanup(func() {
		stop()
		p.running.Wait()
	})
	for _, broker := range brokers {
		addr, err := p.front(broker)
		if err != nil {
			t.Errorf("proxy: %v", err)
			continue
		}
		p.seeds = append(p.seeds, addr.String())
	}
	return p
}

// Addrs returns the bootstrap servers to give the client.
func (p *Proxy) Addrs() []string { return p.seeds }

// Cut closes every client connection. Requests already passed on still take effect.
func (p *Proxy) Cut() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
	p.links, p.cut = context.WithCancel(p.ctx)
}

// Down cuts every connection, and each new one until Up. The ports stay bound,
// so nothing else can take them meanwhile.
func (p *Proxy) Down() {
	p.setDown(true)
	p.Cut()
}

// Up ends Down.
func (p *Proxy) Up() { p.setDown(false) }

func (p *Proxy) setDown(down bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.down = down
}

// Requests counts the requests of one type that clients have sent.
func (p *Proxy) Requests(key kmsg.Key) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.requests[key]
}

// front returns the address that stands for broker, and listens on it at first use.
func (p *Proxy) front(broker string) (*net.TCPAddr, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	listener, ok := p.listeners[broker]
	if !ok {
		var err error
		if listener, err = new(net.ListenConfig).Listen(p.ctx, "tcp", "127.0.0.1:0"); err != nil {
			return nil, err
		}
		p.listeners[broker] = listener
		context.AfterFunc(p.ctx, func() { _ = listener.Close() })
		p.running.Go(func() { p.accept(listener, broker) })
	}
	return listener.Addr().(*net.TCPAddr), nil
}

func (p *Proxy) accept(listener net.Listener, broker string) {
	for {
		client, err := listener.Accept()
		if err != nil {
			return
		}
		p.mu.Lock()
		down, links := p.down, p.links
		p.mu.Unlock()
		if down {
			_ = client.Close()
			continue
		}
		p.running.Go(func() { p.relay(links, client, broker) })
	}
}
