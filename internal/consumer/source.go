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
	topic          admin.Topic
	retry, redrive admin.Helper
	dedup          admin.Helper // without a name where no handler needs it
	deadLetters    []admin.Helper
	// expired counts offsets that retention removed unread.
	expired atomic.Uint64
	// redriveSeen is closed, and replaced, whenever the redrive topic is seen to exist.
	redriveSeen atomic.Pointer[chan struct{}]

	// turn guards the rest: the last look at the cluster, which the owners of all partitions share.
	turn     chan struct{}
	lookedAt time.Time
	latest   view
	problem  error
}

// view is a source at one moment.
type view struct {
	topic admin.Topic
	// redrive is nil until its first use.
	redrive *admin.Topic
}

// newSource takes a topic as the schema spells it.
func (c *Consumer) newSource(topic string) *source {
	s := &source{
		retry:       admin.Helper{Name: c.Names.Helper(c.Model.Group, topic, "retry"), Mirrored: true, Compacted: true},
		redrive:     admin.Helper{Name: c.Names.Helper(c.Model.Group, topic, "redrive"), Mirrored: true},
		deadLetters: []admin.Helper{{Name: invoke.UnclaimedLetters(c.Model, topic, c.Names)}},
		turn:        make(chan struct{}, 1),
	}
	s.redriveSeen.Store(new(make(chan struct{})))
	return s
}

// prepareTopics finds or makes every topic, and returns those that the service writes to.
func (c *Consumer) prepareTopics(ctx context.Context) (admin.Topics, error) {
	var outputs []string
	wanted := admin.EventTopics{}
	c.sources = map[string]*source{}
	for _, h := range c.Model.Handlers {
		name := c.Names.Topic(h.Topic)
		if c.sources[name] == nil {
			c.sources[name] = c.newSource(h.Topic)
		}
		s := c.sources[name]
		s.deadLetters = append(s.deadLetters, admin.Helper{Name: c.Names.DeadLetterTopic(h)})
		if h.Dedup != nil {
			s.dedup = admin.Helper{Name: c.Names.Helper(c.Model.Group, h.Topic, "dedup"), Mirrored: true, Keep: max(s.dedup.Keep, h.Dedup.Window)}
		}
		wanted.Add(name, h.Input)
		wanted.AddOutput(c.Names, h.Output)
		outputs = append(outputs, c.Names.TopicsOf(h.Output)...)
	}

	events, err := c.Cluster.EventTopics(ctx, wanted)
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

// stateHelpers are those that must exist from start-up on.
func (s *source) stateHelpers() []admin.Helper {
	if s.dedup.Name == "" {
		return []admin.Helper{s.retry}
	}
	return []admin.Helper{s.retry, s.dedup}
}

func (s *source) sawRedrive() { close(*s.redriveSeen.Swap(new(make(chan struct{})))) }

func (s *source) awaitRedrive(ctx context.Context) error {
	select {
	case <-*s.redriveSeen.Load():
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// isNew reports whether a partition was added after start-up. All its records
// are then later than the service's start, wherever it was told to begin.
func (s *source) isNew(partition int32) bool { return int(partition) >= s.topic.Partitions }

// refresh returns the source as it was at some time after the call, once its helpers fit it.
func (s *source) refresh(ctx context.Context, cluster *admin.Cluster) (view, error) {
	asked := time.Now()
	select {
	case s.turn <- struct{}{}:
		defer func() { <-s.turn }()
	case <-ctx.Done():
		return view{}, context.Cause(ctx)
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
func (s *source) look(ctx context.Context, cluster *admin.Cluster) (view, error) {
	helpers, needed := s.stateHelpers(), []string{s.topic.Name}
	for _, h := range helpers {
		needed = append(needed, h.Name)
	}
	topics, missing, err := cluster.Expect(ctx, needed, s.redrive.Name)
	if err != nil {
		return view{}, err
	}
	if len(missing) > 0 {
		return view{}, stop("topic %s no longer exists", missing[0])
	}
	v := view{topic: topics[s.topic.Name]}
	if redrive, ok := topics[s.redrive.Name]; ok {
		v.redrive, helpers = &redrive, append(helpers, s.redrive)
	}
	var errs []error
	for _, h := range helpers {
		errs = append(errs, cluster.Fit(ctx, v.topic, h, topics[h.Name]))
	}
	return v, errors.Join(errs...)
}
