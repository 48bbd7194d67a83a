package state

import (
	"encoding/binary"
	"errors"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/kpipe-go/kpipe/internal/record"
)

const (
	marksVersion = 1
	idSize       = 16
	// marksPerRecord keeps a record near 32 KiB.
	marksPerRecord = 2048
)

// Marks are the hashed ids of events that a handler has finished.
//
// In the dedup topic a record's value is: the version (1 byte), Millis (8,
// big-endian), Event (a varint length, then UTF-8), and the ids back to back.
// Its timestamp is Millis too, and it has no key.
type Marks struct {
	// Event is the input's full proto name.
	Event  string
	Millis int64
	IDs    [][idSize]byte
}

// Append adds the marks to batch, as records for one partition of a dedup topic.
func (m Marks) Append(batch record.Batch, topic string, partition int32) record.Batch {
	var value []byte
	for ids := range slices.Chunk(m.IDs, marksPerRecord) {
		value = binary.BigEndian.AppendUint64(append(value[:0], marksVersion), uint64(m.Millis))
		value = protowire.AppendString(value, m.Event)
		for _, id := range ids {
			value = append(value, id[:]...)
		}
		b := record.Begin(batch, nil, value)
		b.At(partition, 0)
		b.Stamp(m.Millis, record.CreateTime)
		batch, _ = b.End(topic)
	}
	return batch
}

var errCorruptMarks = errors.New("the dedup entry is corrupt")

// ParseMarks reads the value of a record in a dedup topic.
func ParseMarks(value []byte) (Marks, error) {
	if len(value) == 0 {
		return Marks{}, errCorruptMarks
	}
	if err := checkVersion("the dedup entry", int(value[0]), marksVersion); err != nil {
		return Marks{}, err
	}
	if len(value) < 9 {
		return Marks{}, errCorruptMarks
	}
	m := Marks{Millis: int64(binary.BigEndian.Uint64(value[1:]))}
	event, n := protowire.ConsumeString(value[9:])
	if n < 0 || m.Millis < 0 || len(value[9+n:])%idSize != 0 {
		return Marks{}, errCorruptMarks
	}
	m.Event = event
	m.IDs = make([][idSize]byte, 0, len(value)/idSize)
	for id := range slices.Chunk(value[9+n:], idSize) {
		m.IDs = append(m.IDs, [idSize]byte(id))
	}
	return m, nil
}
