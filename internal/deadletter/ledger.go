package deadletter

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/state"
)

// endsHeader is on each entry of a redrive topic. It holds the ends of the
// dead-letter topic's partitions just before the entry was written, in decimal
// with commas between. A letter of the same record below them is a copy that a
// crash left; one that this entry leads to can only come after them.
const endsHeader = "kpipe-letter-ends"

func formatEnds(ends []int64) []byte {
	var text []byte
	for _, end := range ends {
		text = append(strconv.AppendInt(text, end, 10), ',')
	}
	return text[:len(text)-1]
}

func parseEnds(text []byte) ([]int64, error) {
	var ends []int64
	for digits := range bytes.SplitSeq(text, []byte(",")) {
		end, err := strconv.ParseInt(string(digits), 10, 64)
		if err != nil {
			return nil, fmt.Errorf("the header %s is corrupt", endsHeader)
		}
		ends = append(ends, end)
	}
	return ends, nil
}

// origin names a source record. Its time tells it from one of a re-created topic.
type origin struct {
	offset, millis int64
	partition      int32
}

func originOf(r record.Record) origin { return origin{r.Offset(), r.Timestamp(), r.Partition()} }

// cover is the letters of one record that a redrive has answered: those below
// the end of their partition.
type cover map[int32]int64

// ledger is what a group's redrive topic says was sent from a box.
type ledger struct {
	box *Box
	// name is the redrive topic's, and reader is nil while that does not exist.
	name    string
	reader  *reader
	trimmed bool
	sent    map[origin]cover
	// The entries of one transaction have one header, and share its cover.
	shared map[string]cover
}

// readLedger takes the cluster's name of a group. It waits for no transaction.
func (b *Box) readLedger(ctx context.Context, group string) (*ledger, error) {
	name := schema.Names{Topics: b.source.Names.Topics}.Helper(group, b.source.Topic, "redrive")
	l := &ledger{box: b, name: name, sent: map[origin]cover{}, shared: map[string]cover{}}
	if schema.CheckName(name) != nil {
		return l, nil // another program's group, which can have no such topic
	}
	topic, err := b.describe(ctx, name)
	if err != nil || !exists(topic) {
		return l, err
	}
	l.reader = b.newReader(topic)
	if err := l.advance(ctx, kafka.Stable); err != nil {
		return nil, err
	}
	l.trimmed = slices.Max(l.reader.first) > 0
	return l, nil
}

func (l *ledger) advance(ctx context.Context, to kafka.Place) error {
	return l.reader.advance(ctx, to, func(r record.Record) error {
		if err := l.add(r); err != nil {
			return fmt.Errorf("cannot tell which letters were redriven: %s[%d] offset %d: %w", l.name, r.Partition(), r.Offset(), err)
		}
		return nil
	})
}

func (l *ledger) add(r record.Record) error {
	entry, err := state.ParseRedriven(r.Value())
	if err != nil || entry.Letter.TopicID != l.box.letters.ID {
		return err
	}
	text, found := r.Header(endsHeader)
	covered := l.shared[string(text)]
	switch {
	case !found:
		covered = cover{entry.Letter.Partition: entry.Letter.Offset + 1}
	case covered == nil:
		ends, err := parseEnds(text)
		if err != nil {
			return err
		}
		covered = cover{}
		for p, end := range ends {
			covered[int32(p)] = end
		}
		l.shared[string(text)] = covered
	}
	l.sent[originOf(entry.Record)] = covered // a record's entries share a partition, and ends only grow
	return nil
}

func (l *ledger) covers(o origin, letter Place) bool {
	return letter.Offset < l.sent[o][letter.Partition]
}
