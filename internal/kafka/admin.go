package kafka

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"sync"
	"sync/atomic"
	"time"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// adminTimeout bounds one request, so that callers can try again elsewhere.
const adminTimeout = 5 * time.Second

// Admin asks and changes a cluster's metadata. It is safe for concurrent use, until Close.
type Admin struct {
	base    *confluent.Producer
	client  *confluent.AdminClient
	trouble atomic.Pointer[string]
}

// NewAdmin connects in the background.
func NewAdmin(s *Settings) (*Admin, error) {
	config := s.client(nil).forBinding()
	(*config)["go.events.channel.size"], (*config)["go.produce.channel.size"] = 16, 0
	// An admin client of its own has nobody to serve its connection errors.
	base, err := confluent.NewProducer(config)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errSettings, err)
	}
	a := &Admin{base: base}
	if a.client, err = confluent.NewAdminClientFromProducer(base); err != nil {
		base.Close()
		return nil, err
	}
	go s.forwardLogs("admin", base.Logs())
	go func() {
		for event := range base.Events() {
			if err, ok := event.(confluent.Error); ok && err.Code() != confluent.ErrAllBrokersDown {
				a.trouble.Store(new(err.Error()))
			}
		}
	}()
	return a, nil
}

// Trouble returns the latest connection error, or "".
func (a *Admin) Trouble() string {
	if text := a.trouble.Load(); text != nil {
		return *text
	}
	return ""
}

// Close must follow every other call.
func (a *Admin) Close() {
	a.client.Close()
	a.base.Close()
}

// followController refreshes the metadata for as long as a call takes, until
// stop. librdkafka sends most calls to the broker that was last named as the
// controller, and would wait for a dead one until its next periodic refresh.
func (a *Admin) followController() (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var refreshing sync.WaitGroup
	refreshing.Go(func() {
		for round := 5; Pause(ctx, round); round++ {
			_, _ = a.base.GetMetadata(nil, false, int(callSlice.Milliseconds())) // a late answer still counts
		}
	})
	return func() {
		cancel()
		refreshing.Wait()
	}
}

// ClusterID asks any broker for the cluster's id.
func (a *Admin) ClusterID(ctx context.Context) (string, error) {
	defer a.followController()()
	result, err := a.client.DescribeCluster(ctx, confluent.SetAdminRequestTimeout(adminTimeout))
	if err != nil || result.ClusterID == nil {
		return "", err
	}
	return *result.ClusterID, nil
}

// Topic is what a cluster says of a topic.
type Topic struct {
	// ID is zero on brokers that have no topic ids.
	ID         [16]byte
	Partitions int
}

// Topics describes those of the named topics that exist.
func (a *Admin) Topics(ctx context.Context, names ...string) (map[string]Topic, error) {
	defer a.followController()()
	result, err := a.client.DescribeTopics(ctx, confluent.NewTopicCollectionOfTopicNames(names), confluent.SetAdminRequestTimeout(adminTimeout))
	if err != nil {
		return nil, fmt.Errorf("describe topics: %w", err)
	}
	topics := map[string]Topic{}
	for _, description := range result.TopicDescriptions {
		if err := orNil(description.Error); hasCode(err, confluent.ErrUnknownTopicOrPart) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("describe topic %s: %w", description.Name, err)
		}
		topic := Topic{Partitions: len(description.Partitions)}
		binary.BigEndian.PutUint64(topic.ID[:8], uint64(description.TopicID.GetMostSignificantBits()))
		binary.BigEndian.PutUint64(topic.ID[8:], uint64(description.TopicID.GetLeastSignificantBits()))
		topics[description.Name] = topic
	}
	return topics, nil
}

// Configs returns each topic's settings, defaults included.
func (a *Admin) Configs(ctx context.Context, names ...string) (map[string]map[string]string, error) {
	resources := make([]confluent.ConfigResource, len(names))
	for i, name := range names {
		resources[i] = confluent.ConfigResource{Type: confluent.ResourceTopic, Name: name}
	}
	defer a.followController()()
	results, err := a.client.DescribeConfigs(ctx, resources, confluent.SetAdminRequestTimeout(adminTimeout))
	if err != nil {
		return nil, fmt.Errorf("describe the settings of topics: %w", err)
	}
	configs := map[string]map[string]string{}
	for _, result := range results {
		if err := orNil(result.Error); err != nil {
			return nil, fmt.Errorf("describe the settings of topic %s: %w", result.Name, err)
		}
		configs[result.Name] = map[string]string{}
		for name, entry := range result.Config {
			configs[result.Name][name] = entry.Value
		}
	}
	return configs, nil
}

// NewTopic is a topic to make, with the cluster's replication.
type NewTopic struct {
	Name string
	// Partitions is 0 for the cluster's default.
	Partitions int
	Config     map[string]string
}

// Create makes those of the topics that do not exist.
func (a *Admin) Create(ctx context.Context, topics []NewTopic) error {
	specs := make([]confluent.TopicSpecification, len(topics))
	for i, topic := range topics {
		specs[i] = confluent.TopicSpecification{Topic: topic.Name, NumPartitions: topic.Partitions, Config: topic.Config}
		if topic.Partitions == 0 {
			specs[i].NumPartitions = -1
		}
	}
	defer a.followController()()
	results, err := a.client.CreateTopics(ctx, specs, confluent.SetAdminRequestTimeout(adminTimeout))
	return topicErrors("create", results, err, confluent.ErrTopicAlreadyExists)
}

// Grow gives a topic at least so many partitions.
func (a *Admin) Grow(ctx context.Context, topic string, partitions int) error {
	defer a.followController()()
	results, err := a.client.CreatePartitions(ctx, []confluent.PartitionsSpecification{{Topic: topic, IncreaseTo: partitions}},
		confluent.SetAdminRequestTimeout(adminTimeout))
	return topicErrors("add partitions to", results, err, confluent.ErrInvalidPartitions)
}

// SetConfig changes one setting of a topic.
func (a *Admin) SetConfig(ctx context.Context, topic, name, value string) error {
	defer a.followController()()
	results, err := a.client.IncrementalAlterConfigs(ctx, []confluent.ConfigResource{{
		Type: confluent.ResourceTopic, Name: topic,
		Config: []confluent.ConfigEntry{{Name: name, Value: value, IncrementalOperation: confluent.AlterConfigOpTypeSet}},
	}}, confluent.SetAdminRequestTimeout(adminTimeout))
	if err == nil {
		err = orNil(results[0].Error)
	}
	if err != nil {
		return fmt.Errorf("set %s=%s on topic %s: %w", name, value, topic, err)
	}
	return nil
}

func topicErrors(verb string, results []confluent.TopicResult, err error, alreadyDone confluent.ErrorCode) error {
	if err != nil {
		return fmt.Errorf("%s topics: %w", verb, err)
	}
	var errs []error
	for _, result := range results {
		if err := orNil(result.Error); err != nil && !hasCode(err, alreadyDone) {
			errs = append(errs, fmt.Errorf("%s topic %s: %w", verb, result.Topic, err))
		}
	}
	return errors.Join(errs...)
}

// Place is a place in a partition: [Earliest], [Stable], [Latest] or [Since].
type Place int64

const (
	// Earliest is the oldest offset that the log still has.
	Earliest = Place(confluent.EarliestOffsetSpec)
	// Stable is the end that can be read without waiting for a transaction.
	Stable = Place(math.MinInt64)
	// Latest is the end of the log, with open transactions.
	Latest = Place(confluent.LatestOffsetSpec)
)

// Since is the first record stamped at or after a Unix millisecond. Its offset
// is negative if there is none.
func Since(millis int64) Place { return Place(max(millis, 0)) }

// Offsets finds a place in each partition.
func (a *Admin) Offsets(ctx context.Context, place Place, partitions ...Partition) (map[Partition]int64, error) {
	isolation := confluent.IsolationLevelReadUncommitted
	if place == Stable {
		place, isolation = Latest, confluent.IsolationLevelReadCommitted
	}
	specs := map[confluent.TopicPartition]confluent.OffsetSpec{}
	for _, p := range partitions {
		specs[p.at(0)] = confluent.OffsetSpec(place)
	}
	result, err := a.client.ListOffsets(ctx, specs,
		confluent.SetAdminIsolationLevel(isolation), confluent.SetAdminRequestTimeout(adminTimeout))
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	offsets := map[Partition]int64{}
	for key, info := range result.ResultInfos {
		p := Partition{*key.Topic, key.Partition}
		if err := orNil(info.Error); err != nil {
			return nil, fmt.Errorf("list offsets of %s: %w", p, err)
		}
		// Where the request failed, librdkafka reports no error and OffsetInvalid. A broker's "no such record" is -1.
		if info.Offset >= 0 || place >= 0 && info.Offset == -1 {
			offsets[p] = int64(info.Offset)
		}
	}
	for _, p := range partitions {
		if _, ok := offsets[p]; !ok {
			return nil, fmt.Errorf("list offsets of %s: the broker gave none", p)
		}
	}
	return offsets, nil
}
