package check

import (
	"slices"
	"testing"
	"time"

	chaosv1 "github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1"
)

const (
	ok      = chaosv1.Verdict_VERDICT_OK
	failed  = chaosv1.Verdict_VERDICT_FAILED
	unknown = chaosv1.Verdict_VERDICT_UNSPECIFIED
)

var (
	allModes   = []Mode{Transactional, Idempotent, AtLeastOnce}
	plainModes = []Mode{Idempotent, AtLeastOnce}
	writtenAt  = time.UnixMilli(1e12)
)

// sound returns a flawless run in one partition. Its transfers are 1, 2 and 3
// of one account, a copy of 1, one that the first stage refuses, and corrupt bytes.
func sound(mode Mode) *History {
	h := &History{
		Mode: mode, Logs: map[string]Log{}, Live: map[string][][]Sighting{}, Deposed: map[int32][]time.Time{},
		Calls:   []Call{{3, ok}, {2, unknown}, {1, failed}, {1, unknown}},
		Commits: []Commit{{"bank", 0, 2}, {"bank", 1, 1}, {"post", 0, 1}, {"bank", 0, 2}, {"bank", 0, 3}},
	}
	for _, topic := range EventTopics() {
		h.Logs[topic] = make(Log, 1)
	}
	for i, number := range []int64{1, 2, 3, 1, 4} {
		transfer := Record{
			Key: "a", Payee: "b", Number: number, Sequence: number, Cents: 100 * number, DiesAt: -1,
			Call: int64(i / 3), Line: int32(i % 3), Sighting: Sighting{Digest: uint64(number)},
		}
		if number == 4 {
			transfer.DiesAt = 0
		}
		h.write(Transfers, transfer)
		h.write(Audits, transfer)
	}
	h.write(Transfers, Record{Key: "a", Corrupt: true, DiesAt: -1})

	for index, stage := range Stages {
		finished := map[uint64]bool{}
		for _, in := range h.Logs[stage.Input][0] {
			out := in
			out.Origin, out.Writer, out.Millis = Place{0, in.Offset}, 7, writtenAt.UnixMilli()
			out.Producer = Producer{ID: 70, Transactional: mode == Transactional}
			switch {
			case in.Corrupt || int(in.DiesAt) == index:
				h.write(stage.Letters(), out)
			case finished[in.half()] && mode != AtLeastOnce:
			case stage.Output == Ledger:
				deposit := out
				deposit.Key, deposit.Deposit, out.Cents = in.Payee, true, -in.Cents
				out.ID, deposit.ID = out.half(), deposit.half()
				h.write(Ledger, out, deposit)
			default:
				h.write(stage.Output, out)
			}
			finished[in.half()] = true
		}
	}
	for _, record := range h.Logs[Cleared][0] {
		h.Live[Cleared] = [][]Sighting{append(slices.Concat(h.Live[Cleared]...), record.Sighting)}
	}
	return h
}

func (h *History) write(topic string, records ...Record) {
	for _, record := range records {
		record.Offset = 2 * int64(len(h.Logs[topic][0])) // markers leave gaps
		h.Logs[topic][0] = append(h.Logs[topic][0], record)
	}
}

func (h *History) record(topic string, index int) *Record { return &h.Logs[topic][0][index] }

func (h *History) remove(topic string, indexes ...int) {
	for _, index := range slices.Backward(indexes) {
		h.Logs[topic][0] = slices.Delete(h.Logs[topic][0], index, index+1)
	}
}

// replay rewrites the first account's postings in an order, counted from 1. A
// negative one is written by a second writer.
func (h *History) replay(order ...int) {
	var account, others []Record
	for _, posting := range h.Logs[Postings][0] {
		if posting.Key == "a" && len(account) < 3 {
			account = append(account, posting)
		} else if posting.Key != "a" {
			others = append(others, posting)
		}
	}
	if h.Mode == AtLeastOnce { // it has the copy too, which would make the orders longer
		h.forgetCopy()
		others = others[:3]
	}
	h.Logs[Postings][0] = nil
	h.write(Postings, others...)
	for _, n := range order {
		posting := account[max(n, -n)-1]
		if n < 0 {
			posting.Writer, posting.Producer.ID = 8, 80
		}
		h.write(Postings, posting)
	}
}

func (h *History) forgetCopy() {
	h.record(Transfers, 3).DiesAt = 0
	letter := *h.record(Cleared, 3)
	letters := h.Logs[Stages[0].Letters()]
	later := letters[0]
	letters[0] = nil
	h.write(Stages[0].Letters(), append([]Record{letter}, later...)...)
	h.remove(Cleared, 3)
	h.remove(Ledger, 6, 7)
	h.Live = nil
}

func TestSoundHistoriesPass(t *testing.T) {
	for name, c := range map[string]struct {
		modes            []Mode
		change           func(*History)
		repeats, excused int
	}{
		"as it is":            {allModes, func(*History) {}, 0, 0},
		"rewritten in order":  {allModes, func(h *History) { h.replay(1, 2, 3) }, 0, 0},
		"a reader behind":     {allModes, func(h *History) { h.Live[Cleared][0] = h.Live[Cleared][0][:1] }, 0, 0},
		"a replay":            {plainModes, func(h *History) { h.replay(1, 2, 1, 2, 3) }, 2, 0},
		"a replay by another": {plainModes, func(h *History) { h.replay(1, 2, 3, -2, -3) }, 2, 0},
		"a deposed writer's late output": {plainModes, func(h *History) {
			h.replay(1, 2, 3, -1)
			h.Deposed[8] = []time.Time{writtenAt.Add(time.Second)}
		}, 1, 1},
	} {
		for _, mode := range c.modes {
			h := sound(mode)
			c.change(h)
			if r := Judge(h); r.Err() != nil || r.Repeats != c.repeats || r.Excused != c.excused {
				t.Errorf("%s, %s: %d repeats, %d excused; want %d and %d: %v", name, mode, r.Repeats, r.Excused, c.repeats, c.excused, r.Err())
			}
		}
	}
}

func TestPlantedAnomaliesAreFound(t *testing.T) {
	letters, transactional, deduplicating := Stages[0].Letters(), []Mode{Transactional}, []Mode{Transactional, Idempotent}
	for name, c := range map[string]struct {
		modes []Mode
		want  Kind
		plant func(*History)
	}{
		"an output is missing":     {allModes, Loss, func(h *History) { h.replay(1, 2) }},
		"a dead letter is missing": {allModes, Loss, func(h *History) { h.remove(letters, 1) }},
		"an output is repeated":    {transactional, Duplicate, func(h *History) { h.replay(1, 2, 3, 3) }},
		"a letter is repeated":     {transactional, Duplicate, func(h *History) { h.write(letters, *h.record(letters, 1)) }},
		"a copy is handled": {deduplicating, Duplicate, func(h *History) {
			out := *h.record(Cleared, 0)
			out.Origin.Offset = h.record(Transfers, 3).Offset
			h.write(Cleared, out)
		}},
		"an output overtakes":        {allModes, Disorder, func(h *History) { h.replay(1, 3, 2) }},
		"a replay stops":             {plainModes, Disorder, func(h *History) { h.replay(1, 2, 3, 1) }},
		"a replay skips a repeat":    {plainModes, Disorder, func(h *History) { h.replay(1, 2, 3, 1, 3) }},
		"a replay skips to the next": {plainModes, Disorder, func(h *History) { h.replay(1, 2, 1, 3) }},
		"a late output long before its writer's end": {plainModes, Disorder, func(h *History) {
			h.replay(1, 2, 3, -1)
			h.Deposed[8] = []time.Time{writtenAt.Add(time.Hour), writtenAt.Add(-time.Minute)}
		}},
		"a deposed writer overtakes": {plainModes, Disorder, func(h *History) {
			h.replay(1, -3, 2, 3)
			h.Deposed[8] = []time.Time{writtenAt}
		}},
		"a key in two partitions": {allModes, Disorder, func(h *History) {
			last := len(h.Logs[Postings][0]) - 1
			h.Logs[Postings] = append(h.Logs[Postings], []Record{*h.record(Postings, last)})
			h.remove(Postings, last)
		}},
		"publishes out of order":      {allModes, Disorder, func(h *History) { h.record(Transfers, 0).Sequence = 2 }},
		"a deposit is missing":        {transactional, Torn, func(h *History) { h.remove(Ledger, 5) }},
		"a deposit commits apart":     {transactional, Torn, func(h *History) { h.record(Ledger, 5).Producer.Epoch++ }},
		"an output in no transaction": {transactional, Torn, func(h *History) { h.record(Cleared, 0).Producer.Transactional = false }},
		"half a publish":              {allModes, Torn, func(h *History) { h.remove(Audits, 4) }},
		"a publish is doubled":        {allModes, Duplicate, func(h *History) { h.write(Audits, *h.record(Audits, 0)) }},
		"an acknowledged publish":     {allModes, Loss, func(h *History) { h.Calls[3].Verdict = ok }},
		"a failed publish is there":   {allModes, WrongVerdict, func(h *History) { h.Calls[1].Verdict = failed }},
		"a record from no call":       {allModes, WrongResult, func(h *History) { h.record(Audits, 0).Call = 9 }},
		"an aborted input is handled": {allModes, AbortedRead, func(h *History) { h.record(Cleared, 0).Origin.Offset++ }},
		"a record that was read goes": {allModes, AbortedRead, func(h *History) {
			h.Live[Cleared][0] = append(h.Live[Cleared][0], Sighting{Offset: 99})
		}},
		"a record that was read changes": {allModes, AbortedRead, func(h *History) { h.Live[Cleared][0][1].Digest++ }},
		"a good record is dead-lettered": {allModes, WrongResult, func(h *History) { h.write(letters, *h.record(Cleared, 0)) }},
		"poison passes":                  {allModes, WrongResult, func(h *History) { h.write(Cleared, *h.record(letters, 0)) }},
		"a letter is changed":            {allModes, WrongResult, func(h *History) { h.record(letters, 0).Digest++ }},
		"an amount is changed":           {allModes, WrongResult, func(h *History) { h.record(Postings, 0).Cents++ }},
		"money is made":                  {allModes, Unbalanced, func(h *History) { h.record(Ledger, 1).Cents++ }},
		"money goes astray":              {allModes, Unbalanced, func(h *History) { h.record(Ledger, 1).Key = "c" }},
		"a repeat has a new id": {[]Mode{Idempotent}, Unbalanced, func(h *History) {
			repeat := *h.record(Ledger, 5)
			repeat.ID = 99
			h.write(Ledger, repeat)
		}},
		"a commit goes back":  {allModes, CommitWentBack, func(h *History) { h.Commits = append(h.Commits, Commit{"bank", 0, 2}) }},
		"an open transaction": {allModes, OpenTransaction, func(h *History) { h.Open = []string{"one"} }},
		"a parked record":     {allModes, LeftParked, func(h *History) { h.Parked = []string{"one"} }},
	} {
		for _, mode := range c.modes {
			h := sound(mode)
			c.plant(h)
			if r := Judge(h); r.Anomalies[c.want] == 0 || r.Err() == nil {
				t.Errorf("%s, %s: found no %s, but %v", name, mode, c.want, r.Err())
			}
		}
	}
}
