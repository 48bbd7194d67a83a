package proxy

import (
	"context"
	"encoding/binary"
	"io"
	"net"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// maxInFlight bounds the unanswered requests of a connection. Past it the client waits.
const maxInFlight = 1024

// request is one that awaits its reply. Kafka answers a connection's requests in order.
type request struct {
	key     kmsg.Key
	version int16
	trap    *Trap
	// refusal is the reply to a request that the broker never sees.
	refusal []byte
}

// relay serves one client connection, which closes when link ends. The broker's
// side stays open until it has answered what it was sent.
func (p *Proxy) relay(link context.Context, client net.Conn, addr string) {
	link, hangUp := context.WithCancel(link)
	defer hangUp()
	context.AfterFunc(link, func() { _ = client.Close() })

	life, end := context.WithCancel(p.ctx)
	defer end()
	broker, err := new(net.Dialer).DialContext(life, "tcp", addr)
	if err != nil {
		return
	}
	context.AfterFunc(life, func() { _ = broker.Close() })

	pending := make(chan request, maxInFlight)
	p.running.Go(func() {
		defer close(pending)
		p.forward(life, link, hangUp, client, broker, pending)
	})
	for req := range pending {
		reply := req.refusal
		if reply == nil {
			if reply, err = readFrame(broker); err != nil {
				return
			}
		}
		if req.trap != nil {
			if req.trap.dropReply {
				_ = client.Close()
			}
			req.trap.answered.Store(true)
		}
		if reply, err = p.rewrite(req, reply); err != nil {
			if p.ctx.Err() == nil {
				p.t.Errorf("proxy: %s reply, version %d: %v", req.key.Name(), req.version, err)
			}
			return
		}
		if writeFrame(client, reply) != nil {
			hangUp()
		}
	}
}

// forward passes requests on until link ends or either side closes.
func (p *Proxy) forward(ctx, link context.Context, hangUp func(), client, broker net.Conn, pending chan<- request) {
	for {
		frame, err := readFrame(client)
		if err != nil || link.Err() != nil || len(frame) < 4 {
			return
		}
		req := request{
			key:     kmsg.Key(binary.BigEndian.Uint16(frame)),
			version: int16(binary.BigEndian.Uint16(frame[2:])),
		}
		if req.trap = p.arrived(req.key, frame, hangUp); req.trap != nil {
			select {
			case <-req.trap.released:
			case <-ctx.Done():
				return
			}
		}
		if req.refusal, err = p.refusal(req, frame); err != nil {
			p.t.Errorf("proxy: %s request, version %d: %v", req.key.Name(), req.version, err)
			return
		}
		select {
		case pending <- req:
		case <-ctx.Done():
			return
		}
		if req.refusal == nil && writeFrame(broker, frame) != nil {
			return
		}
	}
}

func readFrame(conn net.Conn) ([]byte, error) {
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(conn, frame)
	return frame, err
}

func writeFrame(conn net.Conn, frame []byte) error {
	parts := net.Buffers{binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame}
	_, err := parts.WriteTo(conn)
	return err
}
