package kpipekafka

import (
	"context"
	"time"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/schema"
)

const (
	// Start-up ends with an error when no broker answers, or when the rest takes too long.
	connectTimeout = 15 * time.Second
	startTimeout   = 28 * time.Second
)

// connect takes a resolved Config. The cluster must be closed.
func (c Config) connect(ctx context.Context) (*kafka.Settings, *admin.Cluster, error) {
	settings, err := kafka.NewSettings(c.Brokers, c.Kafka, c.Logger)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	policy := admin.Policy{CreateHelpers: c.CreateTopics != CreateNone, CreateEvents: c.CreateTopics == CreateAll, Partitions: c.Partitions}
	cluster, err := admin.Connect(ctx, settings, policy, c.Logger)
	return settings, cluster, err
}

func (c Config) names() schema.Names {
	return schema.Names{Prefix: c.Prefix, Topics: c.TopicMap, Groups: c.GroupMap}
}
