package consumer

import (
	"context"
	"errors"
	"time"

	"github.com/kpipe-go/kpipe/internal/kafka"
)

const (
	monitorInterval = 2 * time.Second
	releaseInterval = 20 * time.Second
)

var errRecreated = errors.New("a topic was deleted and created again")

// monitor watches what the records themselves do not show.
func (c *Consumer) monitor(ctx context.Context) error {
	ticker := time.NewTicker(monitorInterval)
	defer ticker.Stop()
	release := time.NewTicker(releaseInterval)
	defer release.Stop()
	warned := map[int]bool{}
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-release.C:
			kafka.ReleaseMemory()
			continue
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
	var names []string
	for name, s := range c.sources {
		names = append(names, name, s.redrive.Name)
	}
	topics, _ := c.Cluster.Topics(ctx, names...)
	for _, s := range c.sources {
		if _, ok := topics[s.redrive.Name]; ok {
			s.sawRedrive()
		}
	}
	replaced := func(name string, id *[16]byte) bool {
		topic, ok := topics[name]
		return ok && id != nil && *id != topic.ID
	}
	for _, o := range owners {
		s := o.status()
		if s.session != nil && (replaced(o.partition.Topic, new(s.session.TopicID())) || replaced(o.source.redrive.Name, o.redriveID.Load())) {
			s.interrupt(errRecreated)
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
	for i, stats := range c.pool.Stats() {
		if policy := stats.Handler.Policy; stats.DedupWindow < policy.DedupWindow && !warned[i] {
			warned[i] = true
			c.Log.Warn("dedup.max_ids cuts the dedup window short; raise it if duplicates can come later than that",
				"topic", stats.Handler.Topic, "event", string(stats.Handler.Event),
				"max_ids", policy.MaxIDs, "window", policy.DedupWindow, "window_in_force", stats.DedupWindow)
		}
	}
}
