package proxy

import (
	"bytes"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// headBytes of a request hold its client, transactional id and group.
const headBytes = 256

// Trap catches one request. Traps for the same type take turns, in the order they were set.
type Trap struct {
	proxy            *Proxy
	key              kmsg.Key
	naming           []byte
	dropReply        bool
	change           func(kmsg.Response)
	released         chan struct{}
	release          sync.Once
	hangUp           func() // set before caught
	caught, answered atomic.Bool
}

// Hold keeps the next request of a type from the broker until Release. Later
// requests on its connection wait behind it. It reaches the broker even if its
// connection was cut meanwhile, as a packet that the network delayed does.
func (p *Proxy) Hold(key kmsg.Key) *Trap { return p.HoldNaming(key, "") }

// HoldNaming is Hold for a request that has text near its start, such as a transactional id.
func (p *Proxy) HoldNaming(key kmsg.Key, text string) *Trap {
	return p.set(key, &Trap{naming: []byte(text), released: make(chan struct{})})
}

// DropReply lets the next request of a type take effect, then closes its
// connection in place of the reply.
func (p *Proxy) DropReply(key kmsg.Key) *Trap {
	trap := &Trap{dropReply: true, released: make(chan struct{})}
	trap.Release()
	return p.set(key, trap)
}

// ChangeReply has change edit the reply to the next request of a type that names brokers, such as Metadata.
func (p *Proxy) ChangeReply(key kmsg.Key, change func(kmsg.Response)) *Trap {
	trap := &Trap{released: make(chan struct{}), change: change}
	trap.Release()
	return p.set(key, trap)
}

// Caught reports whether the request has arrived.
func (t *Trap) Caught() bool { return t.caught.Load() }

// Answered reports whether the broker has replied to the request.
func (t *Trap) Answered() bool { return t.answered.Load() }

// Release passes a held request on.
func (t *Trap) Release() { t.release.Do(func() { close(t.released) }) }

// Cut closes the connection of a request that was caught.
func (t *Trap) Cut() { t.hangUp() }

// Remove releases the request if there is one, and else catches none.
func (t *Trap) Remove() {
	t.Release()
	p := t.proxy
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps[t.key] = slices.DeleteFunc(p.traps[t.key], func(other *Trap) bool { return other == t })
}

func (p *Proxy) set(key kmsg.Key, trap *Trap) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	trap.proxy, trap.key = p, key
	p.traps[key] = append(p.traps[key], trap)
	return trap
}

// arrived counts a request, and returns the trap that catches it or nil.
func (p *Proxy) arrived(key kmsg.Key, frame []byte, hangUp func()) *Trap {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.requests[key]++
	for i, trap := range p.traps[key] {
		if bytes.Contains(frame[:min(len(frame), headBytes)], trap.naming) {
			p.traps[key] = slices.Delete(p.traps[key], i, i+1)
			trap.hangUp = hangUp
			trap.caught.Store(true)
			return trap
		}
	}
	return nil
}
