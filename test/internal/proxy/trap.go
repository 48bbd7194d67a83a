package proxy

import (
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Trap catches one request. Traps for the same type take turns, in the order they were set.
type Trap struct {
	dropReply        bool
	released         chan struct{}
	release          sync.Once
	caught, answered atomic.Bool
}

// Hold keeps the next request of a type from the broker until Release. Later
// requests on its connection wait behind it. It reaches the broker even if its
// connection was cut meanwhile, as a packet that the network delayed does.
func (p *Proxy) Hold(key kmsg.Key) *Trap {
	return p.set(key, &Trap{released: make(chan struct{})})
}

// DropReply lets the next request of a type take effect, then closes its
// connection in place of the reply.
func (p *Proxy) DropReply(key kmsg.Key) *Trap {
	trap := &Trap{dropReply: true, released: make(chan struct{})}
	trap.Release()
	return p.set(key, trap)
}

// Caught reports whether the request has arrived.
func (t *Trap) Caught() bool { return t.caught.Load() }

// Answered reports whether the broker has replied to the request.
func (t *Trap) Answered() bool { return t.answered.Load() }

// Release passes a held request on.
func (t *Trap) Release() { t.release.Do(func() { close(t.released) }) }

func (p *Proxy) set(key kmsg.Key, trap *Trap) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps[key] = append(p.traps[key], trap)
	return trap
}

// arrived counts a request, and returns the trap that catches it or nil.
func (p *Proxy) arrived(key kmsg.Key) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[key]++
	if len(p.traps[key]) == 0 {
		return nil
	}
	trap := p.traps[key][0]
	p.traps[key] = p.traps[key][1:]
	trap.caught.Store(true)
	return trap
}
