package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// cluster is Kafka as franz-go sees it. Everything that it makes starts with prefix.
type cluster struct {
	brokers []string
	prefix  string
	admin   *kadm.Client
}

func connect(ctx context.Context, brokers []string) (*cluster, error) {
	c := &cluster{brokers: brokers, prefix: "bench-" + rand.Text()[:8] + "."}
	client, err := c.newClient()
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("reach Kafka at %s: %w", strings.Join(brokers, ","), err)
	}
	c.admin = kadm.NewClient(client)
	return c, nil
}

func (c *cluster) newClient(opts ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(opts, kgo.SeedBrokers(c.brokers...), kgo.MetadataMinAge(50*time.Millisecond))...)
}

func (c *cluster) close(ctx context.Context) error {
	defer c.admin.Close()
	return c.deleteTopics(ctx, c.prefix)
}

// createTopics returns once the topics can be used. Their records carry the broker's time.
func (c *cluster) createTopics(ctx context.Context, partitions int32, topics ...string) error {
	configs := map[string]*string{"message.timestamp.type": new("LogAppendTime")}
	created, err := c.admin.CreateTopics(ctx, partitions, -1, configs, topics...)
	if err = errors.Join(err, created.Error()); err == nil {
		err = persist(ctx, func() error {
			_, err := c.ends(ctx, topics...)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("create %s: %w", topics[0], err)
	}
	return nil
}

// persist calls try until it succeeds or ctx ends.
func persist(ctx context.Context, try func() error) error {
	for {
		err := try()
		if err == nil || ctx.Err() != nil {
			return err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

// deleteTopics deletes the topics that start with prefix, even if ctx has ended.
func (c *cluster) deleteTopics(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Minute)
	defer cancel()
	topics, err := c.admin.ListTopics(ctx)
	names := slices.DeleteFunc(topics.Names(), func(topic string) bool { return !strings.HasPrefix(topic, prefix) })
	deleted, deleteErr := c.admin.DeleteTopics(ctx, names...)
	for _, topic := range deleted {
		// The list may be cached from before an earlier run's topics went.
		if !errors.Is(topic.Err, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, topic.Err)
		}
	}
	if err = errors.Join(err, deleteErr); err != nil {
		return fmt.Errorf("delete the topics that start with %s: %w", prefix, err)
	}
	return nil
}

// offsets holds the next offset of partitions.
type offsets map[partition]int64

type partition struct {
	topic  string
	number int32
}

func (o offsets) sum() (total int64) {
	for _, next := range o {
		total += next
	}
	return total
}

func (c *cluster) ends(ctx context.Context, topics ...string) (offsets, error) {
	listed, err := c.admin.ListEndOffsets(ctx, topics...)
	ends := offsets{}
	listed.Each(func(o kadm.ListedOffset) { ends[partition{o.Topic, o.Partition}] = o.Offset })
	return ends, errors.Join(err, listed.Error())
}

// committed returns the group's offsets. An input starts at offset 0 and has no gaps, so they count records.
func (c *cluster) committed(ctx context.Context, group string) (offsets, error) {
	fetched, err := c.admin.FetchOffsets(ctx, group)
	committed := offsets{}
	fetched.Each(func(o kadm.OffsetResponse) { committed[partition{o.Topic, o.Partition}] = max(o.At, 0) })
	return committed, errors.Join(err, fetched.Error())
}

// scan visits the topics' committed records and transaction markers, from those offsets to the present end.
func (c *cluster) scan(ctx context.Context, topics []string, from offsets, visit func(*kgo.Record) error) error {
	unread, err := c.ends(ctx, topics...)
	if err != nil {
		return err
	}
	starts := map[string]map[int32]kgo.Offset{}
	for p, end := range unread {
		if from[p] >= end {
			delete(unread, p)
			continue
		}
		if starts[p.topic] == nil {
			starts[p.topic] = map[int32]kgo.Offset{}
		}
		starts[p.topic][p.number] = kgo.NewOffset().At(from[p])
	}
	reader, err := c.newClient(kgo.ConsumePartitions(starts), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer reader.Close()

	for len(unread) > 0 && err == nil {
		fetches := reader.PollFetches(ctx)
		err = fetches.Err()
		fetches.EachPartition(func(fetched kgo.FetchTopicPartition) {
			p := partition{fetched.Topic, fetched.Partition}
			end := unread[p]
			for i := 0; i < len(fetched.Records) && err == nil; i++ {
				record := fetched.Records[i]
				if err = visit(record); err != nil {
					err = fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
				}
				if record.Offset+1 >= end {
					delete(unread, p)
				}
			}
		})
	}
	return err
}
