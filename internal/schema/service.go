package schema

import (
	"google.golang.org/protobuf/reflect/protoreflect"

	kpipev1 "github.com/kpipe-go/kpipe/gen/kpipe/v1"
)

const defaultConcurrency = 64

const addConsumerOption = `give the service option (kpipe.v1.consumer) = {group: "..."}`

var orderings = map[kpipev1.Ordering]Ordering{
	kpipev1.Ordering_ORDERING_UNSPECIFIED: OrderByKey,
	kpipev1.Ordering_ORDERING_KEY:         OrderByKey,
	kpipev1.Ordering_ORDERING_PARTITION:   OrderByPartition,
	kpipev1.Ordering_ORDERING_NONE:        Unordered,
}

// rpc is a handler with the option that it was read from, for the checks that
// need the whole service.
type rpc struct {
	*Handler
	option *kpipev1.Handler
	at     site
}

// service returns nil for a service without the consumer option.
func (r *reader) service(descriptor protoreflect.ServiceDescriptor) *Service {
	option, at := readOption[*kpipev1.Consumer](r, descriptor, kpipev1.E_Consumer)
	if option == nil {
		for method := range each(descriptor.Methods()) {
			if stray, at := readOption[*kpipev1.Handler](r, method, kpipev1.E_Handler); stray != nil {
				r.reportf(at, "%s is not a consumer, so this rpc would never run; %s", descriptor.Name(), addConsumerOption)
			}
		}
		return nil
	}
	service := &Service{
		Descriptor:        descriptor,
		Group:             option.GetGroup(),
		Concurrency:       r.count(at.field("concurrency"), option.Concurrency, defaultConcurrency, MaxConcurrency),
		Ordering:          orderings[option.GetOrdering()],
		SkipUnknownEvents: option.GetSkipUnknownEvents(),
		AtMostOnce:        option.GetAtMostOnce(),
	}
	r.claimGroup(at.field("group"), service)
	if descriptor.Methods().Len() == 0 {
		r.reportf(at, "a consumer needs an rpc; add one that takes an event")
	}
	var rpcs []rpc
	for method := range each(descriptor.Methods()) {
		if h := r.handler(method); h.Input != nil {
			if service.AtMostOnce {
				r.runOnce(h)
			}
			rpcs = append(rpcs, h)
			service.Handlers = append(service.Handlers, h.Handler)
		}
	}
	r.checkOneHandlerEach(rpcs)
	r.checkNotAtomic(service, rpcs)
	r.checkDelays(rpcs)
	r.checkDeadLetterTopics(rpcs)
	r.checkHelperTopics(service.Group, rpcs)
	return service
}

func (r *reader) claimGroup(at site, service *Service) {
	switch owner, taken := r.groups[service.Group]; {
	case service.Group == "":
		r.reportf(at, `a consumer needs a group; add group: "..."`)
	case !r.name(at, service.Group):
	case taken:
		r.reportf(at, "%q is also the group of %s, and each would miss the records given to the other; "+
			"choose another group, or merge the services", service.Group, owner)
	default:
		r.groups[service.Group] = service.Descriptor.FullName()
	}
}

func (r *reader) checkOneHandlerEach(rpcs []rpc) {
	type route struct {
		topic string
		event *Event
	}
	first := map[route]protoreflect.Name{}
	for _, h := range rpcs {
		key := route{h.Topic, h.Input}
		if other, taken := first[key]; !taken {
			first[key] = h.Method.Name()
		} else if h.Topic != "" {
			r.reportf(site{element: h.Method}, "rpc %s already handles %s on topic %q; merge the two, or move one to another service",
				other, h.Input.Message.FullName(), h.Topic)
		}
	}
}

// runOnce fits a handler to an at-most-once service, and refuses what cannot hold in one.
func (r *reader) runOnce(h rpc) {
	refuse := func(at site, conflict string) {
		r.reportf(at, "%s, but the service is at_most_once; remove one of the two", conflict)
	}
	if h.option.GetAtomic() {
		refuse(h.at.field("atomic"), "an atomic rpc runs again until its transaction commits")
	}
	if h.Output != nil && h.Output.Atomic {
		_, why := h.Output.Mode()
		refuse(site{element: h.Method}, "its result needs a transactional service, because "+why)
	}
	if h.option.GetRetry() != nil {
		refuse(h.at.field("retry"), "a retry runs a record again")
	}
	if h.option.GetDedup() != nil {
		refuse(h.at.field("dedup"), "dedup is for records that can run again")
	}
	if h.option.GetBatch() != nil {
		refuse(h.at.field("batch"), "a batch that fails is split and run again")
	}
	h.Retry.MaxAttempts, h.Retry.Forever, h.Dedup = 1, false, nil
}

// checkNotAtomic refuses a handler's "atomic: false" where it would have no effect.
func (r *reader) checkNotAtomic(service *Service, rpcs []rpc) {
	mode, why := service.Mode()
	if mode != Transactional {
		return
	}
	for _, h := range rpcs {
		if isFalse(h.option.Atomic) {
			r.reportf(h.at.field("atomic"), "false cannot hold: the whole service is transactional, because %s; remove one of the two", why)
		}
	}
}
