package check

import (
	"slices"
	"time"
)

// deposedWithin is the longest from a write until its writer finds that it is deposed.
const deposedWithin = 30 * time.Second

// lane is the results of one input key that go to one key of one topic. Kafka keeps their order.
type lane struct {
	laneName
	partition int32
	// due is how many there must be, and reached how many have come.
	due, reached int32
	// replayed is how far the present pass through them has come.
	replayed int32
}

type laneName struct{ topic, inputKey, outputKey string }

// result is one record that an input must end as. Without a lane there is none.
type result struct {
	lane     *lane
	position int32
	seen     int32
	producer Producer
}

// results are an input's first result, and the bank's deposit.
type results [2]result

type stageCheck struct {
	*Report
	*History
	Stage
	index   int
	inputs  Log
	results [][]results // as inputs
	lanes   map[laneName]*lane
	writers map[int64]int32 // by producer id, for dead letters
}

// stage checks that each input has ended as its outputs or as a dead letter, as often and in the order that the mode says.
func (r *Report) stage(h *History, index int) {
	c := &stageCheck{
		Report: r, History: h, Stage: Stages[index], index: index, inputs: h.Logs[Stages[index].Input],
		lanes: map[laneName]*lane{}, writers: map[int64]int32{},
	}
	c.expect()
	for _, topic := range []string{c.Output, c.Letters()} {
		h.Logs[topic].each(func(at Place, record *Record) { c.observe(topic, at, record) })
	}
	for partition, inputs := range c.inputs {
		for i := range inputs {
			c.conclude(Place{int32(partition), inputs[i].Offset}, &c.results[partition][i])
		}
	}
	for name, l := range c.lanes {
		if l.replayed < l.reached {
			c.add(Disorder, "%v: a replay stops at result %d of %d", name, l.replayed, l.reached)
		}
	}
}

func (c *stageCheck) books() bool { return c.Output == Ledger }

func (c *stageCheck) expect() {
	for _, inputs := range c.inputs {
		all, finished := make([]results, len(inputs)), map[uint64]bool{}
		for i := range inputs {
			switch in := &inputs[i]; {
			case in.Corrupt || int(in.DiesAt) == c.index:
				all[i][0] = c.next(laneName{c.Letters(), in.Key, in.Key})
				c.DeadLetters++
			case finished[in.half()]:
				c.Dropped++
			default:
				finished[in.half()] = c.Mode != AtLeastOnce
				all[i][0] = c.next(laneName{c.Output, in.Key, in.Key})
				if c.books() {
					all[i][1] = c.next(laneName{c.Output, in.Key, in.Payee})
				}
			}
		}
		c.results = append(c.results, all)
		c.Records += len(inputs)
	}
}

func (c *stageCheck) next(name laneName) result {
	l := c.lanes[name]
	if l == nil {
		l = &lane{laneName: name}
		c.lanes[name] = l
	}
	l.due++
	return result{lane: l, position: l.due}
}

func (c *stageCheck) observe(topic string, at Place, out *Record) {
	i, found := c.inputs.index(out.Origin)
	if !found {
		c.add(AbortedRead, "%s%v is made from %s%v, which is not committed", topic, at, c.Input, out.Origin)
		return
	}
	in, both := &c.inputs[out.Origin.Partition][i], &c.results[out.Origin.Partition][i]
	want := &both[0]
	if topic == Ledger && out.Deposit {
		want = &both[1]
	}
	switch {
	case both[0].lane == nil:
		c.add(Duplicate, "%s%v is made from %s%v, a copy of a finished id", topic, at, c.Input, out.Origin)
		return
	case want.lane == nil || want.lane.topic != topic || want.lane.outputKey != out.Key || !c.rightContent(topic, in, out):
		c.add(WrongResult, "%s%v is not what %s%v must end as", topic, at, c.Input, out.Origin)
		return
	case c.Mode == Transactional && !out.Producer.Transactional:
		c.add(Torn, "%s%v is in no transaction", topic, at)
	}

	if topic == c.Output {
		c.writers[out.Producer.ID] = out.Writer
	}
	want.seen, want.producer = want.seen+1, out.Producer
	switch {
	case want.seen == 1:
		c.first(want, at, out)
	case c.Mode == Transactional:
		c.add(Duplicate, "%s%v repeats the result of %s%v", topic, at, c.Input, out.Origin)
	default:
		c.repeat(want, at, out)
	}
}

func (c *stageCheck) rightContent(topic string, in, out *Record) bool {
	if topic == c.Letters() {
		return in.Digest == out.Digest
	}
	cents := in.Cents
	if c.books() && !out.Deposit {
		cents = -cents
	}
	return out.Number == in.Number && out.Sequence == in.Sequence && out.Cents == cents && (c.books() || out.Deposit == in.Deposit)
}

func (c *stageCheck) first(want *result, at Place, out *Record) {
	l := want.lane
	switch {
	case l.reached > 0 && l.partition != at.Partition:
		c.add(Disorder, "%v is in partitions %d and %d", l.laneName, l.partition, at.Partition)
	case want.position != l.reached+1:
		c.add(Disorder, "%v: result %d comes at %v, after %d", l.laneName, want.position, at, l.reached)
	case want.position > l.replayed+1 && !c.byDeposed(out):
		c.add(Disorder, "%v: a replay skips from result %d to %d at %v", l.laneName, l.replayed, want.position, at)
	}
	l.partition, l.reached = at.Partition, max(l.reached, want.position)
	l.replayed = l.reached
}

// repeat allows a replay to go back, and then forward with no gap. What a
// deposed writer had sent may land anywhere, and so counts only where it fits.
func (c *stageCheck) repeat(want *result, at Place, out *Record) {
	c.Repeats++
	switch l, fits := want.lane, want.position <= want.lane.replayed+1; {
	case c.byDeposed(out):
		if want.position == l.replayed+1 {
			l.replayed++
		} else {
			c.Excused++
		}
	case fits:
		l.replayed = want.position
	default:
		c.add(Disorder, "%v: a replay skips from result %d to %d at %v", l.laneName, l.replayed, want.position, at)
		l.replayed = want.position
	}
}

func (c *stageCheck) byDeposed(out *Record) bool {
	writer, known := c.writers[out.Producer.ID]
	return known && slices.ContainsFunc(c.Deposed[writer], func(at time.Time) bool {
		after := at.Sub(time.UnixMilli(out.Millis))
		return after > -time.Second && after < deposedWithin
	})
}

func (c *stageCheck) conclude(at Place, both *results) {
	for _, want := range both {
		if want.lane != nil && want.seen == 0 {
			c.add(Loss, "%s%v has no result in %s", c.Input, at, want.lane.topic)
		}
	}
	if c.Mode == Transactional && both[1].lane != nil && (both[0].seen != both[1].seen || both[0].producer != both[1].producer) {
		c.add(Torn, "the withdrawal and the deposit of %s%v did not commit together", c.Input, at)
	}
}
