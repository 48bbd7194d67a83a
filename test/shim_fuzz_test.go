package test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// FuzzBatchCrossesTheShim has C read a batch that Go wrote, and Go read what C
// makes of the same records once they are fetched.
func FuzzBatchCrossesTheShim(f *testing.F) {
	f.Add([]byte("k"), []byte("value"), "name", []byte("header"), uint8(0), uint16(1<<15))
	f.Add([]byte{}, []byte{}, "", []byte{}, uint8(0), uint16(0))
	f.Add([]byte{0}, []byte{0xff}, "\xff", []byte{0}, uint8(1), uint16(100))
	f.Add([]byte("k"), []byte("odd"), "a\x00b", []byte("1"), uint8(16), uint16(1<<16-1)) // past the staging buffer

	partition := kafka.Partition{Topic: "shim"}
	producer, cursor := shimEnds(f, partition)
	f.Fuzz(func(t *testing.T, key, value []byte, name string, header []byte, doublings uint8, readBytes uint16) {
		for i := 0; i < int(doublings) && len(value) < 128<<10; i++ {
			value = slices.Repeat(value, 2)
		}
		// Each choice of nulls, with none to two headers.
		build := func(name, topic string) (batch record.Batch) {
			for i := range 8 {
				orNull := func(bit int, field []byte) []byte {
					if i&bit != 0 {
						return nil
					}
					return field
				}
				b := record.Begin(batch, orNull(1, key), orNull(2, value))
				b.At(partition.Number, cursor.Position()+int64(i))
				b.Stamp(1<<40+int64(i), record.CreateTime)
				for range (i + 1) % 3 {
					b.Header(name, orNull(4, header))
				}
				batch, _ = b.End(topic)
			}
			return slices.Clip(batch)
		}
		sent := build(name, partition.Topic)
		if len(sent) > 2<<20 {
			t.Skip("a record may not fit the topic")
		}
		fetchedName, _, _ := strings.Cut(name, "\x00") // librdkafka gives a name without its length
		want := spellOut(build(fetchedName, ""))

		ctx, cancel := context.WithTimeout(t.Context(), rig.Patience)
		defer cancel()
		if err := producer.Send(sent).Wait(ctx); err != nil {
			t.Fatal(err)
		}
		var got []string
		for len(got) < len(want) {
			batch, err := cursor.Read(ctx, 5, int(readBytes))
			if err != nil {
				t.Fatal(err)
			}
			records := spellOut(batch)
			if len(records) > 5 || len(records) > 1 && len(batch) > int(readBytes) {
				t.Errorf("one read gave %d records in %d bytes", len(records), len(batch))
			}
			got = append(got, records...)
		}
		if !slices.Equal(got, want) {
			t.Errorf("read %.300q, want %.300q", got, want)
		}
	})
}

// shimEnds returns a writer and a reader of a partition, on a broker of their own.
func shimEnds(f *testing.F, partition kafka.Partition) (*kafka.Producer, *kafka.Cursor) {
	must := func(err error) {
		f.Helper()
		if err != nil {
			f.Fatal(err)
		}
	}
	cluster, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, partition.Topic))
	must(err)
	f.Cleanup(cluster.Close)
	settings, err := kafka.NewSettings(cluster.ListenAddrs(), map[string]string{"linger.ms": "0"}, slog.New(slog.DiscardHandler))
	must(err)
	producer, err := kafka.NewGaplessProducer(settings, 1_000_000)
	must(err)
	f.Cleanup(producer.Close)
	fetcher, err := kafka.NewFetcher(settings, "shim", 1)
	must(err)
	f.Cleanup(fetcher.Close)
	cursor, err := fetcher.Open(partition, 0)
	must(err)
	f.Cleanup(cursor.Close)
	return producer, cursor
}

// spellOut gives each record's fields as text that tells null from empty.
func spellOut(batch record.Batch) (records []string) {
	for r := range batch.All() {
		text := fmt.Sprintf("%d@%d %d/%d %q key %t %x", r.Partition(), r.Offset(), r.Timestamp(), r.TimeType(), r.Topic(), r.Key() != nil, r.Key())
		for name, value := range r.Headers() {
			text += fmt.Sprintf(" header %x %t %x", name, value != nil, value)
		}
		records = append(records, fmt.Sprintf("%s value %t %x", text, r.Value() != nil, r.Value()))
	}
	return records
}
