package invoke

import (
	"math"
	"math/rand/v2"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/state"
)

const (
	// maxProbeWait bounds how long a recovery goes unnoticed.
	maxProbeWait = 10 * time.Second
	// maxSlack keeps a rate limit's sums within an int64.
	maxSlack = 50 * 365 * 24 * time.Hour
)

// policy is the engine's view of a handler whose retry topic takes records of retryBytes.
func (h *Handler) policy(service *schema.Service, retryBytes int) engine.Policy {
	m := h.model
	policy := engine.Policy{ProbeAfter: h.probeAfter, Delay: m.Delay}
	if m.Dedup != nil {
		policy.DedupWindow, policy.MaxIDs = m.Dedup.Window, m.Dedup.MaxIDs
	}
	if !m.Retry.InPlace && service.Ordering != schema.OrderByPartition && !service.AtMostOnce {
		policy.MaxParked = state.MaxRecord(retryBytes)
	}
	if m.Batch != nil {
		policy.BatchSize, policy.BatchWait = m.Batch.MaxSize, m.Batch.MaxWait
	}
	if limit := m.RateLimit; limit != nil {
		interval := math.Ceil(float64(time.Second) / limit.PerSecond)
		slack := min(interval*float64(limit.Burst-1), float64(maxSlack))
		policy.Rate = engine.Rate{Interval: time.Duration(interval), Slack: time.Duration(slack), PerKey: limit.PerKey}
	}
	return policy
}

// backoff is the wait after the nth failure: from 80% to 120% of the policy's,
// so that records that failed together do not return together.
func (h *Handler) backoff(n int) time.Duration {
	policy := h.model.Retry
	limit := float64(policy.MaxBackoff)
	wait := min(float64(policy.InitialBackoff)*math.Pow(policy.Multiplier, float64(n-1)), limit)
	low, high := 0.8*wait, min(1.2*wait, limit)
	return time.Duration(low + rand.Float64()*(high-low))
}

func (h *Handler) probeAfter(n int) time.Duration { return min(h.backoff(n), maxProbeWait) }
