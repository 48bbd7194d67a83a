package schema

import (
	"math"
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"

	kpipev1 "github.com/kpipe-go/kpipe/gen/kpipe/v1"
)

const (
	defaultBatchSize = 100
	maxBatchSize     = 100_000
	defaultBatchWait = 100 * time.Millisecond
	minRate, maxRate = 1e-6, 1e9
	rateRange        = "a number from 0.000001 to 1e9"
)

func (r *reader) batch(at site, option *kpipev1.Batch) *Batch {
	if option == nil {
		return nil
	}
	return &Batch{
		MaxSize: r.count(at.field("max_size"), option.MaxSize, defaultBatchSize, maxBatchSize),
		MaxWait: r.durationFrom(0, at.field("max_wait"), option.MaxWait, defaultBatchWait),
	}
}

// rateLimit takes a nil input after a mistake.
func (r *reader) rateLimit(at site, option *kpipev1.RateLimit, input *Event, batch *Batch) *RateLimit {
	if option == nil {
		return nil
	}
	limit := &RateLimit{PerSecond: option.GetPerSecond(), PerKey: option.GetPerKey()}
	defaultBurst := 1
	switch rate := limit.PerSecond; {
	case option.PerSecond == nil:
		r.reportf(at.field("per_second"), "a rate limit needs a rate; add per_second, with %s", rateRange)
	case math.IsNaN(rate) || rate < minRate || rate > maxRate:
		r.reportf(at.field("per_second"), "%v is out of range; use %s, or remove rate_limit", rate, rateRange)
	default:
		defaultBurst = max(1, int(rate/100))
		if batch != nil {
			defaultBurst = max(defaultBurst, min(batch.MaxSize, int(rate)))
		}
	}
	limit.Burst = r.count(at.field("burst"), option.Burst, defaultBurst, math.MaxInt32)
	if limit.PerKey && input != nil && input.Key == nil && input.DedupID == nil {
		r.reportf(at.field("per_key"), "%s has no valid key or dedup_id, so its records have no key; give the event a key, or remove per_key",
			input.Message.FullName())
	}
	return limit
}

// checkDelays refuses a delay that would hold up the records of another rpc.
func (r *reader) checkDelays(rpcs []rpc) {
	readers := map[string][]protoreflect.Name{}
	for _, h := range rpcs {
		readers[h.Topic] = append(readers[h.Topic], h.Method.Name())
	}
	for _, h := range rpcs {
		names := readers[h.Topic]
		if h.Delay == 0 || h.Topic == "" || len(names) == 1 {
			continue
		}
		other := names[0]
		if other == h.Method.Name() {
			other = names[1]
		}
		r.reportf(h.at.field("delay"), "a delayed record waits in its partition, and would hold up rpc %s, which also reads topic %q; "+
			"move one of the two to another service", other, h.Topic)
	}
}
