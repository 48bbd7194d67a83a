package kafka

import (
	"context"
	"fmt"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// StableEnds finds the offset up to which each partition can be read without
// waiting for an open transaction.
func (a *Admin) StableEnds(ctx context.Context, partitions ...Partition) (map[Partition]int64, error) {
	specs := map[confluent.TopicPartition]confluent.OffsetSpec{}
	for _, p := range partitions {
		specs[p.at(0)] = confluent.LatestOffsetSpec
	}
	result, err := a.client.ListOffsets(ctx, specs,
		confluent.SetAdminIsolationLevel(confluent.IsolationLevelReadCommitted), confluent.SetAdminRequestTimeout(adminTimeout))
	ends := map[Partition]int64{}
	for key, info := range result.ResultInfos {
		if failure := orNil(info.Error); failure != nil {
			err = failure
		} else if info.Offset >= 0 {
			ends[Partition{*key.Topic, key.Partition}] = int64(info.Offset)
		}
	}
	if err == nil && len(ends) < len(partitions) {
		err = fmt.Errorf("the broker gave %d of %d", len(ends), len(partitions))
	}
	if err != nil {
		return nil, fmt.Errorf("list the stable offsets of %s: %w", partitions[0].Topic, err)
	}
	return ends, nil
}
