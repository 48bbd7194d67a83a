// Package invoke makes one attempt at a record: decode, call the handler,
// encode, and turn whatever happened into the engine's terms.
package invoke

import (
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire"
)

// maxProbeWait bounds how long a recovery goes unnoticed.
const maxProbeWait = 10 * time.Second

// Service is a schema's service bound to Go code and to a cluster's topics.
type Service struct {
	// Handlers are indexed by engine.Task.Handler. After the schema's come one
	// for each topic, which take the records that no other can.
	Handlers []*Handler

	model   *schema.Service
	group   string
	routers map[string]*Router
	log     *slog.Logger
}

// Handler is one entry of [Service.Handlers].
type Handler struct {
	// Topic is the cluster's name for the topic that it reads.
	Topic string
	// Event is empty for the handler of unclaimed records.
	Event protoreflect.FullName
	// Timeout is 0 where no user code runs.
	Timeout time.Duration

	index       int32
	model       *schema.Handler
	method      binding.Method
	decoder     *wire.Decoder
	encoder     *wire.Encoder
	deadLetters wire.Destination
	logLimit    *rate.Limiter // an outage must not flood the log
}

// CheckMethods reports whether the generated code covers the schema.
func CheckMethods(model *schema.Service, methods []binding.Method) error {
	for _, h := range model.Handlers {
		if method, ok := methodFor(h, methods); !ok || method.New().ProtoReflect().Descriptor().FullName() != h.Input.Message.FullName() {
			return fmt.Errorf("%s has no Go method that takes %s: run buf generate again", h.Method.FullName(), h.Input.Message.FullName())
		}
	}
	return nil
}

func methodFor(h *schema.Handler, methods []binding.Method) (binding.Method, bool) {
	i := slices.IndexFunc(methods, func(m binding.Method) bool { return m.Name == h.Method.Name() })
	if i < 0 {
		return binding.Method{}, false
	}
	return methods[i], true
}

// NewService takes methods that passed CheckMethods. maxBytes gives the
// max.message.bytes of a topic, by the cluster's name.
func NewService(model *schema.Service, methods []binding.Method, names schema.Names, maxBytes func(topic string) int, log *slog.Logger) *Service {
	s := &Service{model: model, group: names.Group(model.Group), routers: map[string]*Router{}, log: log}
	destination := func(topic string) wire.Destination { return wire.Destination{Topic: topic, MaxBytes: maxBytes(topic)} }
	for _, m := range model.Handlers {
		h := s.add(names.Topic(m.Topic), destination(names.DeadLetterTopic(m)))
		h.model, h.Event, h.Timeout, h.decoder = m, m.Input.Message.FullName(), m.Timeout, wire.NewDecoder(m.Input)
		h.method, _ = methodFor(m, methods)
		if m.Output != nil {
			h.encoder = wire.NewEncoder(m.Output, func(topic string) wire.Destination { return destination(names.Topic(topic)) })
		}
	}
	for _, h := range slices.Clone(s.Handlers) {
		if s.routers[h.Topic] == nil {
			s.routers[h.Topic] = newRouter(model, s.add(h.Topic, destination(UnclaimedLetters(model, h.model.Topic, names))))
		}
		s.routers[h.Topic].add(h)
	}
	return s
}

// UnclaimedLetters names the dead-letter topic for records that belong to no
// handler of a schema's topic: the one that its handlers share, else the default.
func UnclaimedLetters(model *schema.Service, topic string, names schema.Names) string {
	var theirs []string
	for _, h := range model.Handlers {
		if h.Topic == topic {
			theirs = append(theirs, names.DeadLetterTopic(h))
		}
	}
	if len(slices.Compact(theirs)) == 1 {
		return theirs[0]
	}
	return names.DeadLetterTopic(&schema.Handler{Topic: topic})
}

func (s *Service) add(topic string, deadLetters wire.Destination) *Handler {
	h := &Handler{Topic: topic, index: int32(len(s.Handlers)), deadLetters: deadLetters, logLimit: rate.NewLimiter(10, 100)}
	s.Handlers = append(s.Handlers, h)
	return h
}

// Router returns the router of a topic, by the cluster's name.
func (s *Service) Router(topic string) *Router { return s.routers[topic] }

// Policies returns the engine's view of Handlers.
func (s *Service) Policies() []engine.Policy {
	policies := make([]engine.Policy, len(s.Handlers))
	for i, h := range s.Handlers[:len(s.model.Handlers)] {
		policies[i].ProbeAfter = h.probeAfter
		if dedup := h.model.Dedup; dedup != nil {
			policies[i].DedupWindow, policies[i].MaxIDs = dedup.Window, dedup.MaxIDs
		}
	}
	return policies
}

// backoff is the wait after the nth failure: from 80% to 120% of the policy's,
// so that records that failed together do not return together.
func (h *Handler) backoff(n int) time.Duration {
	policy := h.model.Retry
	limit := float64(min(policy.MaxBackoff, math.MaxInt64/2))
	wait := min(float64(policy.InitialBackoff)*math.Pow(policy.Multiplier, float64(n-1)), limit)
	low, high := 0.8*wait, min(1.2*wait, limit)
	return time.Duration(low + rand.Float64()*(high-low))
}

func (h *Handler) probeAfter(n int) time.Duration { return min(h.backoff(n), maxProbeWait) }

// Dedups reports whether the handler's input has a dedup id.
func (h *Handler) Dedups() bool { return h.model != nil && h.model.Dedup != nil }
