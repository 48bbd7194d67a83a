package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// properties are librdkafka settings.
type properties map[string]string

// Settings is what all clients of one cluster share.
type Settings struct {
	brokers string
	user    properties
	log     *slog.Logger
}

// fixed is a setting that users may not change, though they may repeat kpipe's value.
type fixed struct {
	allowed []string
	why     string
}

var fixedSettings = map[string]fixed{
	"enable.idempotence":           {[]string{"true"}, "without it, resends double and reorder records"},
	"acks":                         {[]string{"all", "-1"}, "with less than all, acknowledged records can be lost"},
	"isolation.level":              {[]string{"read_committed"}, "handlers would see aborted records"},
	"enable.auto.commit":           {[]string{"false"}, "it commits records that are not finished"},
	"enable.auto.offset.store":     {[]string{"false"}, "it commits records that are not finished"},
	"allow.auto.create.topics":     {[]string{"false"}, "use KPIPE_CREATE_TOPICS"},
	"partitioner":                  {[]string{"murmur2_random"}, "keys would move to other partitions"},
	"queuing.strategy":             {[]string{"fifo"}, "it reorders records"},
	"auto.offset.reset":            {nil, "it skips or repeats records in silence; use KPIPE_START"},
	"group.id":                     {nil, "the schema names the group; use KPIPE_GROUP_MAP or KPIPE_PREFIX"},
	"transactional.id":             {nil, "each writer needs its own; use KPIPE_INSTANCE_ID"},
	"enable.gapless.guarantee":     {nil, "kpipe sets it where key order needs it"},
	"message.timeout.ms":           {nil, "an output that expires is overtaken by later ones"},
	"retries":                      {nil, "an output that runs out of retries is overtaken by later ones"},
	"message.max.bytes":            {nil, "kpipe takes the limit from each topic's max.message.bytes"},
	"queue.buffering.max.messages": {nil, "kpipe bounds unsent records itself"},
	"queue.buffering.max.kbytes":   {nil, "kpipe bounds unsent records itself"},
	"delivery.report.only.error":   {nil, "kpipe needs every acknowledgement"},
	"enable.partition.eof":         {nil, "kpipe needs it to restore state"},
	"socket.max.fails":             {[]string{"1"}, "kpipe notices a resent commit by its closed connection"},
	"log.queue":                    {nil, "kpipe sends librdkafka's logs to its logger"},
	"enabled_events":               {nil, "kpipe needs its own events"},
}

// aliases maps librdkafka's second names to the ones used here.
var aliases = map[string]string{
	"request.required.acks":    "acks",
	"auto.commit.enable":       "enable.auto.commit",
	"delivery.timeout.ms":      "message.timeout.ms",
	"message.send.max.retries": "retries",
	"metadata.broker.list":     "bootstrap.servers",
	"queue.buffering.max.ms":   "linger.ms",
	"fetch.message.max.bytes":  "max.partition.fetch.bytes",
}

// NewSettings checks the user's librdkafka settings and reports every one that
// is unknown, invalid or would break a guarantee. Errors never hold a value.
func NewSettings(brokers []string, user map[string]string, log *slog.Logger) (*Settings, error) {
	s := &Settings{brokers: strings.Join(brokers, ","), user: properties{}, log: log}
	var errs []error
	for _, given := range slices.Sorted(maps.Keys(user)) {
		if err := s.accept(given, user[given]); err != nil {
			errs = append(errs, fmt.Errorf("the Kafka setting %q %w", given, err))
		}
	}
	return s, errors.Join(errs...)
}

func (s *Settings) accept(name, value string) error {
	// librdkafka takes a topic's settings with this prefix too.
	if bare := strings.TrimPrefix(name, "topic."); fixedSettings[cmp.Or(aliases[bare], bare)].why != "" {
		name = bare
	}
	if alias, ok := aliases[name]; ok {
		name = alias
	}
	rule, isFixed := fixedSettings[name]
	if name == "bootstrap.servers" {
		rule, isFixed = fixed{[]string{strings.ToLower(s.brokers)}, "it differs from KPIPE_BROKERS"}, true
	}
	if isFixed {
		if slices.Contains(rule.allowed, strings.ToLower(value)) {
			return nil
		}
		return fmt.Errorf("is refused: %s. Remove it", rule.why)
	}
	s.user[name] = value
	return checkProperty(name, value)
}

// Brokers returns the bootstrap servers, for messages.
func (s *Settings) Brokers() string { return s.brokers }

// client layers common defaults, a client's own defaults, and the user's settings.
func (s *Settings) client(defaults properties) properties {
	p := properties{
		"bootstrap.servers":                  s.brokers,
		"client.id":                          "kpipe",
		"allow.auto.create.topics":           "false",
		"enable.metrics.push":                "false",
		"reconnect.backoff.max.ms":           "1000",
		"topic.metadata.refresh.interval.ms": "30000",
	}
	maps.Copy(p, defaults)
	maps.Copy(p, s.user)
	return p
}

// consumer is client for a consumer that commits only when told to.
func (s *Settings) consumer(group string, defaults properties) properties {
	p := s.client(defaults)
	maps.Copy(p, properties{
		"group.id":                 group,
		"isolation.level":          "read_committed",
		"enable.auto.commit":       "false",
		"enable.auto.offset.store": "false",
		"auto.offset.reset":        "error",
	})
	return p
}

// number reads a setting that librdkafka has accepted as an integer.
func (p properties) number(name string) int {
	n, _ := strconv.ParseInt(strings.TrimSpace(p[name]), 0, 0)
	return int(n)
}

func (p properties) millis(name string) time.Duration {
	return time.Duration(p.number(name)) * time.Millisecond
}
