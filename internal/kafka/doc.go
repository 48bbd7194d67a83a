// Package kafka is the only package that knows librdkafka. It moves records
// across cgo in batches, and hides the client's traps behind five types: a
// [Member] of a group, a [Fetcher], a [Producer], a [Transactor] and an [Admin].
package kafka

import "fmt"

// Partition names one partition of a topic.
type Partition struct {
	Topic  string
	Number int32
}

func (p Partition) String() string { return fmt.Sprintf("%s[%d]", p.Topic, p.Number) }

// Offset is a group's position in a partition: the next record to read.
type Offset struct {
	Partition Partition
	Next      int64
	// LeaderEpoch is that of the record before Next, or -1.
	LeaderEpoch int32
	Metadata    string
}
