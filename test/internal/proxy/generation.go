package proxy

import (
	"bytes"
	"context"
	"encoding/binary"
	"net"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// NewSpoiling is New for a proxy that makes transactions abort. It asks spoil
// about each TxnOffsetCommit request, before any trap sees it and from any
// goroutine. On a yes the request goes on with a wrong generation, which the
// group refuses as it does after a rebalance. brokers must be all of the
// cluster's, as it advertises them.
func NewSpoiling(t Owner, brokers []string, spoil func() bool) *Proxy {
	p := New(t, nil)
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, broker := range brokers {
		listener, err := new(net.ListenConfig).Listen(p.ctx, "tcp", "127.0.0.1:0")
		if err != nil {
			t.Errorf("proxy: %v", err)
			continue
		}
		p.listeners[broker], p.seeds = listener, append(p.seeds, listener.Addr().String())
		context.AfterFunc(p.ctx, func() { _ = listener.Close() })
		p.running.Go(func() { p.accept(spoilingListener{listener, spoil}, broker) })
	}
	return p
}

type spoilingListener struct {
	net.Listener
	spoil func() bool
}

func (l spoilingListener) Accept() (net.Conn, error) {
	client, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &spoilingConn{Conn: client, spoil: l.spoil}, nil
}

type spoilingConn struct {
	net.Conn
	spoil  func() bool
	unread bytes.Reader
}

func (c *spoilingConn) Read(into []byte) (int, error) {
	if c.unread.Len() == 0 {
		frame, err := readFrame(c.Conn)
		if err == nil && len(frame) >= 4 && kmsg.Key(binary.BigEndian.Uint16(frame)) == kmsg.TxnOffsetCommit && c.spoil() {
			frame, err = withWrongGeneration(frame)
		}
		if err != nil {
			return 0, err
		}
		c.unread.Reset(append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...))
	}
	return c.unread.Read(into)
}

func withWrongGeneration(frame []byte) ([]byte, error) {
	body := kbin.Reader{Src: frame[2:]}
	commit := kmsg.TxnOffsetCommitRequest{Version: body.Int16()}
	body.Int32()          // the correlation id
	body.NullableString() // the client id
	if commit.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	if err := commit.ReadFrom(body.Src); err != nil {
		return nil, err
	}
	commit.Generation += 1_000_000
	return commit.AppendTo(slices.Clone(frame[:len(frame)-len(body.Src)])), nil
}
