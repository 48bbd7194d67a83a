package deadletter

import (
	"context"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
)

// newest follows, in a source topic, the keys whose later records replace earlier ones.
type newest struct {
	reader *reader
	// offsets holds that of each key's last record so far, or -1.
	offsets map[sourceKey]*int64
}

type sourceKey struct {
	partition int32
	key       string
}

func (b *Box) newNewest(source admin.Topic) *newest {
	n := &newest{reader: b.newReader(source), offsets: map[sourceKey]*int64{}}
	n.reader.only(map[int32]int64{})
	return n
}

// watch comes before the first advance. It returns where the key's last offset is kept.
func (n *newest) watch(r record.Record) *int64 {
	if from, ok := n.reader.next[r.Partition()]; !ok || r.Offset() < from {
		n.reader.next[r.Partition()] = r.Offset()
	}
	key := sourceKey{r.Partition(), string(r.Key())}
	if n.offsets[key] == nil {
		n.offsets[key] = new(int64(-1))
	}
	return n.offsets[key]
}

func (n *newest) advance(ctx context.Context) error {
	if len(n.offsets) == 0 {
		return nil
	}
	return n.reader.advance(ctx, kafka.Latest, func(r record.Record) error {
		if last := n.offsets[sourceKey{r.Partition(), string(r.Key())}]; last != nil && r.Key() != nil {
			*last = r.Offset()
		}
		return nil
	})
}

// replaced also holds for a record that is gone from the midst of its log: it
// was compacted away, and so was the delete that replaced it.
func (n *newest) replaced(it item) bool {
	if it.newest == nil || *it.newest == it.offset {
		return false
	}
	return *it.newest > it.offset || n.reader.first[it.partition] <= it.offset && it.offset < n.reader.end[it.partition]
}
