package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const offsetsTopic = "__consumer_offsets"

// Pipeline finds one pipeline's topics and groups on a cluster.
type Pipeline struct {
	Brokers    []string
	Admin      *kadm.Client
	Prefix     string
	Partitions int
}

// EventTopics are those that hold events and dead letters.
func EventTopics() []string {
	topics := []string{Transfers, Audits}
	for _, stage := range Stages {
		topics = append(topics, stage.Output, stage.Letters())
	}
	return topics
}

func retryTopics() (topics []string) {
	for _, stage := range Stages {
		topics = append(topics, stage.Retries())
	}
	return topics
}

// Named puts the prefix before each name.
func (p Pipeline) Named(names ...string) []string {
	prefixed := make([]string, len(names))
	for i, name := range names {
		prefixed[i] = p.Prefix + name
	}
	return prefixed
}

func (p Pipeline) reader(topics []string, more ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(more, kgo.SeedBrokers(p.Brokers...), kgo.ConsumeTopics(topics...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.MetadataMinAge(250*time.Millisecond), kgo.FetchMaxWait(time.Second))...)
}

// Read fills in what Kafka holds. Call it when every worker has stopped, and
// their transactions have had time to end.
func (p Pipeline) Read(ctx context.Context, h *History) (err error) {
	if h.Open, err = p.OpenTransactions(ctx); err != nil {
		return err
	}
	h.Logs = map[string]Log{}
	for _, topic := range EventTopics() {
		h.Logs[topic] = make(Log, p.Partitions)
	}
	parked := parkedSet{}
	err = p.scan(ctx, append(p.Named(slices.Concat(EventTopics(), retryTopics())...), offsetsTopic), func(r *kgo.Record) error {
		switch log := h.Logs[strings.TrimPrefix(r.Topic, p.Prefix)]; {
		case r.Topic == offsetsTopic:
			return p.readCommit(r, h)
		case log == nil:
			parked.note(r)
		default:
			log[r.Partition] = append(log[r.Partition], Decode(r))
		}
		return nil
	})
	for entry := range parked {
		h.Parked = append(h.Parked, fmt.Sprintf("%s[%d] has the entry %q", entry.topic, entry.partition, entry.key))
	}
	return err
}

// readCommit reads the coordinator's own log, which has every commit, where asking would give samples.
func (p Pipeline) readCommit(r *kgo.Record, h *History) error {
	if len(r.Key) < 2 || r.Key[0] != 0 || r.Key[1] > 1 || r.Value == nil {
		return nil // it is about a group's members
	}
	var key kmsg.OffsetCommitKey
	var value kmsg.OffsetCommitValue
	if err := errors.Join(key.ReadFrom(r.Key), value.ReadFrom(r.Value)); err != nil {
		return fmt.Errorf("read %s[%d] at %d: %w", r.Topic, r.Partition, r.Offset, err)
	}
	if group, ours := strings.CutPrefix(key.Group, p.Prefix); ours {
		h.Commits = append(h.Commits, Commit{group, key.Partition, value.Offset})
	}
	return nil
}

// scan visits the committed records below the topics' stable ends.
func (p Pipeline) scan(ctx context.Context, topics []string, visit func(*kgo.Record) error) error {
	ends, err := p.Admin.ListCommittedOffsets(ctx, topics...)
	if err = errors.Join(err, ends.Error()); err != nil {
		return err
	}
	unread := map[topicPartition]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if end.Offset > 0 {
			unread[topicPartition{end.Topic, end.Partition}] = end.Offset
		}
	})
	reader, err := p.reader(topics, kgo.KeepControlRecords())
	if err != nil {
		return err
	}
	defer reader.Close()
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("read up to %v: %w", unread, err)
		}
		for r := range fetches.RecordsAll() {
			// An aborted record may be the last below a stable end, but a marker then follows.
			if at := (topicPartition{r.Topic, r.Partition}); r.Offset+1 >= unread[at] {
				delete(unread, at)
			}
			if !r.Attrs.IsControl() {
				if err := visit(r); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// OpenTransactions asks both the coordinators and the partitions, since a
// transaction can hang in a partition that its coordinator has forgotten.
// Other pipelines must have stopped too, since they share the offsets' topic.
func (p Pipeline) OpenTransactions(ctx context.Context) (open []string, err error) {
	listed, err := p.Admin.ListTransactions(ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort"})
	if err != nil {
		return nil, err
	}
	for id, transaction := range listed {
		if strings.HasPrefix(id, p.Prefix) {
			open = append(open, fmt.Sprintf("%s is %s", id, transaction.State))
		}
	}
	all, err := p.Admin.ListTopics(ctx)
	if err != nil {
		return nil, err
	}
	topics := slices.DeleteFunc(all.Names(), func(name string) bool { return !strings.HasPrefix(name, p.Prefix) })
	topics = append(topics, offsetsTopic)
	stable, stableErr := p.Admin.ListCommittedOffsets(ctx, topics...)
	ends, endsErr := p.Admin.ListEndOffsets(ctx, topics...)
	ends.Each(func(end kadm.ListedOffset) {
		if at := stable[end.Topic][end.Partition].Offset; at < end.Offset {
			open = append(open, fmt.Sprintf("%s[%d] is held at offset %d of %d", end.Topic, end.Partition, at, end.Offset))
		}
	})
	return open, errors.Join(stableErr, endsErr, stable.Error(), ends.Error())
}

// Behind returns the commits that are not at their partitions' ends.
func (p Pipeline) Behind(ctx context.Context) (behind []Commit, err error) {
	for _, stage := range Stages {
		committed, offsetsErr := p.Admin.FetchOffsets(ctx, p.Prefix+stage.Group)
		ends, endsErr := p.Admin.ListEndOffsets(ctx, p.Prefix+stage.Input)
		if err := errors.Join(offsetsErr, endsErr, committed.Error(), ends.Error()); err != nil {
			return nil, err
		}
		ends.Each(func(end kadm.ListedOffset) {
			if at := committed[end.Topic][end.Partition].At; at < end.Offset {
				behind = append(behind, Commit{stage.Group, end.Partition, at})
			}
		})
	}
	return behind, nil
}

type topicPartition struct {
	topic     string
	partition int32
}

// parkedSet is the live entries of retry topics.
type parkedSet map[parkedEntry]struct{}

type parkedEntry struct {
	topicPartition
	key string
}

func (s parkedSet) note(r *kgo.Record) {
	if entry := (parkedEntry{topicPartition{r.Topic, r.Partition}, string(r.Key)}); r.Value == nil {
		delete(s, entry)
	} else {
		s[entry] = struct{}{}
	}
}
