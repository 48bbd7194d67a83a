package state_test

import (
	"bytes"
	"reflect"
	"slices"
	"testing"

	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

// Each fuzz test asks that a parser never panics, and that what it accepts survives being written and read again.

// seeds returns the fixtures, each also cut short and as a newer format.
func seeds(f *testing.F, names ...string) [][]byte {
	values := [][]byte{nil}
	for _, name := range names {
		stored := fixture(f, name)
		values = append(values, stored, stored[:len(stored)/2], slices.Concat([]byte{2}, stored[1:]))
	}
	return values
}

func fuzzValue[T any](f *testing.F, name string, parse func([]byte) (T, error), write func(T) []byte) {
	for _, value := range seeds(f, name) {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		if first, err := parse(value); err == nil {
			if again, err := parse(write(first)); err != nil || !reflect.DeepEqual(again, first) {
				t.Errorf("read %+v, and then %+v, %v", first, again, err)
			}
		}
	})
}

func FuzzParseRedriven(f *testing.F) {
	fuzzValue(f, "redriven-1.bin", state.ParseRedriven, func(r state.Redriven) []byte { return redrivenEntry(r).Value() })
}

func FuzzParseRedrivePosition(f *testing.F) {
	fuzzValue(f, "redrive-position-1.bin", state.ParseRedrivePosition, func(p state.RedrivePosition) []byte {
		return record.Record(p.Append(nil, "helper", 0)).Value()
	})
}

func FuzzParseParked(f *testing.F) {
	for _, value := range seeds(f, "parked-1.bin", "parked-null-1.bin", "parked-empty-1.bin") {
		f.Add([]byte("42"), value)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		first, err := state.ParseParked(key, value)
		if err != nil {
			return
		}
		entry := parkedEntry(first)
		again, err := state.ParseParked(entry.Key(), entry.Value())
		if len(first.Reason) > 1<<10 {
			first.Reason = again.Reason // writing cuts it
		}
		// Under any other key, the entry could never be replaced or deleted.
		if err != nil || !bytes.Equal(entry.Key(), key) || !reflect.DeepEqual(again, first) {
			t.Errorf("read %+v, and then %+v under key %q, %v", first, again, entry.Key(), err)
		}
	})
}

func FuzzParseMarks(f *testing.F) {
	for _, value := range seeds(f, "marks-1.bin") {
		f.Add(value)
	}
	f.Fuzz(func(t *testing.T, value []byte) {
		first, err := state.ParseMarks(value)
		if err != nil {
			return
		}
		var ids [][16]byte
		for r := range first.Append(nil, "dedup", 0).All() {
			again, err := state.ParseMarks(r.Value())
			if err != nil || again.Event != first.Event || again.Millis != first.Millis {
				t.Fatalf("read %+v, and then %+v, %v", first, again, err)
			}
			ids = append(ids, again.IDs...)
		}
		if !slices.Equal(ids, first.IDs) {
			t.Errorf("read %x, and then %x", first.IDs, ids)
		}
	})
}

func FuzzParseCommit(f *testing.F) {
	for _, value := range seeds(f, "commit-1.txt") {
		f.Add(string(value))
	}
	f.Add("kpipe/2?anything")
	f.Fuzz(func(t *testing.T, metadata string) {
		first, ours, err := state.ParseCommit(metadata)
		if !ours && (err != nil || first != state.Commit{}) {
			t.Errorf("another program's metadata gave %+v, %v", first, err)
		}
		if ours && err == nil {
			if again, ours, err := state.ParseCommit(first.String()); !ours || err != nil || again != first {
				t.Errorf("read %+v, and then %+v, %v, %v", first, again, ours, err)
			}
		}
	})
}
