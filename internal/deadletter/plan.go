package deadletter

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/state"
)

// Report says what became of the letters. Sent, Waiting, Already, Copies and
// Replaced add up to Matched.
type Report struct {
	Census
	// Group and RedriveTopic are the cluster's names. They are empty if no letter matched.
	Group, RedriveTopic string
	Sent                int
	// Waiting letters are yet to be sent.
	Waiting int
	// Already counts those that another run has sent.
	Already int
	// Copies are further letters of a record that is sent once.
	Copies int
	// Replaced letters are left out, as their key has a later record in a compacted source.
	Replaced Tally
}

// Plan is a redrive that has changed nothing yet. It must be closed before its box.
type Plan struct {
	Report
	box    *Box
	source admin.Topic
	ledger *ledger
	newest *newest
	spool  *spool
	// waiting is in the order of the original records.
	waiting []item
}

// item is a letter to send.
type item struct {
	origin
	letter Place
	// entry is the value of its record in the redrive topic.
	entry extent
	// newest is nil unless a later record can replace it.
	newest *int64
}

// SeveralGroupsError says that a filter without a group matched letters of more than one.
type SeveralGroupsError struct {
	// Groups are spelt as in the schema.
	Groups []string
}

func (e *SeveralGroupsError) Error() string {
	return "the letters belong to several groups: " + strings.Join(e.Groups, ", ")
}

// Plan picks the letters to send, among those that the topic holds now. So one
// that fails again is not sent again by the same plan.
func (b *Box) Plan(ctx context.Context, filter Filter, progress Progress) (*Plan, error) {
	source, err := b.describe(ctx, b.sourceName())
	if err != nil {
		return nil, err
	}
	if !exists(source) {
		return nil, fmt.Errorf("topic %s does not exist, so no service would read its redriven letters", b.sourceName())
	}
	p := &Plan{box: b, source: source, newest: b.newNewest(source)}
	if p.spool, err = newSpool(); err != nil {
		return nil, err
	}
	if err := p.gather(ctx, filter, progress); err != nil {
		p.Close()
		return nil, err
	}
	return p, nil
}

// Close frees the plan's temporary file.
func (p *Plan) Close() { p.spool.close() }

func (p *Plan) gather(ctx context.Context, filter Filter, progress Progress) (err error) {
	groups := map[string]bool{}
	compacted := strings.Contains(p.source.Config["cleanup.policy"], "compact")
	var scratch record.Batch
	p.Census, err = p.box.list(ctx, filter, progress, func(letter Letter, sent *ledger) (err error) {
		groups[letter.Group] = true
		p.Group, p.RedriveTopic, p.ledger = letter.Group, sent.name, sent
		it := item{origin: originOf(letter.Original), letter: letter.Place}
		switch {
		case len(groups) > 1:
			return nil
		case letter.Redriven:
			p.Already++
			return nil
		case int(it.partition) >= p.source.Partitions:
			return fmt.Errorf("letter %s is from partition %d, which topic %s does not have: leave it out with a filter", it.letter, it.partition, p.source.Name)
		case (compacted || letter.Failure.Compacted) && letter.Original.Key() != nil:
			it.newest = p.newest.watch(letter.Original)
		}
		var entry record.Record
		name := state.Letter{TopicID: p.box.letters.ID, Partition: it.letter.Partition, Offset: it.letter.Offset}
		scratch, entry = state.Redriven{Record: letter.Original, Letter: name}.Append(scratch[:0], sent.name)
		it.entry, err = p.spool.put(entry.Value())
		p.waiting = append(p.waiting, it)
		return err
	})
	if err != nil || p.Matched == 0 {
		return err
	}
	if len(groups) > 1 {
		several := &SeveralGroupsError{}
		for _, group := range slices.Sorted(maps.Keys(groups)) {
			several.Groups = append(several.Groups, schemaGroup(p.box.source.Names, group))
		}
		return several
	}
	if err := schema.CheckName(p.RedriveTopic); err != nil {
		return fmt.Errorf("group %q can have no redrive topic: %w", p.Group, err)
	}

	// The letters' own order will not do: one that failed again lies behind its key's later ones.
	slices.SortFunc(p.waiting, func(a, b item) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.partition, b.partition), cmp.Compare(a.millis, b.millis),
			cmp.Compare(b.entry.at, a.entry.at))
	})
	letters := len(p.waiting)
	p.waiting = slices.CompactFunc(p.waiting, func(a, b item) bool { return a.origin == b.origin })
	p.Copies = letters - len(p.waiting)
	if err := p.newest.advance(ctx); err != nil {
		return err
	}
	p.waiting = slices.DeleteFunc(p.waiting, p.leaveOut)
	p.Waiting = len(p.waiting)
	if p.ledger.reader == nil {
		return nil
	}
	return p.checkRoom(p.ledger.reader.topic)
}

// leaveOut reports whether a letter is no longer to be sent, and counts it if so.
func (p *Plan) leaveOut(it item) bool {
	switch {
	case p.ledger.covers(it.origin, it.letter):
		p.Already++
	case p.newest.replaced(it):
		p.Replaced.add(it.letter)
	default:
		return false
	}
	return true
}

// largest returns the waiting letter that needs the highest max.message.bytes.
func (p *Plan) largest() (letter Place, needs int) {
	if len(p.waiting) == 0 {
		return Place{}, 0
	}
	const longestEnd = len("9223372036854775807,")
	it := slices.MaxFunc(p.waiting, func(a, b item) int { return cmp.Compare(a.entry.length, b.entry.length) })
	empty := record.Record(appendEntry(nil, "", 0, nil, nil))
	return it.letter, empty.WireSize() + it.entry.length + longestEnd*p.box.letters.Partitions
}

// checkRoom refuses the whole plan, as leaving one letter out would reorder its key.
func (p *Plan) checkRoom(redrive admin.Topic) error {
	if letter, needs := p.largest(); needs > redrive.MaxBytes() {
		return fmt.Errorf("letter %s does not fit in topic %s, which takes %d bytes: raise its max.message.bytes to %d",
			letter, redrive.Name, redrive.MaxBytes(), needs)
	}
	return nil
}
