package kpipekafka

import (
	"context"
	"time"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/schema"
)

// startTimeout ends a start-up that takes too long.
const startTimeout = 28 * time.Second

// connect takes a resolved Config. The cluster must be closed.
func (c Config) connect(ctx context.Context) (*kafka.Settings, *admin.Cluster, error) {
	return admin.Target{Brokers: c.Brokers, Kafka: c.Kafka, CreateTopics: string(c.CreateTopics), Partitions: c.Partitions, Log: c.Logger}.Dial(ctx)
}

func (c Config) names() schema.Names {
	return schema.Names{Prefix: c.Prefix, Topics: c.TopicMap, Groups: c.GroupMap}
}
