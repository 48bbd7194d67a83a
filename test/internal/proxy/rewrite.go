package proxy

import (
	"net"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// namesBrokers lists the replies that can hold a broker's address. Those to
// Produce and Fetch do when a partition's leader has moved.
var namesBrokers = []kmsg.Key{kmsg.Metadata, kmsg.FindCoordinator, kmsg.DescribeCluster, kmsg.Produce, kmsg.Fetch}

// rewrite replaces each broker address in a reply with the proxy's.
func (p *Proxy) rewrite(req request, frame []byte) ([]byte, error) {
	if !slices.Contains(namesBrokers, req.key) {
		return frame, nil
	}
	reply := req.key.Response()
	reply.SetVersion(req.version)
	body := kbin.Reader{Src: frame}
	body.Int32() // the correlation id
	if reply.IsFlexible() {
		kmsg.SkipTags(&body)
	}
	if err := reply.ReadFrom(body.Src); err != nil {
		return nil, err
	}
	if req.trap != nil && req.trap.change != nil {
		req.trap.change(reply)
	}
	found := endpoints(reply)
	if len(found) == 0 {
		return frame, nil
	}
	for _, e := range found {
		addr, err := p.front(net.JoinHostPort(*e.host, strconv.Itoa(int(*e.port))))
		if err != nil {
			return nil, err
		}
		*e.host, *e.port = addr.IP.String(), int32(addr.Port)
	}
	header := frame[:len(frame)-len(body.Src)]
	return reply.AppendTo(slices.Clone(header)), nil
}

type endpoint struct {
	host *string
	port *int32
}

func endpoints(reply kmsg.Response) []endpoint {
	var found []endpoint
	add := func(host *string, port *int32) {
		if *host != "" {
			found = append(found, endpoint{host, port})
		}
	}
	switch r := reply.(type) {
	case *kmsg.MetadataResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FindCoordinatorResponse:
		add(&r.Host, &r.Port)
		for i := range r.Coordinators {
			add(&r.Coordinators[i].Host, &r.Coordinators[i].Port)
		}
	case *kmsg.DescribeClusterResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.ProduceResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	case *kmsg.FetchResponse:
		for i := range r.Brokers {
			add(&r.Brokers[i].Host, &r.Brokers[i].Port)
		}
	}
	return found
}
