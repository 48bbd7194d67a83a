package kafka

// #include "shim.h"
import "C"

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync/atomic"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Owner is told which partitions a [Member] holds. Calls come one at a time,
// and the group waits for each.
type Owner interface {
	Assigned([]Partition)
	// Revoked may still commit. It returns when no write for the partitions is under way.
	Revoked([]Partition)
	// Lost is Revoked for partitions that may have another owner already.
	Lost([]Partition)
}

// Member holds a place in a consumer group and commits its offsets. It fetches
// nothing: a [Fetcher] does, so that a rebalance neither pauses the partitions
// that stay nor starts any at an offset of librdkafka's choosing.
type Member struct {
	consumer *confluent.Consumer
	handle   *C.rd_kafka_t
	settings *Settings
	owner    Owner
	held     map[Partition]struct{}
	failure  error
	// holder is the member id to which held was given, or nil after a loss. A
	// classic group checks who commits but not what, so this stops offsets from
	// an earlier membership going out under a new one.
	holder atomic.Pointer[string]
}

// NewMember joins nothing until Run.
func NewMember(s *Settings, group string) (*Member, error) {
	defaults := properties{"group.protocol": "classic"}
	if !strings.EqualFold(s.user["group.protocol"], "consumer") {
		defaults["partition.assignment.strategy"] = "cooperative-sticky"
		defaults["session.timeout.ms"] = "10000"
		defaults["heartbeat.interval.ms"] = "300" // also how soon a rebalance is noticed
	}
	consumer, handle, err := newConsumer(s, "member", s.consumer(group, defaults))
	if err != nil {
		return nil, err
	}
	return &Member{consumer: consumer, handle: handle, settings: s, held: map[Partition]struct{}{}}, nil
}

func newConsumer(s *Settings, role string, p properties) (*confluent.Consumer, *C.rd_kafka_t, error) {
	consumer, err := confluent.NewConsumer(p.forBinding())
	if err != nil {
		return nil, nil, fmt.Errorf("%w: %w", errSettings, err)
	}
	go s.forwardLogs(role, consumer.Logs())
	handle, err := nativeHandle(consumer)
	if err != nil {
		return nil, nil, errors.Join(err, consumer.Close())
	}
	return consumer, handle, nil
}

// Run takes part in the group until ctx ends or the group shuts this member out.
func (m *Member) Run(ctx context.Context, topics []string, owner Owner) error {
	m.owner = owner
	if err := m.consumer.SubscribeTopics(topics, m.rebalance); err != nil {
		return err
	}
	for ctx.Err() == nil && m.failure == nil {
		err, ok := m.consumer.Poll(100).(confluent.Error)
		switch {
		case !ok:
		case err.IsFatal() || hasCode(err, confluent.ErrGroupAuthorizationFailed, confluent.ErrTopicAuthorizationFailed,
			confluent.ErrInvalidSessionTimeout, confluent.ErrInconsistentGroupProtocol, confluent.ErrInvalidGroupID):
			m.failure = err
		case !hasCode(err, confluent.ErrTransport, confluent.ErrAllBrokersDown): // those are logged already
			m.settings.log.Warn("trouble in the consumer group", "error", err)
		}
	}
	if hasCode(m.failure, confluent.ErrInconsistentGroupProtocol) {
		return fmt.Errorf("%w; set partition.assignment.strategy to what the group's other members use", m.failure)
	}
	return m.failure
}

func (m *Member) rebalance(_ *confluent.Consumer, event confluent.Event) error {
	// librdkafka tracks the group's assignment apart from what it fetches, so empty lists do.
	var err error
	cooperative := m.consumer.GetRebalanceProtocol() == "COOPERATIVE"
	switch event := event.(type) {
	case confluent.AssignedPartitions:
		m.gain(fromBinding(event.Partitions))
		if cooperative {
			err = m.consumer.IncrementalAssign(nil)
		} else {
			err = m.consumer.Assign(nil)
		}
	case confluent.RevokedPartitions:
		m.giveUp(fromBinding(event.Partitions))
		if cooperative {
			err = m.consumer.IncrementalUnassign(nil)
		} else {
			err = m.consumer.Unassign()
		}
	}
	if err != nil && m.failure == nil {
		m.failure = fmt.Errorf("answer a rebalance: %w", err)
	}
	return nil
}

func (m *Member) gain(partitions []Partition) {
	generation := C.rd_kafka_consumer_group_metadata(m.handle)
	if generation == nil {
		return // the member is closing
	}
	id := memberID(generation)
	C.rd_kafka_consumer_group_metadata_destroy(generation)

	if holder := m.holder.Load(); len(m.held) > 0 && (holder == nil || *holder != id) {
		kept := slices.Collect(maps.Keys(m.held))
		m.owner.Lost(kept)
		partitions = append(partitions, kept...)
	}
	m.holder.Store(&id)
	for _, p := range partitions {
		m.held[p] = struct{}{}
	}
	m.owner.Assigned(partitions)
}

func (m *Member) giveUp(partitions []Partition) {
	// librdkafka forgets to flag a loss that falls within a rebalance, so ask twice.
	if m.checkMembership() != nil {
		m.holder.Store(nil)
		m.owner.Lost(partitions)
	} else {
		m.owner.Revoked(partitions)
	}
	for _, p := range partitions {
		delete(m.held, p)
	}
}

// memberID is empty outside a generation, where the broker would check nothing.
func memberID(generation *C.rd_kafka_consumer_group_metadata_t) string {
	if C.rd_kafka_consumer_group_metadata_generation_id(generation) < 0 {
		return ""
	}
	return C.GoString(C.rd_kafka_consumer_group_metadata_member_id(generation))
}

// generation returns metadata that the caller must destroy, if the membership is unbroken since the assignment.
func (m *Member) generation() (*C.rd_kafka_consumer_group_metadata_t, error) {
	generation := C.rd_kafka_consumer_group_metadata(m.handle)
	if generation == nil {
		return nil, errNotMember
	}
	id, holder := memberID(generation), m.holder.Load()
	if id == "" || holder == nil || *holder != id || m.consumer.AssignmentLost() {
		C.rd_kafka_consumer_group_metadata_destroy(generation)
		return nil, errNotMember
	}
	return generation, nil
}

func (m *Member) checkMembership() error {
	generation, err := m.generation()
	if err == nil {
		C.rd_kafka_consumer_group_metadata_destroy(generation)
	}
	return err
}

// Commit commits offsets outside a transaction. Without a coordinator it
// blocks for up to the session timeout.
func (m *Member) Commit(offsets []Offset) error {
	list := make([]confluent.TopicPartition, len(offsets))
	for i, o := range offsets {
		list[i] = o.Partition.at(o.Next)
		list[i].Metadata, list[i].LeaderEpoch = &o.Metadata, &o.LeaderEpoch
	}
	if err := m.checkMembership(); err != nil {
		return err
	}
	results, err := m.consumer.CommitOffsets(list)
	for _, result := range results {
		err = cmp.Or(err, result.Error)
	}
	return err
}

// Close leaves the group. Call it after Run, with no commit under way.
func (m *Member) Close() {
	// After a fatal error the binding's Close never returns, so the handle is left behind.
	if fatalError(m.handle) == nil {
		_ = m.consumer.Close() // fails only when called twice
	}
}

func (p Partition) at(offset int64) confluent.TopicPartition {
	return confluent.TopicPartition{Topic: &p.Topic, Partition: p.Number, Offset: confluent.Offset(offset)}
}

func fromBinding(list []confluent.TopicPartition) []Partition {
	partitions := make([]Partition, len(list))
	for i, p := range list {
		partitions[i] = Partition{*p.Topic, p.Partition}
	}
	return partitions
}
