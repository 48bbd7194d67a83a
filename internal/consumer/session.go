package consumer

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
	"github.com/kpipe-go/kpipe/internal/record"
)

// drainPatience is how long a drain waits for a retry that cannot be parked and
// stands before finished work. The whole group may be waiting too.
const drainPatience = 3 * time.Second

var errNotCommitted = errors.New("the last checkpoint was not confirmed in time, so its records will come again")

// session restores, feeds and drains, and returns what ended it.
func (o *owner) session() error {
	ctx, interrupt := context.WithCancelCause(o.feeding)
	defer interrupt(nil)
	// The last session's checkpoint may be under way, with its offsets still to be sent.
	o.writer.Quiesce()
	restored, err := o.restore(ctx)
	if err != nil {
		return err
	}
	session := o.pool.Open(o.owning, restored.start, restored.topic.ID, interrupt)
	defer session.Drop()
	o.report(func(s *status) { *s = status{session: session, interrupt: interrupt} })

	// State must never exist without an offset.
	if restored.start.Uncommitted {
		err = o.writer.Flush(ctx)
	}
	var redriving sync.WaitGroup
	if err == nil {
		redriving.Go(func() { interrupt(o.feedRedrive(ctx, session, restored)) })
		feed := session.Feed(engine.FromSource)
		err = o.feed(ctx, feed, o.partition, restored.start.Position.Offset, func(rec record.Record) error {
			feed.Add(rec, rec.Offset())
			return nil
		})
	}
	interrupt(err)
	redriving.Wait()
	o.drain(session)
	return context.Cause(ctx)
}

// feed passes a partition's records to add, as the window has room, until something goes wrong or ctx ends.
func (o *owner) feed(ctx context.Context, feed *pool.Feed, p kafka.Partition, offset int64, add func(record.Record) error) error {
	cursor, err := o.fetcher.Open(p, offset)
	if err != nil {
		return err
	}
	defer cursor.Close()
	for {
		records, bytes, err := feed.Room(ctx)
		if err != nil {
			return err
		}
		batch, err := cursor.Read(ctx, records, bytes)
		if err != nil {
			return err
		}
		for rec := range batch.All() {
			if err := add(rec); err != nil {
				// What came before a bad record is seen through, so that deleting up to it loses nothing.
				feed.Admit(rec.Offset())
				return cmp.Or(feed.WaitRetired(ctx), err)
			}
		}
		feed.Admit(cursor.Position())
	}
}

// drainReserve is the end of a drain, which is kept for cancelled handlers to
// return and for the last checkpoint.
func (c *Consumer) drainReserve() time.Duration { return min(c.DrainTimeout/2, 5*time.Second) }

func (o *owner) drain(session *pool.Partition) {
	if o.owning.Err() != nil || session.Dropped() {
		return
	}
	o.report(func(s *status) { s.uncommitted = errNotCommitted })
	end, reserve := time.Now().Add(o.DrainTimeout), o.drainReserve()
	until := func(left time.Duration, wait func(context.Context) error) error {
		ctx, cancel := context.WithDeadline(o.owning, end.Add(-left))
		defer cancel()
		return wait(ctx)
	}

	session.Drain(min(drainPatience, o.DrainTimeout-reserve))
	if errors.Is(until(reserve, session.WaitIdle), context.DeadlineExceeded) {
		o.log.Warn("handlers are cancelled to end the drain in time")
	}
	session.Halt()
	_ = until(reserve*3/4, session.WaitIdle) // handlers that ignore it are left behind
	if until(reserve/4, o.writer.Flush) == nil && !session.Dropped() {
		o.report(func(s *status) { s.uncommitted = nil })
	}
}
