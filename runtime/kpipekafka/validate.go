package kpipekafka

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"math"
	"net"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/internal/schema"
)

const defaultDrainTimeout = 25 * time.Second

// problems collects what is wrong with the settings.
type problems struct{ errs []error }

func (p *problems) addf(format string, args ...any) {
	p.errs = append(p.errs, fmt.Errorf(format, args...))
}

func (p *problems) add(setting, value, want string) {
	p.addf("%s: got %q, want %s", setting, value, want)
}

var (
	// A pod's name may have 253 characters.
	instanceID = regexp.MustCompile(`^[A-Za-z0-9._-]{1,253}$`)
	hostName   = regexp.MustCompile(`^[A-Za-z0-9._:%-]*$`)
)

// resolved returns a copy of c that has its defaults and shares no map or
// slice with it. It checks everything but Kafka, and reports all that is wrong.
func (c Config) resolved() (Config, error) {
	c.Brokers = slices.Clone(c.Brokers)
	c.TopicMap, c.GroupMap, c.Kafka = maps.Clone(c.TopicMap), maps.Clone(c.GroupMap), maps.Clone(c.Kafka)
	c.InstanceID = cmp.Or(c.InstanceID, rand.Text())
	c.CreateTopics = cmp.Or(c.CreateTopics, CreateHelpers)
	c.Start = cmp.Or(c.Start, StartEarliest)
	c.DrainTimeout = cmp.Or(c.DrainTimeout, defaultDrainTimeout)
	c.Logger = cmp.Or(c.Logger, slog.Default())

	var p problems
	p.checkBrokers(c.Brokers)
	if !instanceID.MatchString(c.InstanceID) {
		p.add("KPIPE_INSTANCE_ID or POD_NAME (Config.InstanceID)", c.InstanceID, "at most 253 letters, digits, '.', '_' and '-'")
	}
	prefix := c.Prefix
	if schema.CheckName(prefix+"x") != nil {
		p.add("KPIPE_PREFIX (Config.Prefix)", prefix, "letters, digits, '.', '_' and '-', with room left for a name")
		prefix = ""
	}
	p.checkRenames("KPIPE_TOPIC_MAP (Config.TopicMap)", prefix, c.TopicMap)
	p.checkRenames("KPIPE_GROUP_MAP (Config.GroupMap)", prefix, c.GroupMap)
	if !slices.Contains([]CreateTopics{CreateHelpers, CreateAll, CreateNone}, c.CreateTopics) {
		p.add("KPIPE_CREATE_TOPICS (Config.CreateTopics)", string(c.CreateTopics), "helpers, all or none")
	}
	if c.Partitions < 0 || c.Partitions > math.MaxInt32 {
		p.add("KPIPE_PARTITIONS (Config.Partitions)", strconv.Itoa(c.Partitions), "a number of partitions, or 0 for the cluster's default")
	}
	if !slices.Contains([]Start{StartEarliest, StartLatest, StartFail}, c.Start) {
		p.add("KPIPE_START (Config.Start)", string(c.Start), "earliest, latest or fail")
	}
	if c.DrainTimeout < 0 {
		p.add("KPIPE_DRAIN_TIMEOUT (Config.DrainTimeout)", c.DrainTimeout.String(), "a duration above zero")
	}
	if _, _, ok := splitAddress(c.HTTPAddr); c.HTTPAddr != "" && !ok {
		p.add("KPIPE_HTTP_ADDR (Config.HTTPAddr)", c.HTTPAddr, "host:port or :port, such as :9090")
	}
	if len(p.errs) > 0 {
		return Config{}, errors.Join(p.errs...)
	}
	return c, nil
}

func (p *problems) checkBrokers(brokers []string) {
	const setting = "KPIPE_BROKERS (Config.Brokers)"
	if len(brokers) == 0 {
		p.addf("%s is not set; want Kafka's bootstrap servers, such as kafka-1:9092,kafka-2:9092", setting)
	}
	// A password may hold a comma, so any item could be part of it.
	if strings.Contains(strings.Join(brokers, ","), "@") {
		p.addf("%s holds an @; want host:port, with credentials in the settings sasl.username and sasl.password", setting)
		return
	}
	for _, broker := range brokers {
		if host, port, ok := splitAddress(broker); !ok || host == "" || port == 0 {
			p.add(setting, broker, "host:port with no scheme, such as localhost:9092")
		}
	}
}

func (p *problems) checkRenames(setting, prefix string, renames map[string]string) {
	for _, from := range slices.Sorted(maps.Keys(renames)) {
		to := renames[from]
		if err := cmp.Or(schema.CheckName(from), schema.CheckName(to), schema.CheckName(prefix+to)); err != nil {
			p.addf("%s: got %q: %w", setting, from+"="+to, err)
		}
	}
}

func splitAddress(address string) (host string, port uint64, ok bool) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return "", 0, false
	}
	port, err = strconv.ParseUint(digits, 10, 16)
	return host, port, err == nil && hostName.MatchString(host)
}

// LogValue gives the settings for a log. Of Kafka it gives only the names, as
// the values may be secrets.
func (c Config) LogValue() slog.Value {
	return slog.GroupValue(
		slog.Any("brokers", c.Brokers),
		slog.String("instance_id", c.InstanceID),
		slog.String("prefix", c.Prefix),
		slog.Any("topic_map", c.TopicMap),
		slog.Any("group_map", c.GroupMap),
		slog.String("create_topics", string(c.CreateTopics)),
		slog.Int("partitions", c.Partitions),
		slog.String("start", string(c.Start)),
		slog.Duration("drain_timeout", c.DrainTimeout),
		slog.String("http_addr", c.HTTPAddr),
		slog.Any("kafka", slices.Sorted(maps.Keys(c.Kafka))),
	)
}

// String gives what [Config.LogValue] does, as text.
func (c Config) String() string { return c.LogValue().String() }

// GoString keeps the values of Kafka out of the %#v verb.
func (c Config) GoString() string { return "kpipekafka.Config" + c.String() }
