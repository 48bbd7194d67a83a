package record_test

import (
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/internal/record"
)

// fields is a record as plain values.
type fields struct {
	Key, Value   []byte
	Headers      []kmsg.Header
	Topic        string
	Partition    int32
	Offset, Time int64
	TimeType     record.TimeType
}

func randomFields(random *rand.Rand) fields {
	text := func() string {
		return strings.Repeat(string(rune('a'+random.IntN(26))), random.IntN(1<<random.IntN(16)))
	}
	nullable := func() []byte {
		if random.IntN(4) == 0 {
			return nil
		}
		return []byte(text())
	}
	f := fields{
		Key: nullable(), Value: nullable(), Topic: text(), Partition: random.Int32(),
		Offset: random.Int64(), Time: random.Int64(), TimeType: record.TimeType(random.IntN(3)),
	}
	for range random.IntN(5) {
		f.Headers = append(f.Headers, kmsg.Header{Key: text(), Value: nullable()})
	}
	return f
}

func build(batch record.Batch, f fields) (record.Batch, record.Record) {
	b := record.Begin(batch, f.Key, f.Value)
	b.At(f.Partition, f.Offset)
	for _, h := range f.Headers {
		b.Header(h.Key, h.Value)
	}
	b.Stamp(f.Time, f.TimeType)
	return b.End(f.Topic)
}

func read(r record.Record) fields {
	f := fields{r.Key(), r.Value(), nil, r.Topic(), r.Partition(), r.Offset(), r.Timestamp(), r.TimeType()}
	for name, value := range r.Headers() {
		f.Headers = append(f.Headers, kmsg.Header{Key: string(name), Value: value})
	}
	return f
}

func TestBatchGivesBackWhatWasPut(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	var batch record.Batch
	var want []fields
	for i := range 300 {
		want = append(want, randomFields(random))
		var r record.Record
		if batch, r = build(batch, want[i]); !reflect.DeepEqual(read(r), want[i]) {
			t.Fatalf("record %d differs as End returns it", i)
		}
	}
	records := slices.Collect(batch.All())
	if len(records) != len(want) {
		t.Fatalf("%d records, want %d", len(records), len(want))
	}
	for i, r := range records {
		// An append to a field must not spill into its neighbour.
		_, _ = append(r.Value(), '!'), append(r.Key(), '!')
		if !reflect.DeepEqual(read(r), want[i]) {
			t.Fatalf("record %d differs in the batch", i)
		}
	}
}

func TestBeginInAReusedBuffer(t *testing.T) {
	b := record.Begin(slices.Repeat(record.Batch{0x55}, 200)[:0], nil, nil)
	_, r := b.End("")
	if got := read(r); !reflect.DeepEqual(got, fields{Partition: record.AnyPartition}) || r.LeaderEpoch() != -1 {
		t.Errorf("got %+v, epoch %d", got, r.LeaderEpoch())
	}
}

func TestHeaderReturnsTheLast(t *testing.T) {
	_, r := build(nil, fields{Headers: []kmsg.Header{{Key: "a", Value: []byte("1")}, {Key: "a", Value: []byte("2")}, {Key: "null"}}})
	if value, found := r.Header("a"); !found || string(value) != "2" {
		t.Errorf("a: %q, %t", value, found)
	}
	if value, found := r.Header("null"); !found || value != nil {
		t.Errorf("null: %q, %t", value, found)
	}
	if _, found := r.Header("A"); found {
		t.Error("found a header that is not there")
	}
}

func TestWireSizeCoversKafkasEncoding(t *testing.T) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 300 {
		f := randomFields(random)
		encoded := kmsg.Record{Key: f.Key, Value: f.Value, Headers: f.Headers}
		encoded.Length = int32(len(encoded.AppendTo(nil)) - 1)
		want := len((&kmsg.RecordBatch{Records: encoded.AppendTo(nil)}).AppendTo(nil))
		if _, r := build(nil, f); r.WireSize() < want || r.WireSize() > want+64 {
			t.Fatalf("WireSize is %d, and Kafka's size %d", r.WireSize(), want)
		}
	}
}
