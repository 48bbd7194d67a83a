package admin

import (
	"context"
	"log/slog"
	"time"

	"github.com/kpipe-go/kpipe/internal/kafka"
)

const dialTimeout = 15 * time.Second

// Target is a cluster as the user's settings give it.
type Target struct {
	Brokers []string
	// Kafka holds librdkafka settings.
	Kafka map[string]string
	// CreateTopics is "all", "none" or, for any other value, helpers only.
	CreateTopics string
	// Partitions is as in [Policy].
	Partitions int
	Log        *slog.Logger
}

// Dial checks the settings, and waits for a while for a broker to answer. The
// cluster must be closed.
func (t Target) Dial(ctx context.Context) (*kafka.Settings, *Cluster, error) {
	settings, err := kafka.NewSettings(t.Brokers, t.Kafka, t.Log)
	if err != nil {
		return nil, nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	policy := Policy{CreateHelpers: t.CreateTopics != "none", CreateEvents: t.CreateTopics == "all", Partitions: t.Partitions}
	cluster, err := Connect(ctx, settings, policy, t.Log)
	return settings, cluster, err
}
