// Package admin finds, makes and checks the topics that services and publishers need.
package admin

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/schema"
)

// topicPropagation is how long a busy broker may take to hear of a topic that was just made.
const topicPropagation = 3 * time.Second

// Policy says which missing topics may be made.
type Policy struct {
	CreateHelpers, CreateEvents bool
	// Partitions is the size of new event topics, or 0 for the cluster's default.
	Partitions int
}

// Cluster is an admin client with a Policy. It is safe for concurrent use.
type Cluster struct {
	*kafka.Admin
	policy Policy
	log    *slog.Logger
}

// Connect returns once a broker has answered, or ctx has ended.
func Connect(ctx context.Context, settings *kafka.Settings, policy Policy, log *slog.Logger) (*Cluster, error) {
	client, err := kafka.NewAdmin(settings)
	if err != nil {
		return nil, err
	}
	if _, err = kafka.Retry(ctx, func() (string, error) { return client.ClusterID(ctx) }); err != nil {
		if trouble := client.Trouble(); trouble != "" {
			err = errors.New(trouble)
		}
		client.Close()
		return nil, fmt.Errorf("cannot reach Kafka at %s: %w. Check that it runs there, KPIPE_BROKERS, and the security settings in KPIPE_KAFKA_*",
			settings.Brokers(), err)
	}
	return &Cluster{client, policy, log}, nil
}

// Topic is a topic with its settings.
type Topic struct {
	kafka.Topic
	Name   string
	Config map[string]string
}

// MaxBytes is the topic's max.message.bytes.
func (t Topic) MaxBytes() int { return int(t.number("max.message.bytes", 1<<20)) }

// number takes the fallback from brokers that do not report the setting.
func (t Topic) number(name string, fallback int64) int64 {
	n, err := strconv.ParseInt(t.Config[name], 10, 64)
	if err != nil {
		return fallback
	}
	return n
}

// Topics are by name.
type Topics map[string]Topic

// Describe returns those of the named topics that exist.
func (c *Cluster) Describe(ctx context.Context, names ...string) (Topics, error) {
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	if len(names) == 0 {
		return Topics{}, nil
	}
	return kafka.Retry(ctx, func() (Topics, error) {
		found, err := c.Topics(ctx, names...)
		if err != nil || len(found) == 0 {
			return Topics{}, err
		}
		configs, err := c.Configs(ctx, slices.DeleteFunc(slices.Clone(names), func(name string) bool { return found[name].Partitions == 0 })...)
		topics := Topics{}
		for name, config := range configs {
			topics[name] = Topic{found[name], name, config}
		}
		return topics, err
	})
}

// Expect is Describe for topics that should exist, and others that may. A broker
// can lag behind the cluster, so its word that one is missing is not taken at once.
func (c *Cluster) Expect(ctx context.Context, expected []string, others ...string) (topics Topics, missing []string, err error) {
	for round, began := 0, time.Now(); ; round++ {
		topics, err = c.Describe(ctx, slices.Concat(expected, others)...)
		if missing = slices.DeleteFunc(slices.Clone(expected), topics.has); err != nil || len(missing) == 0 || time.Since(began) > topicPropagation {
			return topics, missing, err
		}
		if !kafka.Pause(ctx, round) {
			return nil, nil, fmt.Errorf("wait for topics %v: %w", missing, context.Cause(ctx))
		}
	}
}

func (topics Topics) has(name string) bool { return topics[name].Partitions > 0 }

// MissingError names topics that do not exist and may not be made.
type MissingError struct {
	Names []string
	fix   string
}

func (e *MissingError) Error() string {
	if len(e.Names) == 1 {
		return fmt.Sprintf("topic %s does not exist: create it, or set %s", e.Names[0], e.fix)
	}
	return fmt.Sprintf("topics %s do not exist: create them, or set %s", strings.Join(e.Names, ", "), e.fix)
}

// EventTopics says of each topic whether to make it compacted.
type EventTopics map[string]bool

// Add asks for a topic for event. It is compacted only if all its events are.
func (e EventTopics) Add(topic string, event *schema.Event) {
	compacted, known := e[topic]
	e[topic] = event.Compacted && (compacted || !known)
}

// AddOutput asks for the topics of an output, which may be nil.
func (e EventTopics) AddOutput(names schema.Names, output *schema.Output) {
	for i := 0; output != nil && i < len(output.Parts); i++ {
		for _, topic := range output.Parts[i].Event.Topics {
			e.Add(names.Topic(topic), output.Parts[i].Event)
		}
	}
}

// EventTopics returns the topics, which it makes first if it may.
func (c *Cluster) EventTopics(ctx context.Context, topics EventTopics) (Topics, error) {
	var wanted []kafka.NewTopic
	for name, compacted := range topics {
		topic := kafka.NewTopic{Name: name, Partitions: c.policy.Partitions}
		if compacted {
			topic.Config = map[string]string{"cleanup.policy": "compact"}
		}
		wanted = append(wanted, topic)
	}
	return c.ensure(ctx, wanted, c.policy.CreateEvents, "KPIPE_CREATE_TOPICS=all")
}

func (c *Cluster) ensure(ctx context.Context, wanted []kafka.NewTopic, mayCreate bool, fix string) (Topics, error) {
	slices.SortStableFunc(wanted, func(a, b kafka.NewTopic) int { return strings.Compare(a.Name, b.Name) })
	wanted = slices.CompactFunc(wanted, func(a, b kafka.NewTopic) bool { return a.Name == b.Name })
	if mayCreate {
		topics, err := c.Describe(ctx, namesOf(wanted)...)
		missing := slices.DeleteFunc(slices.Clone(wanted), func(t kafka.NewTopic) bool { return topics.has(t.Name) })
		if err != nil || len(missing) == 0 {
			return topics, err
		}
		if _, err := kafka.Retry(ctx, func() (struct{}, error) { return struct{}{}, c.Create(ctx, missing) }); err != nil {
			return nil, err
		}
		c.log.Info("created topics", "topics", namesOf(missing))
	}
	for {
		switch topics, missing, err := c.Expect(ctx, namesOf(wanted)); {
		case err != nil || len(missing) == 0:
			return topics, err
		case !mayCreate:
			return nil, &MissingError{missing, fix}
		}
	}
}

func namesOf(topics []kafka.NewTopic) []string {
	names := make([]string, len(topics))
	for i, topic := range topics {
		names[i] = topic.Name
	}
	return names
}

// MaxBytes is the smallest max.message.bytes among the topics.
func (topics Topics) MaxBytes() int {
	smallest := math.MaxInt32
	for _, topic := range topics {
		smallest = min(smallest, topic.MaxBytes())
	}
	return smallest
}
