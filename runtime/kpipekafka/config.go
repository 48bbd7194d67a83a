package kpipekafka

import (
	"log/slog"
	"time"
)

// Config says where and how services and producers run. Only Brokers is
// required: every other zero value is the default. Each field names the
// variable that [ConfigFromEnv] reads it from.
type Config struct {
	// Brokers are the bootstrap servers, each as host:port (KPIPE_BROKERS).
	Brokers []string
	// InstanceID names this instance in transactional ids, so no two running
	// instances may share one (KPIPE_INSTANCE_ID, else POD_NAME). The default
	// is random; a stable one only shortens recovery from a crash.
	InstanceID string
	// Prefix goes before every topic and group (KPIPE_PREFIX).
	Prefix string
	// TopicMap renames single topics, before Prefix is added (KPIPE_TOPIC_MAP).
	TopicMap map[string]string
	// GroupMap renames single groups, before Prefix is added (KPIPE_GROUP_MAP).
	GroupMap map[string]string
	// CreateTopics says which missing topics kpipe makes (KPIPE_CREATE_TOPICS).
	CreateTopics CreateTopics
	// Partitions is the size of event topics made under [CreateAll]
	// (KPIPE_PARTITIONS). The default is the cluster's.
	Partitions int
	// Start is where a group with no offsets starts (KPIPE_START).
	Start Start
	// DrainTimeout bounds a shutdown, and the hand-over of partitions in a
	// rebalance (KPIPE_DRAIN_TIMEOUT). The default is 25 s.
	DrainTimeout time.Duration
	// HTTPAddr is where [Run] serves /metrics, /healthz and /readyz
	// (KPIPE_HTTP_ADDR). They are off when it is empty.
	HTTPAddr string
	// Kafka holds librdkafka settings (the file KPIPE_KAFKA_CONFIG, then
	// KPIPE_KAFKA_<NAME>). One that would break a guarantee is refused by name.
	Kafka map[string]string
	// Logger takes kpipe's and librdkafka's logs. The default is slog.Default().
	Logger *slog.Logger
}

// CreateTopics says which missing topics kpipe makes.
type CreateTopics string

const (
	// CreateHelpers makes helper and dead-letter topics. It is the default.
	CreateHelpers CreateTopics = "helpers"
	// CreateAll makes event topics too.
	CreateAll CreateTopics = "all"
	// CreateNone makes no topic and changes none.
	CreateNone CreateTopics = "none"
)

// Start is where a group starts on a partition for which it has no offset.
type Start string

const (
	// StartEarliest starts at the oldest record. It is the default.
	StartEarliest Start = "earliest"
	// StartLatest starts after the newest record.
	StartLatest Start = "latest"
	// StartFail ends [Run] with an error.
	StartFail Start = "fail"
)
