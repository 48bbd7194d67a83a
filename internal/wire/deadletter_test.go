package wire

import (
	"bytes"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/kpipe-go/kpipe/internal/record"
)

var roomy = Destination{"orders.DLT", 1 << 20}

func fetched(key, value []byte) record.Record {
	b := record.Begin(nil, key, value)
	b.At(3, 258)
	b.Stamp(0x0102030405, record.LogAppendTime)
	b.Header("a", []byte("1"))
	b.Header("null", nil)
	b.Header("a", []byte{})
	_, r := b.End("")
	return r
}

func letterOf(t *testing.T, to Destination, in record.Record, name string, failure Failure) record.Record {
	t.Helper()
	batch, err := AppendDeadLetter(nil, to, in, name, name+"-group", failure)
	if err != nil {
		t.Fatal(err)
	}
	return record.Record(batch)
}

func TestDeadLetterKeepsTheInput(t *testing.T) {
	want := []string{
		"a=1", "null", "a=",
		"kafka_dlt-original-topic=orders",
		"kafka_dlt-original-partition=\x00\x00\x00\x03",
		"kafka_dlt-original-offset=\x00\x00\x00\x00\x00\x00\x01\x02",
		"kafka_dlt-original-timestamp=\x00\x00\x00\x01\x02\x03\x04\x05",
		"kafka_dlt-original-timestamp-type=LogAppendTime",
		"kafka_dlt-original-consumer-group=orders-group",
		"kafka_dlt-exception-fqcn=*net.OpError",
		"kafka_dlt-exception-message=bad \uFFFD",
		"kafka_dlt-exception-stacktrace=main.go:1",
		"kpipe-attempts=10",
	}
	for _, data := range [][]byte{nil, {}, {0xff, 0}} {
		r := letterOf(t, roomy, fetched(data, data), "orders", Failure{"*net.OpError", "bad \xff", "main.go:1", 10, false})
		for _, got := range [][]byte{r.Key(), r.Value()} {
			if !bytes.Equal(got, data) || (got == nil) != (data == nil) {
				t.Errorf("got %#v, want %#v", got, data)
			}
		}
		if !slices.Equal(headersOf(r), want) || r.Topic() != roomy.Topic || r.Partition() != record.AnyPartition || r.Timestamp() != 0 {
			t.Errorf("to %s/%d at %d: %q", r.Topic(), r.Partition(), r.Timestamp(), headersOf(r))
		}
	}
}

func TestDeadLetterIsBoundedAndNeverPilesUp(t *testing.T) {
	for _, unit := range []string{"a", "€", "😀", "a\xff"} {
		long := strings.Repeat(unit, 50_000)
		in, failure := fetched(nil, nil), Failure{long, long, long, math.MinInt, true}
		first := letterOf(t, roomy, in, long, failure)
		if added := first.WireSize() - in.WireSize(); added > DeadLetterRoom {
			t.Errorf("%q: added %d bytes", unit, added)
		}
		if message, _ := first.Header("kafka_dlt-exception-message"); !utf8.Valid(message) || len(message) < maxMessage-3 {
			t.Errorf("%q: message of %d bytes ends %q", unit, len(message), message[len(message)-4:])
		}
		second := letterOf(t, roomy, first, "t", Failure{Message: "again"})
		if got := len(headersOf(second)); got != len(headersOf(first))-2 {
			t.Errorf("%q: a second letter with no stack, not compacted, has %d headers", unit, got)
		}
	}
}

func TestDeadLetterSaysOnceThatItIsCompacted(t *testing.T) {
	letter := fetched([]byte("k"), nil)
	for i, want := range [][]string{{"kpipe-compacted=true"}, {"kpipe-compacted=true"}, nil} {
		letter = letterOf(t, roomy, letter, "t", Failure{Compacted: want != nil})
		got := slices.DeleteFunc(headersOf(letter), func(h string) bool { return !strings.HasPrefix(h, "kpipe-compacted") })
		if !slices.Equal(got, want) {
			t.Errorf("letter %d has %q", i, got)
		}
	}
}

func TestDeadLetterShrinksToFit(t *testing.T) {
	in, failure := fetched([]byte("k"), []byte("v")), Failure{Kind: "k", Message: "€€€", Stack: "stack"}
	least := letterOf(t, roomy, in, "t", Failure{Kind: "k"}).WireSize()
	for spare, want := range map[int]string{0: "", 2: "", 3: "€", 8: "€€", 9: "€€€", 20: "€€€"} {
		r := letterOf(t, Destination{"t.DLT", least + spare}, in, "t", failure)
		message, _ := r.Header("kafka_dlt-exception-message")
		if _, stack := r.Header("kafka_dlt-exception-stacktrace"); stack || string(message) != want {
			t.Errorf("with %d bytes to spare: %q", spare, headersOf(r))
		}
	}
	batch, err := AppendDeadLetter(record.Batch(slices.Clone(in)), Destination{"t.DLT", least - 1}, in, "t", "t-group", failure)
	wantError(t, err, "needs at least "+strconv.Itoa(least), "t.DLT takes at most "+strconv.Itoa(least-1), "max.message.bytes")
	if !bytes.Equal(batch, in) {
		t.Error("the batch changed")
	}
}
