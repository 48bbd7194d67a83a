package state

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kpipe-go/kpipe/internal/record"
	statev1 "github.com/kpipe-go/kpipe/internal/state/gen/kpipe/state/v1"
)

const (
	// RedriveKey is the key of the RedrivePosition in a retry topic. Every other is a Parked's.
	RedriveKey = "redrive"
	maxReason  = 1 << 10
)

// Parked is a record that is behind its group's offset, and not finished.
type Parked struct {
	// Order is its place among its partition's parked records.
	Order   uint64
	Record  record.Record
	TopicID [16]byte
	// Redriven records did not come from the source, so its offset says nothing of them.
	Redriven bool
	Attempts int32
	// Due and Since are in Unix milliseconds.
	Due, Since int64
	// Reason is cut to 1 KiB.
	Reason string
}

// Append adds the entry to batch, for one partition of a retry topic.
func (p Parked) Append(batch record.Batch, topic string, partition int32) record.Batch {
	batch, _ = appendEntry(batch, topic, partition, strconv.AppendUint(nil, p.Order, 10), &statev1.Parked{
		Record: storeRecord(p.Record), TopicId: p.TopicID[:], Redriven: p.Redriven, Attempts: p.Attempts,
		DueUnixMillis: p.Due, SinceUnixMillis: p.Since, Reason: strings.ToValidUTF8(p.Reason[:min(len(p.Reason), maxReason)], ""),
	})
	return batch
}

// AppendUnparked adds the deletion of a parked record's entry.
func AppendUnparked(batch record.Batch, topic string, partition int32, order uint64) record.Batch {
	batch, _ = appendEntry(batch, topic, partition, strconv.AppendUint(nil, order, 10), nil)
	return batch
}

// ParseParked reads an entry of a retry topic. The result does not alias it.
func ParseParked(key, value []byte) (Parked, error) {
	var stored statev1.Parked
	order, keyErr := strconv.ParseUint(string(key), 10, 63)
	err := parseEntry(fmt.Sprintf("the retry entry with key %.40q", key), value, &stored, func() bool {
		return keyErr == nil && strconv.FormatUint(order, 10) == string(key) &&
			stored.Record != nil && len(stored.TopicId) == idSize && min(int64(stored.Attempts), stored.DueUnixMillis, stored.SinceUnixMillis) >= 0
	})
	if err != nil {
		return Parked{}, err
	}
	return Parked{
		Order: order, Record: loadRecord(stored.Record), TopicID: [idSize]byte(stored.TopicId), Redriven: stored.Redriven,
		Attempts: stored.Attempts, Due: stored.DueUnixMillis, Since: stored.SinceUnixMillis, Reason: stored.Reason,
	}, nil
}

// RedrivePosition is the next offset to read in a partition of a redrive
// topic. It is kept in the retry topic, because resetting a group's offsets
// erases their metadata, and every letter would then be handled again.
type RedrivePosition struct {
	TopicID [16]byte
	Offset  int64
}

// Append adds the entry to batch, for one partition of a retry topic.
func (p RedrivePosition) Append(batch record.Batch, topic string, partition int32) record.Batch {
	batch, _ = appendEntry(batch, topic, partition, []byte(RedriveKey), &statev1.RedrivePosition{TopicId: p.TopicID[:], Offset: p.Offset})
	return batch
}

// ParseRedrivePosition reads the value of the entry with RedriveKey.
func ParseRedrivePosition(value []byte) (RedrivePosition, error) {
	var stored statev1.RedrivePosition
	if err := parseEntry("the redrive position", value, &stored, func() bool { return len(stored.TopicId) == idSize && stored.Offset >= 0 }); err != nil {
		return RedrivePosition{}, err
	}
	return RedrivePosition{[idSize]byte(stored.TopicId), stored.Offset}, nil
}
