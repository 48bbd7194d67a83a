package state_test

import (
	"bytes"
	"errors"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

const noon = 1798905600000

// fetched returns a record as a consumer has it.
func fetched(partition int32, offset, millis int64, kind record.TimeType, key, value []byte, headers ...binding.Header) record.Record {
	b := record.Begin(nil, key, value)
	b.At(partition, offset)
	b.Stamp(millis, kind)
	for _, h := range headers {
		b.Header(h.Key, h.Value)
	}
	_, r := b.End("")
	return r
}

func bare(key, value []byte, headers ...binding.Header) record.Record {
	return fetched(0, 0, 0, record.NoTime, key, value, headers...)
}

var original = fetched(3, 5_000_000_000, noon, record.LogAppendTime, []byte("order-7"), []byte("\x0a\x02\xff\x00"),
	binding.Header{Key: "kpipe-type", Value: []byte("orders.v1.OrderPlaced")},
	binding.Header{Key: "a"}, binding.Header{Key: "a", Value: []byte{}}, binding.Header{Key: "\xff", Value: []byte{0}})

// wantEntry checks that batch is one record without headers, for partition 3 of topic "helper".
func wantEntry(t *testing.T, batch record.Batch, key, value []byte) {
	t.Helper()
	b := record.Begin(nil, key, value)
	b.At(3, 0)
	if want, _ := b.End("helper"); !bytes.Equal(batch, want) {
		t.Errorf("\nwrote %q\n want %q", batch, want)
	}
}

func TestParkedFormat1(t *testing.T) {
	for name, want := range map[string]state.Parked{
		"parked-1.bin": {
			Order: 42, Record: original, TopicID: one, Redriven: true,
			Attempts: 4, Due: noon + 2000, Since: noon + 500, Reason: "no card: €",
		},
		"parked-null-1.bin":  {Order: 42, Record: bare(nil, nil), TopicID: one},
		"parked-empty-1.bin": {Order: 42, Record: bare([]byte{}, []byte{}), TopicID: one},
	} {
		stored := fixture(t, name)
		wantEntry(t, want.Append(nil, "helper", 3), []byte("42"), stored)
		got, err := state.ParseParked([]byte("42"), stored)
		clear(stored) // the result must not alias it
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: read %+v, %v", name, got, err)
		}
	}
	wantEntry(t, state.AppendUnparked(nil, "helper", 3, 42), []byte("42"), nil)
}

func TestRedrivenFormat1(t *testing.T) {
	stored := fixture(t, "redriven-1.bin")
	want := state.Redriven{Record: original, Letter: state.Letter{TopicID: two, Partition: 9, Offset: 6_000_000_000}}
	batch, entry := want.Append(nil, "helper")
	wantEntry(t, batch, nil, stored)
	wantEntry(t, record.Batch(entry), nil, stored)
	got, err := state.ParseRedriven(stored)
	clear(stored) // the result must not alias it
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestRedrivePositionFormat1(t *testing.T) {
	stored := fixture(t, "redrive-position-1.bin")
	want := state.RedrivePosition{TopicID: two, Offset: 7_000_000_000}
	wantEntry(t, want.Append(nil, "helper", 3), []byte("redrive"), stored)
	if got, err := state.ParseRedrivePosition(stored); err != nil || got != want {
		t.Errorf("read %+v, %v", got, err)
	}
}

func parkedEntry(p state.Parked) record.Record { return record.Record(p.Append(nil, "helper", 3)) }

func redrivenEntry(r state.Redriven) record.Record {
	_, entry := r.Append(nil, "helper")
	return entry
}

func TestNullAndEmptyStayApart(t *testing.T) {
	nullables := [][]byte{nil, {}, {0}}
	for _, key := range nullables {
		for _, value := range nullables {
			for _, header := range nullables {
				want := bare(key, value, binding.Header{Key: "h", Value: header}, binding.Header{Value: header})
				parked, parkedErr := state.ParseParked([]byte("0"), parkedEntry(state.Parked{Record: want}).Value())
				redriven, redrivenErr := state.ParseRedriven(redrivenEntry(state.Redriven{Record: want}).Value())
				if err := errors.Join(parkedErr, redrivenErr); err != nil || !bytes.Equal(parked.Record, want) || !bytes.Equal(redriven.Record, want) {
					t.Errorf("key %#v, value %#v, header %#v: read %q and %q, %v", key, value, header, parked.Record, redriven.Record, err)
				}
			}
		}
	}
}

func TestReasonIsCutToValidText(t *testing.T) {
	for reason, want := range map[string]string{"a\xffb": "ab", strings.Repeat("€", 1000): strings.Repeat("€", 341)} {
		got, err := state.ParseParked([]byte("0"), parkedEntry(state.Parked{Record: original, Reason: reason}).Value())
		if err != nil || got.Reason != want {
			t.Errorf("read %q, %v; want %q", got.Reason, err, want)
		}
	}
}

func wantCorrupt(t *testing.T, what string, err error) {
	t.Helper()
	if err == nil || errors.Is(err, state.ErrNewerFormat) || !strings.Contains(err.Error(), "corrupt") {
		t.Errorf("%s: %v", what, err)
	}
}

func TestBadEntriesAreRefused(t *testing.T) {
	// A field that comes again replaces the first, so each change is a field to append.
	const minusOne = "\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"
	noRecord := append([]byte("\x01\x12\x10"), one[:]...)
	for name, c := range map[string]struct {
		parse   func([]byte) error
		foreign []byte
		changes map[string]string
	}{
		"parked-1.bin": {
			func(value []byte) error { _, err := state.ParseParked([]byte("42"), value); return err },
			noRecord,
			map[string]string{
				"short topic id": "\x12\x01x", "negative attempts": "\x20" + minusOne, "negative due": "\x28" + minusOne,
				"negative since": "\x30" + minusOne, "reason not text": "\x3a\x01\xff",
			},
		},
		"redriven-1.bin": {
			func(value []byte) error { _, err := state.ParseRedriven(value); return err },
			noRecord,
			map[string]string{"short topic id": "\x12\x01x"},
		},
		"redrive-position-1.bin": {
			func(value []byte) error { _, err := state.ParseRedrivePosition(value); return err },
			fixture(t, "parked-1.bin"),
			map[string]string{"short topic id": "\x0a\x01x", "negative offset": "\x10" + minusOne},
		},
	} {
		stored := fixture(t, name)
		for what, value := range map[string][]byte{
			"null": nil, "empty": {}, "version alone": stored[:1], "version 0": slices.Concat([]byte{0}, stored[1:]),
			"cut early": stored[:10], "cut late": stored[:len(stored)-1], "trailing zero": slices.Concat(stored, []byte{0}),
			"another message": c.foreign, "dedup entry": fixture(t, "marks-1.bin"),
		} {
			wantCorrupt(t, name+", "+what, c.parse(value))
		}
		for what, field := range c.changes {
			wantCorrupt(t, name+", "+what, c.parse(slices.Concat(stored, []byte(field))))
		}
		if err := c.parse(slices.Concat([]byte{2}, stored[1:])); !errors.Is(err, state.ErrNewerFormat) {
			t.Errorf("%s, a newer format: %v", name, err)
		}
	}
}

func TestBadParkedKeysAreRefused(t *testing.T) {
	for _, key := range []string{"", "x", "-1", "+1", "042", "4 2", "9223372036854775808", state.RedriveKey} {
		_, err := state.ParseParked([]byte(key), fixture(t, "parked-1.bin"))
		wantCorrupt(t, "key "+key, err)
	}
}

func TestMaxRecordLeavesRoomForTheEntry(t *testing.T) {
	headers := func(count, nameSize, valueSize int) []binding.Header {
		return slices.Repeat([]binding.Header{{Key: strings.Repeat("n", nameSize), Value: make([]byte, valueSize)}}, count)
	}
	large := make([]byte, 3<<20)
	for name, list := range map[string][]binding.Header{
		"no headers":       nil,
		"many tiny":        headers(50_000, 1, 0),
		"many long values": headers(2000, 127, 16_000),
		"long names":       headers(30_000, 128, 128),
		"huge values":      headers(100, 128, 17_000),
	} {
		// Negative numbers take the most room.
		r := fetched(math.MaxInt32, math.MaxInt64, -1, record.LogAppendTime, large, large, list...)
		for _, entry := range []record.Record{
			parkedEntry(state.Parked{
				Order: math.MaxInt64, Record: r, Redriven: true, Attempts: math.MaxInt32,
				Due: math.MaxInt64, Since: math.MaxInt64, Reason: strings.Repeat("x", 1<<20),
			}),
			redrivenEntry(state.Redriven{Record: r, Letter: state.Letter{Partition: math.MaxInt32, Offset: math.MaxInt64}}),
		} {
			if state.MaxRecord(entry.WireSize()-1) >= len(r) {
				t.Errorf("%s: the entry is %d bytes larger than its record", name, entry.WireSize()-len(r))
			}
		}
	}
}
