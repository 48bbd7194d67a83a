package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kpipe-go/kpipe/internal/kafka"
)

const monitorInterval = 2 * time.Second

var errRecreated = errors.New("the topic's id has changed")

// monitor watches what the records themselves do not show.
func (c *Consumer) monitor(ctx context.Context) error {
	ticker := time.NewTicker(monitorInterval)
	defer ticker.Stop()
	warned := map[int]bool{}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-ticker.C:
		}
		// Kafka's absence is logged elsewhere, and the next round asks again.
		if owners := c.currentOwners(); len(owners) > 0 {
			c.watchTopics(ctx, owners)
			c.watchEnds(ctx, owners)
		}
		c.watchDedup(warned)
	}
}

func (c *Consumer) watchTopics(ctx context.Context, owners []*owner) {
	topics, _ := c.Cluster.Topics(ctx, slices.Collect(maps.Keys(c.sources))...)
	for _, o := range owners {
		if topic, ok := topics[o.partition.Topic]; ok {
			if s := o.status(); s.session != nil && s.session.TopicID != topic.ID {
				s.interrupt(errRecreated)
			}
		}
	}
}

// watchEnds asks the brokers, since a partition whose window is full is not fetched.
func (c *Consumer) watchEnds(ctx context.Context, owners []*owner) {
	partitions := make([]kafka.Partition, len(owners))
	for i, o := range owners {
		partitions[i] = o.partition
	}
	ends, err := c.Cluster.Offsets(ctx, kafka.Latest, partitions...)
	if err != nil {
		return
	}
	for _, o := range owners {
		o.end.Store(ends[o.partition])
	}
}

func (c *Consumer) watchDedup(warned map[int]bool) {
	policies := c.service.Policies()
	for i, stats := range c.pool.Stats() {
		if policy := policies[i]; stats.DedupWindow < policy.DedupWindow && !warned[i] {
			warned[i] = true
			c.Log.Warn("dedup.max_ids cuts the dedup window short; raise it if duplicates can come later than that",
				"topic", stats.Handler.Topic, "event", string(stats.Handler.Event),
				"max_ids", policy.MaxIDs, "window", policy.DedupWindow, "window_in_force", stats.DedupWindow)
		}
	}
}
