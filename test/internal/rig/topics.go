package rig

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"google.golang.org/protobuf/proto"
)

// TypeHeader names the header that holds a record's message type.
const TypeHeader = "kpipe-type"

// CreateTopics makes topics with the cluster's default settings.
func (e *Env) CreateTopics(partitions int32, topics ...string) {
	e.t.Helper()
	for _, topic := range topics {
		e.CreateTopic(topic, partitions, nil)
	}
}

// CreateTopic makes a topic, and waits until its partitions have leaders.
func (e *Env) CreateTopic(topic string, partitions int32, settings map[string]*string) {
	e.t.Helper()
	_, err := e.Admin.CreateTopic(e.ctx, partitions, -1, settings, e.Name(topic))
	e.Must(err)
	e.Ends(topic)
}

// AddPartitions grows a topic to so many partitions.
func (e *Env) AddPartitions(topic string, total int) {
	e.t.Helper()
	grown, err := e.Admin.UpdatePartitions(e.ctx, total, e.Name(topic))
	e.Must(errors.Join(err, grown.Error()))
	e.Await(topic+" to grow", func() bool { return len(e.Ends(topic)) == total })
	e.writer = e.connectWriter() // The last one would go on placing keys as before.
}

// SetTopicSetting changes one of a topic's settings.
func (e *Env) SetTopicSetting(topic, setting, value string) {
	e.t.Helper()
	altered, err := e.Admin.AlterTopicConfigs(e.ctx, []kadm.AlterConfig{{Name: setting, Value: &value}}, e.Name(topic))
	e.Must(err)
	e.Must(altered[0].Err)
	e.Await(setting+" to change", func() bool { return e.TopicSetting(topic, setting) == value })
}

// DeleteRecords removes a partition's records before an offset, as retention does.
func (e *Env) DeleteRecords(topic string, partition int32, before int64) {
	e.t.Helper()
	oldest := kadm.Offsets{}
	oldest.AddOffset(e.Name(topic), partition, before, -1)
	deleted, err := e.Admin.DeleteRecords(e.ctx, oldest)
	e.Must(errors.Join(err, deleted.Error()))
}

// DeleteTopic deletes a topic, and waits until it is gone.
func (e *Env) DeleteTopic(topic string) {
	e.t.Helper()
	_, err := e.Admin.DeleteTopic(e.ctx, e.Name(topic))
	e.Must(err)
	e.Await(topic+" to be gone", func() bool { return !slices.Contains(e.Topics(), topic) })
	e.client.PurgeTopicsFromClient(e.Name(topic))
	e.writer.PurgeTopicsFromClient(e.Name(topic))
}

// Topics lists the test's topics, sorted.
func (e *Env) Topics() []string {
	e.t.Helper()
	topics, err := e.listTopics(e.ctx)
	e.Must(err)
	return topics
}

func (e *Env) listTopics(ctx context.Context) ([]string, error) {
	// kadm would answer from its cache.
	reply, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, e.client)
	if err != nil {
		return nil, err
	}
	var topics []string
	for _, topic := range reply.Topics {
		if name, ours := strings.CutPrefix(*topic.Topic, e.Config.Prefix); ours {
			topics = append(topics, name)
		}
	}
	slices.Sort(topics)
	return topics, nil
}

func (e *Env) deleteTopics() {
	ctx, cancel := context.WithTimeout(context.Background(), Patience)
	defer cancel()
	topics, err := e.listTopics(ctx)
	for i, topic := range topics {
		topics[i] = e.Name(topic)
	}
	if len(topics) > 0 {
		_, err = e.Admin.DeleteTopics(ctx, topics...)
	}
	if err != nil {
		e.t.Logf("topics left behind: %v", err)
	}
}

// TopicSetting returns the value that a topic has for a setting.
func (e *Env) TopicSetting(topic, setting string) string {
	e.t.Helper()
	described, err := e.Admin.DescribeTopicConfigs(e.ctx, e.Name(topic))
	e.Must(err)
	e.Must(described[0].Err)
	for _, config := range described[0].Configs {
		if config.Key == setting {
			return config.MaybeValue()
		}
	}
	return ""
}

// Ends returns the offset after each partition's last record, committed or not.
func (e *Env) Ends(topic string) []int64 {
	e.t.Helper()
	return e.listOffsets(topic, e.Admin.ListEndOffsets)
}

// Stable returns the offset up to which each partition is visible to a read_committed reader.
func (e *Env) Stable(topic string) []int64 {
	e.t.Helper()
	return e.listOffsets(topic, e.Admin.ListCommittedOffsets)
}

func (e *Env) listOffsets(topic string, list func(context.Context, ...string) (kadm.ListedOffsets, error)) []int64 {
	e.t.Helper()
	var listed kadm.ListedOffsets
	e.Eventually(func() (err error) {
		listed, err = list(e.ctx, e.Name(topic))
		return errors.Join(err, listed.Error())
	})
	ends := make([]int64, len(listed[e.Name(topic)]))
	listed.Each(func(end kadm.ListedOffset) { ends[end.Partition] = end.Offset })
	return ends
}

// Record lays an event out as kpipe documents it. An empty key stands for none.
func (e *Env) Record(topic, key string, event proto.Message) *kgo.Record {
	e.t.Helper()
	value, err := proto.MarshalOptions{}.MarshalAppend([]byte{}, event)
	e.Must(err)
	record := &kgo.Record{
		Topic:   e.Name(topic),
		Value:   value,
		Headers: []kgo.RecordHeader{{Key: TypeHeader, Value: []byte(proto.MessageName(event))}},
	}
	if key != "" {
		record.Key = []byte(key)
	}
	return record
}

// Write stores records, placed by key as Java's client does, and fills in their partitions and offsets.
func (e *Env) Write(records ...*kgo.Record) {
	e.t.Helper()
	e.write(e.writer, records)
}

// WriteCompressed is Write with gzip, for records that are too large without it.
func (e *Env) WriteCompressed(records ...*kgo.Record) {
	e.t.Helper()
	e.write(e.connect(kgo.ProducerBatchMaxBytes(8<<20), kgo.ProducerBatchCompression(kgo.GzipCompression())), records)
}

func (e *Env) write(client *kgo.Client, records []*kgo.Record) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.ctx, Patience)
	defer cancel()
	if err := client.ProduceSync(ctx, records...).FirstErr(); err != nil {
		e.t.Fatal(errors.Join(err, context.Cause(ctx)))
	}
}

// WriteAborted stores records in a transaction, and aborts it.
func (e *Env) WriteAborted(records ...*kgo.Record) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.ctx, Patience)
	defer cancel()
	client := e.connect(kgo.TransactionalID(e.Name("aborter")))
	e.Must(client.BeginTransaction())
	e.Must(client.ProduceSync(ctx, records...).FirstErr())
	e.Must(client.EndTransaction(ctx, kgo.TryAbort))
	e.Tail(strings.TrimPrefix(records[0].Topic, e.Config.Prefix)).All() // The abort's marker comes after its reply.
}

// PartitionOf returns the partition on which Java's client puts a key.
func PartitionOf(key []byte, partitions int) int32 {
	return int32(kgo.StickyKeyPartitioner(nil).ForTopic("").Partition(&kgo.Record{Key: key}, partitions))
}

// KeyOn returns stem with a number after it, chosen to put the key on a partition.
func KeyOn(stem string, partition int32, partitions int) string {
	for n := 0; ; n++ {
		if key := stem + strconv.Itoa(n); PartitionOf([]byte(key), partitions) == partition {
			return key
		}
	}
}
