package deadletter

import (
	"bytes"
	"math/big"
	"slices"
	"testing"
)

// What is accepted has one end for each item, equal to it, and survives being written again.
func FuzzParseEnds(f *testing.F) {
	for _, seed := range []string{"0", "0,17,9223372036854775807", "9223372036854775808", "", ",", "1,", "1;2", " 1", "010", "0x10", "1_0", "+1,-1"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		ends, err := parseEnds(text)
		var want []int64
		for item := range bytes.SplitSeq(text, []byte(",")) {
			end, ok := new(big.Int).SetString(string(item), 10)
			if !ok || !end.IsInt64() {
				want = nil
				break
			}
			want = append(want, end.Int64())
		}
		if !slices.Equal(ends, want) || (err == nil) != (want != nil) {
			t.Fatalf("read %v, %v; want %v", ends, err, want)
		}
		if err == nil {
			if again, err := parseEnds(formatEnds(ends)); err != nil || !slices.Equal(again, ends) {
				t.Errorf("read %v, and then %v, %v", ends, again, err)
			}
		}
	})
}
