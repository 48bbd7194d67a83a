package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/bench/workload"
)

// cluster is Kafka as franz-go sees it. Everything that it makes starts with prefix.
type cluster struct {
	brokers []string
	prefix  string
	client  *kgo.Client
	admin   *kadm.Client
	inputs  map[string]bool
	// answers covers every order that was loaded.
	answers answers
}

func connect(ctx context.Context, brokers []string) (*cluster, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.MaxBufferedRecords(50_000),
		kgo.ProducerBatchMaxBytes(256<<10), kgo.ProducerLinger(50*time.Millisecond))
	if err != nil {
		return nil, err
	}
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("reach Kafka at %s: %w", strings.Join(brokers, ","), err)
	}
	return &cluster{
		brokers: brokers, prefix: "bench-" + rand.Text()[:8] + ".",
		client: client, admin: kadm.NewClient(client), inputs: map[string]bool{},
	}, nil
}

func (c *cluster) close(ctx context.Context) error {
	defer c.client.Close()
	return c.deleteTopics(ctx, c.prefix)
}

// createTopic makes a topic whose records carry the broker's time.
func (c *cluster) createTopic(ctx context.Context, topic string, partitions int32) error {
	configs := map[string]*string{"message.timestamp.type": new("LogAppendTime")}
	if _, err := c.admin.CreateTopic(ctx, partitions, -1, configs, topic); err != nil {
		return fmt.Errorf("create %s: %w", topic, err)
	}
	return nil
}

// deleteTopics deletes the topics that start with prefix, even if ctx has ended.
func (c *cluster) deleteTopics(ctx context.Context, prefix string) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 30*time.Second)
	defer cancel()
	topics, err := c.admin.ListTopics(ctx)
	for topic := range topics {
		if !strings.HasPrefix(topic, prefix) {
			continue
		}
		// The list may be cached from before an earlier run's topics went.
		if _, deleteErr := c.admin.DeleteTopic(ctx, topic); !errors.Is(deleteErr, kerr.UnknownTopicOrPartition) {
			err = errors.Join(err, deleteErr)
		}
	}
	if err != nil {
		return fmt.Errorf("delete the topics that start with %s: %w", prefix, err)
	}
	return nil
}

// input returns a topic that holds the row's orders. Rows that can share one do.
func (c *cluster) input(ctx context.Context, r row) (string, error) {
	topic := fmt.Sprintf("%sorders-%d", c.prefix, r.backlog)
	if r.Untyped {
		topic += "-untyped"
	}
	if c.inputs[topic] {
		return topic, nil
	}
	log.Printf("loading %d orders", r.backlog)
	if err := c.createTopic(ctx, topic, workload.Partitions); err != nil {
		return "", err
	}
	c.inputs[topic] = true
	return topic, c.load(ctx, topic, r.Variant, 0, r.backlog)
}

// load writes the orders from first up to end, and waits until Kafka has them.
func (c *cluster) load(ctx context.Context, topic string, v workload.Variant, first, end int64) error {
	headers := []kgo.RecordHeader{{Key: workload.TypeHeader, Value: []byte(workload.OrderType)}}
	switch {
	case v.Untyped:
		headers = nil
	case v.Unique:
		headers[0].Value = []byte(workload.UniqueOrderType)
	}
	loaded := kgo.AbortingFirstErrPromise(c.client)
	for sequence := first; sequence < end; sequence++ {
		order := workload.Order(sequence)
		value, err := order.MarshalVT()
		if err = errors.Join(err, c.answers.learn(order), ctx.Err()); err != nil {
			return err
		}
		record := &kgo.Record{Topic: topic, Key: []byte(order.CustomerId), Value: value, Headers: headers}
		c.client.Produce(ctx, record, loaded.Promise())
	}
	if err := errors.Join(c.client.Flush(ctx), loaded.Err()); err != nil {
		return fmt.Errorf("load %s: %w", topic, err)
	}
	return nil
}

// committed returns how many records the group has committed past. Its input
// starts at offset 0 and has no gaps.
func (c *cluster) committed(ctx context.Context, group string) (records int64, err error) {
	offsets, err := c.admin.FetchOffsets(ctx, group)
	offsets.Each(func(o kadm.OffsetResponse) { records += max(o.At, 0) })
	return records, errors.Join(err, offsets.Error())
}

// scan visits a topic's committed records and its transaction markers.
func (c *cluster) scan(ctx context.Context, topic string, visit func(*kgo.Record) error) error {
	ends, err := c.admin.ListEndOffsets(ctx, topic)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	reader, err := kgo.NewClient(kgo.SeedBrokers(c.brokers...), kgo.ConsumeTopics(topic),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer reader.Close()

	var next [workload.Partitions]int64
	for partition, end := range ends[topic] {
		for next[partition] < end.Offset {
			fetches := reader.PollFetches(ctx)
			if err := fetches.Err(); err != nil {
				return err
			}
			for record := range fetches.RecordsAll() {
				next[record.Partition] = record.Offset + 1
				if err := visit(record); err != nil {
					return fmt.Errorf("partition %d, offset %d: %w", record.Partition, record.Offset, err)
				}
			}
		}
	}
	return nil
}
