package rig_test

import (
	"fmt"
	"testing"

	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func TestCheckDelivery(t *testing.T) {
	const fails = -1
	for name, c := range map[string]struct {
		seqs    []int
		ids     string // one letter for each result
		repeats int
	}{
		"once each":          {[]int{1, 2, 3}, "abc", 0},
		"a replay":           {[]int{1, 2, 1, 2, 3}, "ababc", 2},
		"nothing":            {nil, "", fails},
		"first lost":         {[]int{2, 3}, "bc", fails},
		"last lost":          {[]int{1, 2}, "ab", fails},
		"swapped":            {[]int{1, 3, 2}, "acb", fails},
		"a replay cut short": {[]int{1, 2, 3, 1}, "abca", fails},
		"a gap in a replay":  {[]int{1, 2, 3, 1, 3}, "abcac", fails},
		"never sent":         {[]int{1, 2, 3, 4}, "abcd", fails},
		"a repeat's new id":  {[]int{1, 1, 2, 3}, "axbc", fails},
		"a shared id":        {[]int{1, 2, 3}, "aac", fails},
	} {
		var results []*suitev1.Result
		for i, seq := range c.seqs {
			results = append(results, &suitev1.Result{Id: fmt.Sprintf("%c", c.ids[i]), Work: rig.Work("k0", seq)})
		}
		repeats, err := rig.CheckDelivery(rig.Works(3, 1), results)
		if err != nil {
			repeats = fails
		}
		if repeats != c.repeats {
			t.Errorf("%s: got %d repeats and the error %v, want %d", name, repeats, err, c.repeats)
		}
	}
}
