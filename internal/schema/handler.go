package schema

import (
	"math"
	"slices"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	kpipev1 "github.com/kpipe-go/kpipe/gen/kpipe/v1"
)

const (
	defaultTimeout        = 30 * time.Second
	defaultMaxAttempts    = 10
	defaultInitialBackoff = 250 * time.Millisecond
	defaultMaxBackoff     = time.Minute
	defaultMultiplier     = 2
	defaultDedupWindow    = 24 * time.Hour
	defaultDedupIDs       = 1_000_000
	maxDedupIDs           = 100_000_000
)

// handler reads one rpc. After a mistake its Input may be nil, and its Topic empty.
func (r *reader) handler(method protoreflect.MethodDescriptor) rpc {
	option, at := readOption[*kpipev1.Handler](r, method, kpipev1.E_Handler)
	if option == nil {
		option = &kpipev1.Handler{}
	}
	if method.IsStreamingClient() || method.IsStreamingServer() {
		r.reportf(site{element: method}, `a handler is called once for each event; remove "stream", and return a bundle to emit several`)
	}
	input, batch := r.input(method), r.batch(at.field("batch"), option.GetBatch())
	h := &Handler{
		Method:          method,
		Input:           input,
		Output:          r.result(method),
		Timeout:         r.duration(at.field("timeout"), option.Timeout, defaultTimeout),
		Retry:           r.retry(at.field("retry"), option.GetRetry(), input != nil && input.Compacted),
		DeadLetterTopic: option.GetDeadLetterTopic(),
		Batch:           batch,
		RateLimit:       r.rateLimit(at.field("rate_limit"), option.GetRateLimit(), input, batch),
		Delay:           r.duration(at.field("delay"), option.Delay, 0),
	}
	h.Atomic = option.GetAtomic() || h.Output != nil && h.Output.Atomic
	if option.DeadLetterTopic != nil && r.name(at.field("dead_letter_topic"), h.DeadLetterTopic) {
		r.claimTopic(at.field("dead_letter_topic"), topicClaim{name: h.DeadLetterTopic})
	}
	dedup := r.dedup(at.field("dedup"), option.GetDedup())
	if h.Input != nil {
		h.Topic = r.handlerTopic(at.field("topic"), h.Input, option.Topic)
		if h.Input.DedupID != nil {
			h.Dedup = dedup
		} else if option.GetDedup() != nil {
			r.reportf(at.field("dedup"), "%s has no valid dedup_id to compare; give the event one, or remove dedup", method.Input().FullName())
		}
	}
	return rpc{Handler: h, option: option, at: at}
}

func (r *reader) input(method protoreflect.MethodDescriptor) *Event {
	a := r.message(method.Input())
	switch at := (site{element: method}); {
	case a.event != nil:
	case a.bundle != nil:
		r.reportf(at, "its input %s is a bundle, whose events arrive one by one; take one of them", method.Input().FullName())
	default:
		r.reportf(at, "its input %s is not an event; %s", method.Input().FullName(), addEventOption)
	}
	return a.event
}

func (r *reader) result(method protoreflect.MethodDescriptor) *Output {
	if method.Output().FullName() == "google.protobuf.Empty" {
		return nil
	}
	output := r.output(method.Output())
	if output == nil {
		r.reportf(site{element: method}, "its result %s is neither an event nor a bundle; %s, or return google.protobuf.Empty",
			method.Output().FullName(), addEventOption)
	}
	return output
}

// handlerTopic returns the topic to read, or "" if a mistake leaves none.
func (r *reader) handlerTopic(at site, input *Event, chosen *string) string {
	switch {
	case len(input.Topics) == 0: // reported at the event
	case chosen == nil && len(input.Topics) == 1:
		return input.Topics[0]
	case chosen == nil:
		r.reportf(at, "%s has the topics %q; choose one with option (kpipe.v1.handler) = {topic: %q}",
			input.Message.FullName(), input.Topics, input.Topics[0])
	case slices.Contains(input.Topics, *chosen):
		return *chosen
	default:
		r.reportf(at, "%q is not a topic of %s; use one of %q", *chosen, input.Message.FullName(), input.Topics)
	}
	return ""
}

func (r *reader) retry(at site, option *kpipev1.Retry, compacted bool) Retry {
	if option == nil {
		option = &kpipev1.Retry{}
	}
	retry := Retry{
		MaxAttempts:    r.count(at.field("max_attempts"), option.MaxAttempts, defaultMaxAttempts, math.MaxInt32),
		InitialBackoff: r.duration(at.field("initial_backoff"), option.InitialBackoff, defaultInitialBackoff),
		MaxBackoff:     r.duration(at.field("max_backoff"), option.MaxBackoff, defaultMaxBackoff),
		Multiplier:     defaultMultiplier,
		Forever:        option.GetForever() || compacted && option.Forever == nil && option.MaxAttempts == nil,
		InPlace:        option.GetInPlace(),
	}
	if option.GetForever() && option.MaxAttempts != nil {
		r.reportf(at.field("forever"), "true contradicts max_attempts; remove one of the two")
	}
	if option.Multiplier != nil {
		retry.Multiplier = option.GetMultiplier()
	}
	if m := retry.Multiplier; m < 1 || math.IsNaN(m) || math.IsInf(m, 0) {
		r.reportf(at.field("multiplier"), "%v is out of range; use a finite number of 1 or more, or leave it out for %d", m, defaultMultiplier)
	}
	switch {
	case retry.MaxBackoff == 0 || retry.MaxBackoff >= retry.InitialBackoff: // 0 has been reported
	case option.MaxBackoff == nil:
		r.reportf(at.field("initial_backoff"), "%v is above the default max_backoff of %v; set max_backoff too",
			retry.InitialBackoff, retry.MaxBackoff)
	case option.InitialBackoff == nil:
		r.reportf(at.field("max_backoff"), "%v is below the default initial_backoff of %v; set initial_backoff too",
			retry.MaxBackoff, retry.InitialBackoff)
	default:
		r.reportf(at.field("max_backoff"), "%v is below the initial_backoff of %v; raise the one or lower the other",
			retry.MaxBackoff, retry.InitialBackoff)
	}
	return retry
}

func (r *reader) dedup(at site, option *kpipev1.Dedup) *Dedup {
	if option == nil {
		option = &kpipev1.Dedup{}
	}
	return &Dedup{
		Window: r.duration(at.field("window"), option.Window, defaultDedupWindow),
		MaxIDs: r.count(at.field("max_ids"), option.MaxIds, defaultDedupIDs, maxDedupIDs),
	}
}
