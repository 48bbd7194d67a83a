package check

import chaosv1 "github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1"

// publishes holds each call to its verdict: all of it once, or none of it.
func (r *Report) publishes(h *History) {
	// A call's lines in both topics, as how often each was written.
	written := make([][]int32, len(h.Calls))
	for side, topic := range []string{Transfers, Audits} {
		h.Logs[topic].each(func(at Place, record *Record) {
			switch call := record.Call; {
			case record.Corrupt:
			case call < 0 || call >= int64(len(h.Calls)) || record.Line < 0 || int(record.Line) >= h.Calls[call].Lines:
				r.add(WrongResult, "%s%v is from no call", topic, at)
			default:
				if written[call] == nil {
					written[call] = make([]int32, 2*h.Calls[call].Lines)
				}
				written[call][2*int(record.Line)+side]++
			}
		})
	}
	for number, call := range h.Calls {
		var present, extra int
		for _, times := range written[number] {
			present, extra = present+int(min(times, 1)), extra+int(max(times-1, 0))
		}
		switch {
		case extra > 0:
			r.add(Duplicate, "call %d has %d records twice", number, extra)
		case present > 0 && present < 2*call.Lines:
			r.add(Torn, "call %d has %d of its %d records", number, present, 2*call.Lines)
		case present == 0 && call.Verdict == chaosv1.Verdict_VERDICT_OK:
			r.add(Loss, "call %d was acknowledged, and is not there", number)
		case present > 0 && call.Verdict == chaosv1.Verdict_VERDICT_FAILED:
			r.add(WrongVerdict, "call %d failed, and is there", number)
		}
	}

	// An account's next transfer is published only once its last is acknowledged.
	last := map[string]int64{}
	h.Logs[Transfers].each(func(at Place, record *Record) {
		if record.Sequence > last[record.Key]+1 {
			r.add(Disorder, "%s%v: %s has sequence %d after %d", Transfers, at, record.Key, record.Sequence, last[record.Key])
		}
		last[record.Key] = max(last[record.Key], record.Sequence)
	})
}
