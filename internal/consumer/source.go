package consumer

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/invoke"
)

// source is a topic that the service reads, with its helpers.
type source struct {
	// topic is as it was at start-up.
	topic       admin.Topic
	dedup       admin.Helper // without a name where no handler needs it
	deadLetters []admin.Helper
	// expired counts offsets that retention removed unread.
	expired atomic.Uint64

	// turn guards the rest: the last look at the cluster, which the owners of all partitions share.
	turn     chan struct{}
	lookedAt time.Time
	latest   admin.Topic
	problem  error
}

// prepareTopics finds or makes every topic, and returns those that the service writes to.
func (c *Consumer) prepareTopics(ctx context.Context) (admin.Topics, error) {
	var inputs, outputs []string
	c.sources = map[string]*source{}
	for _, h := range c.Model.Handlers {
		name := c.Names.Topic(h.Topic)
		if c.sources[name] == nil {
			inputs = append(inputs, name)
			c.sources[name] = &source{turn: make(chan struct{}, 1), deadLetters: []admin.Helper{{Name: invoke.UnclaimedLetters(c.Model, h.Topic, c.Names)}}}
		}
		s := c.sources[name]
		s.deadLetters = append(s.deadLetters, admin.Helper{Name: c.Names.DeadLetterTopic(h)})
		if h.Dedup != nil {
			s.dedup = admin.Helper{Name: c.Names.Helper(c.Model.Group, h.Topic, "dedup"), Mirrored: true, Keep: max(s.dedup.Keep, h.Dedup.Window)}
		}
		outputs = append(outputs, c.Names.TopicsOf(h.Output)...)
	}

	events, err := c.Cluster.EventTopics(ctx, slices.Concat(inputs, outputs)...)
	if err != nil {
		return nil, err
	}
	written := admin.Topics{}
	for _, name := range outputs {
		written[name] = events[name]
	}
	for name, s := range c.sources {
		s.topic = events[name]
		helpers, err := c.Cluster.HelperTopics(ctx, s.topic, slices.Concat(s.deadLetters, s.stateHelpers())...)
		if err != nil {
			return nil, err
		}
		for _, h := range s.deadLetters {
			if err := c.Cluster.Fit(ctx, s.topic, h, helpers[h.Name]); err != nil {
				return nil, err
			}
		}
		maps.Copy(written, helpers)
	}
	return written, nil
}

func (s *source) stateHelpers() []admin.Helper {
	if s.dedup.Name == "" {
		return nil
	}
	return []admin.Helper{s.dedup}
}

// isNew reports whether a partition was added after start-up. All its records
// are then later than the service's start, wherever it was told to begin.
func (s *source) isNew(partition int32) bool { return int(partition) >= s.topic.Partitions }

// refresh returns the topic as it was at some time after the call, once its helpers fit it.
func (s *source) refresh(ctx context.Context, cluster *admin.Cluster) (admin.Topic, error) {
	asked := time.Now()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return admin.Topic{}, context.Cause(ctx)
	}
	if s.lookedAt.Before(asked) {
		began := time.Now()
		if s.latest, s.problem = s.look(ctx, cluster); ctx.Err() == nil {
			s.lookedAt = began
		} else {
			s.lookedAt = time.Time{} // what one caller's context cut short is no answer for the others
		}
	}
	return s.latest, s.problem
}

// look makes no helper: one that has vanished since start-up took its state with it.
func (s *source) look(ctx context.Context, cluster *admin.Cluster) (admin.Topic, error) {
	names := []string{s.topic.Name}
	for _, h := range s.stateHelpers() {
		names = append(names, h.Name)
	}
	topics, err := cluster.Describe(ctx, names...)
	if err != nil {
		return admin.Topic{}, err
	}
	for _, name := range names {
		if _, ok := topics[name]; !ok {
			return admin.Topic{}, stop("topic %s no longer exists", name)
		}
	}
	var errs []error
	for _, h := range s.stateHelpers() {
		errs = append(errs, cluster.Fit(ctx, topics[s.topic.Name], h, topics[h.Name]))
	}
	return topics[s.topic.Name], errors.Join(errs...)
}
