package state_test

import (
	"bytes"
	"errors"
	"os"
	"reflect"
	"slices"
	"testing"

	"github.com/kpipe-go/kpipe/internal/state"
)

// The files in testdata are what releases have written. Never change one; add another.
func fixture(t testing.TB, name string) []byte {
	t.Helper()
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

var (
	one = [16]byte{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15}
	two = [16]byte{255, 15: 254}
)

func TestCommitFormat1(t *testing.T) {
	stored := string(fixture(t, "commit-1.txt"))
	want := state.Commit{TopicID: one, OldestMark: 1798905600000}
	if got, ours, err := state.ParseCommit(stored); got != want || !ours || err != nil {
		t.Errorf("read %+v, %v, %v", got, ours, err)
	}
	if want.String() != stored {
		t.Errorf("wrote %s", want)
	}
}

func TestCommitFromOthersIsIgnored(t *testing.T) {
	for _, metadata := range []string{"", "AgAAAZ", "kpipe", "kpipe/x", `{"kpipe/1":1}`} {
		if _, ours, err := state.ParseCommit(metadata); ours || err != nil {
			t.Errorf("%q: ours=%v, %v", metadata, ours, err)
		}
	}
}

func TestBadCommitIsRefused(t *testing.T) {
	for _, metadata := range []string{"kpipe/1", "kpipe/0?topic=00", "kpipe/1?topic=zz", string(fixture(t, "commit-1.txt")) + "%"} {
		if _, _, err := state.ParseCommit(metadata); err == nil || errors.Is(err, state.ErrNewerFormat) {
			t.Errorf("%q: %v", metadata, err)
		}
	}
	if _, _, err := state.ParseCommit("kpipe/99?anything"); !errors.Is(err, state.ErrNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}

func TestMarksFormat1(t *testing.T) {
	stored := fixture(t, "marks-1.bin")
	want := state.Marks{Event: "orders.v1.OrderPlaced", Millis: 1798905600000, IDs: [][16]byte{one, two}}
	if got, err := state.ParseMarks(stored); err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("read %+v, %v", got, err)
	}
	records := slices.Collect(want.Append(nil, "dedup", 3).All())
	if r := records[0]; len(records) != 1 || !bytes.Equal(r.Value(), stored) || r.Partition() != 3 || r.Timestamp() != want.Millis {
		t.Errorf("wrote %q", records)
	}
}

func TestManyMarksSpanRecords(t *testing.T) {
	want := state.Marks{Event: "e", IDs: slices.Repeat([][16]byte{one, two}, 5000)}
	var got [][16]byte
	for r := range want.Append(nil, "dedup", 0).All() {
		marks, err := state.ParseMarks(r.Value())
		if err != nil || len(r) > 40<<10 {
			t.Fatalf("%d bytes, %v", len(r), err)
		}
		got = append(got, marks.IDs...)
	}
	if !slices.Equal(got, want.IDs) {
		t.Errorf("read back %d other ids", len(got))
	}
}

func TestBadMarksAreRefused(t *testing.T) {
	stored := fixture(t, "marks-1.bin")
	for _, value := range [][]byte{nil, {0}, stored[:5], stored[:12], stored[:len(stored)-1]} {
		if _, err := state.ParseMarks(value); err == nil || errors.Is(err, state.ErrNewerFormat) {
			t.Errorf("%q: %v", value, err)
		}
	}
	if _, err := state.ParseMarks([]byte{99}); !errors.Is(err, state.ErrNewerFormat) {
		t.Errorf("a newer format: %v", err)
	}
}
