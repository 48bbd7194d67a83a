package admin

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/kpipe-go/kpipe/internal/kafka"
)

const (
	// helperRoom is what a helper topic allows beyond its source's records, for what kpipe adds to them.
	helperRoom            = 64 << 10
	compactedSegmentBytes = 50 << 20
	// retentionSlack allows for clocks that differ.
	retentionSlack = time.Hour
)

// Helper is a topic that kpipe keeps beside a source topic.
type Helper struct {
	Name string
	// Mirrored means that partition p belongs to the source's partition p.
	Mirrored bool
	// Compacted means that the last record of each key is needed for good.
	Compacted bool
	// Keep is how long records are needed. 0 leaves that to the user, and
	// makes the topic with no limit.
	Keep time.Duration
}

func (h Helper) cleanupPolicy() string {
	if h.Compacted {
		return "compact"
	}
	return "delete"
}

// UnfitError says that a helper topic would lose what is written to it.
type UnfitError struct{ error }

func unfit(format string, args ...any) error { return &UnfitError{fmt.Errorf(format, args...)} }

func (h Helper) retention() string {
	if h.Keep == 0 {
		return "-1"
	}
	return strconv.FormatInt(h.Keep.Milliseconds()+retentionSlack.Milliseconds(), 10)
}

// HelperTopics returns the helpers of source, which it makes first if it may.
func (c *Cluster) HelperTopics(ctx context.Context, source Topic, helpers ...Helper) (Topics, error) {
	wanted := make([]kafka.NewTopic, len(helpers))
	for i, h := range helpers {
		wanted[i] = kafka.NewTopic{Name: h.Name, Partitions: source.Partitions, Config: map[string]string{
			"cleanup.policy":         h.cleanupPolicy(),
			"retention.ms":           h.retention(),
			"retention.bytes":        "-1",
			"message.timestamp.type": "CreateTime",
			"max.message.bytes":      strconv.Itoa(min(source.MaxBytes()+helperRoom, 1<<31-1)),
		}}
		if h.Compacted {
			// Restoring reads the newest segment whole, since it is never compacted.
			wanted[i].Config["segment.bytes"] = strconv.Itoa(compactedSegmentBytes)
		}
	}
	return c.ensure(ctx, wanted, c.policy.CreateHelpers, "KPIPE_CREATE_TOPICS=helpers")
}

// Fit checks a helper's topic. Where it may, it adds partitions and raises
// retention; what else is wrong is an [UnfitError].
func (c *Cluster) Fit(ctx context.Context, source Topic, h Helper, topic Topic) error {
	var errs []error
	if policy := topic.Config["cleanup.policy"]; policy != "" && policy != h.cleanupPolicy() {
		errs = append(errs, unfit("topic %s has cleanup.policy=%s, which would drop records that are needed: set cleanup.policy=%s", h.Name, policy, h.cleanupPolicy()))
	}
	if h.Mirrored && topic.Partitions < source.Partitions {
		if c.policy.CreateHelpers {
			errs = append(errs, c.Grow(ctx, h.Name, source.Partitions))
		} else {
			errs = append(errs, unfit("topic %s has %d partitions, and needs as many as %s: give it %d", h.Name, topic.Partitions, source.Name, source.Partitions))
		}
	}
	if kept := topic.number("retention.ms", -1); kept >= 0 && kept < h.Keep.Milliseconds() {
		if c.policy.CreateHelpers {
			errs = append(errs, c.SetConfig(ctx, h.Name, "retention.ms", h.retention()))
		} else {
			errs = append(errs, unfit("topic %s has retention.ms=%d, and its records are needed for %v: set retention.ms=%s", h.Name, kept, h.Keep, h.retention()))
		}
	}
	return errors.Join(errs...)
}
