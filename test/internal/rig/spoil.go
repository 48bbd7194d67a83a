package rig

import (
	"net"
	"strconv"

	"github.com/kpipe-go/kpipe/test/internal/proxy"
)

// SpoilingProxy is Proxy with [proxy.NewSpoiling].
func (e *Env) SpoilingProxy(spoil func() bool) *proxy.Proxy {
	e.t.Helper()
	listed, err := e.Admin.ListBrokers(e.ctx)
	e.Must(err)
	var brokers []string
	for _, broker := range listed {
		brokers = append(brokers, net.JoinHostPort(broker.Host, strconv.Itoa(int(broker.Port))))
	}
	p := proxy.NewSpoiling(e.t, brokers, spoil)
	e.Config.Brokers = p.Addrs()
	return p
}
