package record_test

import (
	"reflect"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/internal/record"
)

// script is read as byte strings, each after its length. A length of 255 is null.
type script []byte

func (s *script) next() []byte {
	if len(*s) == 0 {
		return nil
	}
	size, rest := int((*s)[0]), []byte((*s)[1:])
	if size == 255 {
		*s = rest
		return nil
	}
	size = min(size, len(rest))
	*s = rest[size:]
	return rest[:size]
}

// Only kpipe writes batches, so the input is the records and not the buffer.
func FuzzBatchGivesBackWhatWasPut(f *testing.F) {
	f.Add([]byte("\x01k\x05value\x06orders\x02..\x01a\x011\x00\xff"), int32(3), int64(258))
	f.Add([]byte("\xff\xff\x00\x00"+"\x00\x00\x00\x01.\x00\x00"), int32(-1), int64(-1))
	f.Add([]byte("\x01\x00\xff\x01t\x02..\x01a\x01\xff\x01a\xff"+"\xff\x01v"), int32(1<<31-1), int64(-1<<63))
	f.Fuzz(func(t *testing.T, data []byte, partition int32, offset int64) {
		batch := slices.Repeat(record.Batch{0xa5}, 100)[:0] // as a recycled one
		var want []fields
		for s := script(data); len(s) > 0; {
			put := fields{
				Key: s.next(), Value: s.next(), Topic: string(s.next()),
				Partition: partition, Offset: offset, Time: ^offset, TimeType: record.TimeType(len(want) % 3),
			}
			for range s.next() {
				put.Headers = append(put.Headers, kmsg.Header{Key: string(s.next()), Value: s.next()})
			}
			batch, _ = build(batch, put)
			want = append(want, put)
		}

		var got []fields
		for r := range batch.All() {
			put := read(r)
			got = append(got, put)
			encoded := kmsg.Record{Key: put.Key, Value: put.Value, Headers: put.Headers}
			encoded.Length = int32(len(encoded.AppendTo(nil)) - 1)
			if size := len((&kmsg.RecordBatch{Records: encoded.AppendTo(nil)}).AppendTo(nil)); r.WireSize() < size {
				t.Errorf("WireSize is %d, and Kafka's size %d", r.WireSize(), size)
			}
		}
		if !reflect.DeepEqual(got, want) {
			t.Errorf("read %+v, want %+v", got, want)
		}
	})
}
