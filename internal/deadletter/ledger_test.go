package deadletter

import (
	"slices"
	"testing"
)

// The header is stored in redrive topics, so this text must always be read.
func TestEndsFormat(t *testing.T) {
	const stored = "0,17,9223372036854775807"
	want := []int64{0, 17, 1<<63 - 1}
	if got, err := parseEnds([]byte(stored)); err != nil || !slices.Equal(got, want) {
		t.Errorf("read %v, %v", got, err)
	}
	if got := formatEnds(want); string(got) != stored {
		t.Errorf("wrote %s", got)
	}
	for _, corrupt := range []string{"", "1,", "1;2"} {
		if ends, err := parseEnds([]byte(corrupt)); err == nil {
			t.Errorf("%q reads as %v", corrupt, ends)
		}
	}
}
