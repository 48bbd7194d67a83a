package rig

import (
	"fmt"

	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
)

// Work returns the work with a key and a sequence number. Its id is "key/seq".
func Work(key string, seq int) *suitev1.Work {
	return &suitev1.Work{Id: fmt.Sprint(key, "/", seq), Key: key, Seq: int64(seq)}
}

// Works returns n works that go round the given number of keys, named k0, k1 and so on.
func Works(n, keys int) []*suitev1.Work {
	works := make([]*suitev1.Work, n)
	for i := range works {
		works[i] = Work(fmt.Sprint("k", i%keys), i/keys+1)
	}
	return works
}

// CheckDelivery checks that results hold all of sent, in key order, and counts
// the repeats. A key may go back, as a replay does, but it then goes forward
// with no gap, up to its last record. A repeat has its first copy's id, and no
// other result has that id.
func CheckDelivery(sent []*suitev1.Work, results []*suitev1.Result) (repeats int, err error) {
	last := map[string]int64{}
	for _, work := range sent {
		last[work.GetKey()] = work.GetSeq()
	}
	at := map[string]int64{}
	idOf, workOf := map[string]string{}, map[string]string{}
	for _, result := range results {
		work, id := result.GetWork(), result.GetId()
		key, seq := work.GetKey(), work.GetSeq()
		first, repeat := idOf[work.GetId()]
		switch {
		case seq < 1 || seq > last[key]:
			return 0, fmt.Errorf("%s was never sent", work.GetId())
		case seq > at[key]+1:
			return 0, fmt.Errorf("key %s jumps from %d to %d", key, at[key], seq)
		case id == "":
			return 0, fmt.Errorf("the result of %s has no id", work.GetId())
		case repeat && id != first:
			return 0, fmt.Errorf("the result of %s has the id %q, and its repeat %q", work.GetId(), first, id)
		case !repeat && workOf[id] != "":
			return 0, fmt.Errorf("the results of %s and %s share the id %q", workOf[id], work.GetId(), id)
		case repeat:
			repeats++
		}
		at[key], idOf[work.GetId()], workOf[id] = seq, id, work.GetId()
	}
	for key, want := range last {
		if at[key] != want {
			return 0, fmt.Errorf("key %s ends at %d, want %d", key, at[key], want)
		}
	}
	return repeats, nil
}
