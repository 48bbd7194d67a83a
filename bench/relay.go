package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/internal/testbed"
)

// roundTrip is what the relay adds between a request and its reply.
const roundTrip = 20 * time.Millisecond

// distant is rate, with a relay between the program and the broker.
func (h harness) distant(ctx context.Context, t trial) (results.Sample, error) {
	brokers, err := h.cluster.admin.ListBrokers(ctx)
	if err != nil {
		return results.Sample{}, err
	}
	if len(brokers) != 1 || brokers[0].Host != "127.0.0.1" {
		return results.Sample{}, errors.New("the relay needs a cluster of one broker, on 127.0.0.1")
	}
	r, err := startRelay(ctx, int(brokers[0].Port), roundTrip/2)
	if err != nil {
		return results.Sample{}, err
	}
	defer r.close()
	t.job.Brokers = []string{r.listener.Addr().String()}
	s, err := h.rate(ctx, t)
	if err == nil && r.renamed.Load() == 0 {
		err = errors.New("no reply named the broker, so the program went round the relay")
	}
	return s, err
}

// relay delays Kafka's frames on loopback, with no bound on bandwidth. In replies
// it puts its own port in place of the broker's, so that clients keep to it.
type relay struct {
	listener net.Listener
	broker   string
	delay    time.Duration
	// theirs and ours are the two addresses as the protocol has them: a host, then a port.
	theirs, ours []byte
	renamed      atomic.Int64
	stop         context.CancelFunc
	running      sync.WaitGroup
}

func startRelay(ctx context.Context, brokerPort int, eachWay time.Duration) (*relay, error) {
	listener, err := net.Listen("tcp", testbed.Loopback(0))
	if err != nil {
		return nil, err
	}
	r := &relay{
		listener: listener, broker: testbed.Loopback(brokerPort), delay: eachWay,
		theirs: endpoint(brokerPort), ours: endpoint(listener.Addr().(*net.TCPAddr).Port),
	}
	ctx, r.stop = context.WithCancel(ctx)
	r.running.Go(func() {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			r.running.Go(func() { r.join(ctx, client) })
		}
	})
	return r, nil
}

func endpoint(port int) []byte {
	return binary.BigEndian.AppendUint32([]byte("127.0.0.1"), uint32(port))
}

func (r *relay) close() {
	_ = r.listener.Close()
	r.stop()
	r.running.Wait()
}

func (r *relay) join(ctx context.Context, client net.Conn) {
	defer func() { _ = client.Close() }()
	broker, err := net.Dial("tcp", r.broker)
	if err != nil {
		return
	}
	defer func() { _ = broker.Close() }()
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	r.running.Go(func() { r.carry(client, broker); hangUp() })
	r.running.Go(func() { r.carry(broker, client); hangUp() })
	<-ctx.Done()
}

// carry returns once from has ended, and all its frames have been passed on.
func (r *relay) carry(from io.Reader, to io.Writer) {
	type delayed struct {
		frame []byte
		due   time.Time
	}
	line := make(chan delayed, 4096)
	r.running.Go(func() {
		defer close(line)
		for frame, err := readFrame(from); err == nil; frame, err = readFrame(from) {
			line <- delayed{frame, time.Now().Add(r.delay)}
		}
	})
	for d := range line {
		if at := bytes.Index(d.frame, r.theirs); at >= 0 {
			copy(d.frame[at:], bytes.ReplaceAll(d.frame[at:], r.theirs, r.ours))
			r.renamed.Add(1)
		}
		time.Sleep(time.Until(d.due))
		_, _ = to.Write(d.frame) // the other direction notices a broken connection
	}
}

func readFrame(from io.Reader) ([]byte, error) {
	var size [4]byte
	if _, err := io.ReadFull(from, size[:]); err != nil {
		return nil, err
	}
	frame := make([]byte, len(size)+int(binary.BigEndian.Uint32(size[:])))
	_, err := io.ReadFull(from, frame[copy(frame, size[:]):])
	return frame, err
}
