// Package ops serves metrics and health, read from the consumers' snapshots
// when asked, so that neither costs a record anything.
package ops

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/kpipe-go/kpipe/internal/consumer"
)

// Server serves /metrics, /healthz and /readyz.
type Server struct {
	http      http.Server
	consumers atomic.Pointer[[]*consumer.Consumer]
	ready     atomic.Bool
}

// Listen starts a server that is healthy and not ready. With no address it serves nothing.
func Listen(addr string, log *slog.Logger) (*Server, error) {
	s := &Server{}
	s.consumers.Store(&[]*consumer.Consumer{})
	if addr == "" {
		return s, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("KPIPE_HTTP_ADDR: %w", err)
	}

	registry := prometheus.NewRegistry()
	registry.MustRegister(collector{s}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	mux.Handle("GET /healthz", probe(s.health))
	mux.Handle("GET /readyz", probe(s.readiness))
	s.http.Handler, s.http.ReadHeaderTimeout = mux, 10*time.Second
	log.Info("serving metrics and health", "addr", listener.Addr().String())
	go func() {
		if err := s.http.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			log.Error("metrics and health are no longer served", "error", err)
		}
	}()
	return s, nil
}

// Started makes the server ready, and reports on the consumers from now on.
func (s *Server) Started(consumers []*consumer.Consumer) {
	s.consumers.Store(&consumers)
	s.ready.Store(true)
}

// Draining makes the server not ready.
func (s *Server) Draining() { s.ready.Store(false) }

// Close stops serving at once.
func (s *Server) Close() { _ = s.http.Close() }

func (s *Server) health() error {
	var problems []error
	for _, c := range *s.consumers.Load() {
		problems = append(problems, c.Problems()...)
	}
	return errors.Join(problems...)
}

func (s *Server) readiness() error {
	if !s.ready.Load() {
		return errors.New("starting or draining")
	}
	return nil
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}
