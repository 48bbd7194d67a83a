package demo

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	placedTopic = "order-placed"
	auditTopic  = "order-audit"
)

// inputs holds each group's topic.
var inputs = map[string]string{"billing": placedTopic, "mail": placedTopic, "analytics": auditTopic}

// cluster sees one run's topics and groups through franz-go, a client that
// shares no code with kpipe's.
type cluster struct {
	brokers []string
	prefix  string
	client  *kgo.Client
	admin   *kadm.Client
}

func connect(brokers []string, prefix string) (*cluster, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return nil, err
	}
	return &cluster{brokers: brokers, prefix: prefix, client: client, admin: kadm.NewClient(client)}, nil
}

// read returns every committed record of a topic.
func (c *cluster) read(ctx context.Context, topic string) ([]*kgo.Record, error) {
	topic = c.prefix + topic
	ends, err := c.admin.ListEndOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return nil, fmt.Errorf("read %s: %w", topic, err)
	}
	unread := ends[topic]
	maps.DeleteFunc(unread, func(_ int32, end kadm.ListedOffset) bool { return end.Offset == 0 })

	// A partition may end in a transaction's marker, so markers are read too.
	reader, err := kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var records []*kgo.Record
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, fmt.Errorf("read %s: %w", topic, err)
		}
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				records = append(records, r)
			}
			if r.Offset+1 >= unread[r.Partition].Offset {
				delete(unread, r.Partition)
			}
		}
	}
	return records, nil
}

// awaitHandled returns once every group has committed past all of its input.
func (c *cluster) awaitHandled(ctx context.Context) error {
	for group, topic := range inputs {
		records, err := c.read(ctx, topic)
		if err != nil {
			return err
		}
		for {
			// A group that has not formed yet may be an error, so errors are waited out.
			committed, err := c.admin.FetchOffsets(ctx, c.prefix+group)
			records = slices.DeleteFunc(records, func(r *kgo.Record) bool {
				next, ok := committed.Lookup(r.Topic, r.Partition)
				return ok && next.At > r.Offset
			})
			if len(records) == 0 {
				break
			}
			select {
			case <-time.After(50 * time.Millisecond):
			case <-ctx.Done():
				return fmt.Errorf("%s has %d records left: %w", group, len(records), errors.Join(context.Cause(ctx), err))
			}
		}
	}
	return nil
}

// deleteAll deletes the topics and groups that carry the run's prefix.
func (c *cluster) deleteAll(ctx context.Context) error {
	foreign := func(name string) bool { return !strings.HasPrefix(name, c.prefix) }
	topics, topicsErr := c.admin.ListTopics(ctx)
	groups, groupsErr := c.admin.ListGroups(ctx)
	deletedGroups, deleteGroupsErr := c.admin.DeleteGroups(ctx, slices.DeleteFunc(groups.Groups(), foreign)...)
	deletedTopics, deleteTopicsErr := c.admin.DeleteTopics(ctx, slices.DeleteFunc(topics.Names(), foreign)...)
	err := errors.Join(topicsErr, groupsErr, deleteGroupsErr, deleteTopicsErr, deletedGroups.Error(), deletedTopics.Error())
	if err != nil {
		return fmt.Errorf("delete the topics and groups that start with %s: %w", c.prefix, err)
	}
	return nil
}
