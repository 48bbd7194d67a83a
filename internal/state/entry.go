package state

import (
	"fmt"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/record"
	statev1 "github.com/kpipe-go/kpipe/internal/state/gen/kpipe/state/v1"
)

const entryVersion = 1

// MaxRecord is the length of the largest record whose entry surely fits a topic
// with that max.message.bytes. An entry adds under 2 KiB, and a byte or so for each long header.
func MaxRecord(topicBytes int) int { return topicBytes - topicBytes/256 - 2<<10 }

func appendEntry(batch record.Batch, topic string, partition int32, key []byte, entry proto.Message) (record.Batch, record.Record) {
	var value []byte
	if entry != nil {
		value, _ = proto.MarshalOptions{}.MarshalAppend([]byte{entryVersion}, entry) // its one string is valid UTF-8
	}
	b := record.Begin(batch, key, value)
	b.At(partition, 0)
	return b.End(topic)
}

// parseEntry calls whole once entry is filled in, to catch bytes that only happen to parse.
func parseEntry(what string, value []byte, entry proto.Message, whole func() bool) error {
	if len(value) > 0 {
		if err := checkVersion(what, int(value[0]), entryVersion); err != nil {
			return err
		}
		if proto.Unmarshal(value[1:], entry) == nil && whole() {
			return nil
		}
	}
	return fmt.Errorf("%s is corrupt", what)
}

func storeRecord(r record.Record) *statev1.Original {
	stored := &statev1.Original{
		Partition: r.Partition(), Offset: r.Offset(), UnixMillis: r.Timestamp(), TimeType: int32(r.TimeType()),
		Key: r.Key(), Value: r.Value(),
	}
	for name, value := range r.Headers() {
		stored.Headers = append(stored.Headers, &statev1.Header{Name: name, Value: value})
	}
	return stored
}

func loadRecord(stored *statev1.Original) record.Record {
	b := record.Begin(nil, stored.Key, stored.Value)
	b.At(stored.GetPartition(), stored.GetOffset())
	b.Stamp(stored.GetUnixMillis(), record.TimeType(stored.GetTimeType()))
	for _, header := range stored.GetHeaders() {
		b.Header(string(header.GetName()), header.Value)
	}
	_, r := b.End("")
	return r
}
