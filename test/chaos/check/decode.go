package check

import (
	"encoding/binary"
	"hash/maphash"
	"unique"

	"github.com/twmb/franz-go/pkg/kgo"

	chaosv1 "github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1"
)

var seed = maphash.MakeSeed()

func sight(r *kgo.Record) Sighting {
	return Sighting{r.Offset, maphash.Comparable(seed, [2]uint64{maphash.Bytes(seed, r.Key), maphash.Bytes(seed, r.Value)})}
}

// Decode reads an event of any topic, since they differ only in name, or a dead letter.
func Decode(r *kgo.Record) Record {
	record := Record{
		Sighting: sight(r), Key: unique.Make(string(r.Key)).Value(), Millis: r.Timestamp.UnixMilli(), DiesAt: -1,
		Producer: Producer{r.ProducerID, r.ProducerEpoch, r.Attrs.IsTransactional()},
	}
	var event chaosv1.Transfer
	if event.UnmarshalVT(r.Value) != nil || event.Move == nil {
		record.Corrupt = true
	} else {
		m := event.Move
		record.Origin, record.Writer = Place{m.OriginPartition, m.OriginOffset}, m.Writer
		record.Number, record.Sequence, record.Cents, record.Deposit = m.Number, m.Sequence, m.Cents, m.Deposit
		record.Payee, record.ID = unique.Make(m.Payee).Value(), maphash.String(seed, m.Id)
		record.Call, record.Line = m.Call, m.Line
		if m.Trouble == chaosv1.Trouble_TROUBLE_POISON || m.Trouble == chaosv1.Trouble_TROUBLE_FAIL_ALWAYS {
			record.DiesAt = int8(m.TroubledStage)
		}
	}
	for _, h := range r.Headers {
		switch {
		case h.Key == "kafka_dlt-original-partition" && len(h.Value) == 4:
			record.Origin.Partition = int32(binary.BigEndian.Uint32(h.Value))
		case h.Key == "kafka_dlt-original-offset" && len(h.Value) == 8:
			record.Origin.Offset = int64(binary.BigEndian.Uint64(h.Value))
		}
	}
	return record
}
