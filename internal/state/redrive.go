package state

import (
	"github.com/kpipe-go/kpipe/internal/record"
	statev1 "github.com/kpipe-go/kpipe/internal/state/gen/kpipe/state/v1"
)

// Letter names one dead letter for good.
type Letter struct {
	TopicID   [16]byte
	Partition int32
	Offset    int64
}

// Redriven is a dead letter on its way back to its group.
type Redriven struct {
	// Record has its original partition, offset, time and headers.
	Record record.Record
	Letter Letter
}

// Append adds the entry to batch, for the partition of a redrive topic that
// matches the record's original one. It also returns the entry alone.
func (r Redriven) Append(batch record.Batch, topic string) (record.Batch, record.Record) {
	return appendEntry(batch, topic, r.Record.Partition(), nil, &statev1.Redriven{
		Record: storeRecord(r.Record), LetterTopicId: r.Letter.TopicID[:], LetterPartition: r.Letter.Partition, LetterOffset: r.Letter.Offset,
	})
}

// ParseRedriven reads the value of a record in a redrive topic. The result does not alias it.
func ParseRedriven(value []byte) (Redriven, error) {
	var stored statev1.Redriven
	if err := parseEntry("the redrive entry", value, &stored, func() bool { return stored.Record != nil && len(stored.LetterTopicId) == idSize }); err != nil {
		return Redriven{}, err
	}
	return Redriven{loadRecord(stored.Record), Letter{[idSize]byte(stored.LetterTopicId), stored.LetterPartition, stored.LetterOffset}}, nil
}
