// Package invoke makes one attempt at a record: decode, call the handler,
// encode, and turn whatever happened into the engine's terms.
package invoke

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire"
)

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
	Policy  engine.Policy

	index            int32
	model            *schema.Handler
	method, deletion binding.Method
	decoder          *wire.Decoder
	encoder          *wire.Encoder
	deadLetters      wire.Destination
	logLimit         *rate.Limiter // an outage must not flood the log
}

// CheckMethods reports whether the generated code fits the schema.
func CheckMethods(model *schema.Service, methods []binding.Method) error {
	for _, h := range model.Handlers {
		method, deletion := methodsOf(h, methods)
		if method.New == nil || method.New().ProtoReflect().Descriptor().FullName() != h.Input.Message.FullName() ||
			(method.CallBatch != nil) != (h.Batch != nil) || (deletion.Delete != nil) != h.Input.Compacted {
			return fmt.Errorf("the Go methods of %s do not fit its schema: run buf generate again", h.Method.FullName())
		}
	}
	return nil
}

func methodsOf(h *schema.Handler, methods []binding.Method) (method, deletion binding.Method) {
	for _, m := range methods {
		if m.Name == h.Method.Name() && m.Delete != nil {
			deletion = m
		} else if m.Name == h.Method.Name() {
			method = m
		}
	}
	return method, deletion
}

// NewService takes methods that passed CheckMethods. maxBytes gives the
// max.message.bytes of a topic, by the cluster's name.
func NewService(model *schema.Service, methods []binding.Method, names schema.Names, maxBytes func(topic string) int, log *slog.Logger) *Service {
	s := &Service{model: model, group: names.Group(model.Group), routers: map[string]*Router{}, log: log}
	destination := func(topic string) wire.Destination { return wire.Destination{Topic: topic, MaxBytes: maxBytes(topic)} }
	for _, m := range model.Handlers {
		h := s.add(names.Topic(m.Topic), destination(names.DeadLetterTopic(m)))
		h.model, h.Event, h.Timeout, h.decoder = m, m.Input.Message.FullName(), m.Timeout, wire.NewDecoder(m.Input)
		h.method, h.deletion = methodsOf(m, methods)
		h.Policy = h.policy(model, maxBytes(names.Helper(model.Group, m.Topic, "retry")))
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

// Dedups reports whether the handler's input has a dedup id.
func (h *Handler) Dedups() bool { return h.model != nil && h.model.Dedup != nil }

func (h *Handler) isCompacted() bool { return h.model != nil && h.model.Input.Compacted }
