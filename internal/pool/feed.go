package pool

import (
	"context"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
)

// Feed admits one stream's records to a partition. It is for one goroutine.
type Feed struct {
	partition *Partition
	stream    engine.Stream
	changed   signal
	tasks     []*engine.Task
}

// Feed returns the feed of a stream.
func (p *Partition) Feed(from engine.Stream) *Feed { return p.feeds[from] }

// await returns once done, which runs under the lock, reports true.
func (f *Feed) await(ctx context.Context, done func() bool) error {
	p := f.partition
	for {
		var ok bool
		p.pool.update(func(engine.Time) {
			if ok = done(); !ok {
				p.pool.engine.Watch(p.core, f.stream)
			}
		})
		if ok {
			return nil
		}
		select {
		case <-f.changed:
		case <-p.dropped:
			return ErrDropped
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Room waits until the window can take more, and says how much.
func (f *Feed) Room(ctx context.Context) (records, bytes int, err error) {
	err = f.await(ctx, func() bool {
		records, bytes = f.partition.pool.engine.Room(f.partition.core, f.stream)
		return records > 0
	})
	return records, bytes, err
}

// WaitRetired returns once all that was admitted has retired or is parked.
func (f *Feed) WaitRetired(ctx context.Context) error {
	return f.await(ctx, func() bool { return f.partition.core.InWindow(f.stream) == 0 })
}

// Add takes a record, with its original coordinates, that was read at an offset of the stream.
func (f *Feed) Add(rec record.Record, readAt int64) {
	t := f.partition.router.Task(rec)
	t.ReadAt, t.TopicID = readAt, &f.partition.topicID
	f.tasks = append(f.tasks, t)
}

// Admit hands over what was added, which completes the stream up to next.
func (f *Feed) Admit(next int64) {
	p := f.partition
	p.pool.update(func(engine.Time) { p.pool.engine.Admit(p.core, f.stream, f.tasks, next) })
	clear(f.tasks)
	f.tasks = f.tasks[:0]
}
