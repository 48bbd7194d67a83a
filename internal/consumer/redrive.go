package consumer

import (
	"context"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

// feedRedrive waits for the redrive topic to exist, and feeds its twin of this partition.
func (o *owner) feedRedrive(ctx context.Context, session *pool.Partition, restored restored) error {
	view := restored.view
	for view.redrive == nil {
		err := o.source.awaitRedrive(ctx)
		if err == nil {
			view, err = o.source.refresh(ctx, o.Cluster)
		}
		if err != nil {
			return err
		}
	}
	session.RedriveID = view.redrive.ID
	o.redriveID.Store(&view.redrive.ID)
	defer o.redriveID.Store(nil)

	p := o.twinIn(view.redrive.Name)
	offset, err := o.offset(ctx, p, kafka.Earliest)
	if err != nil {
		return err
	}
	if restored.redrive.TopicID == view.redrive.ID {
		offset = max(offset, restored.redrive.Offset)
	}
	feed := session.Feed(engine.FromRedrive)
	return o.feed(ctx, feed, p, offset, func(rec record.Record) error {
		entry, err := state.ParseRedriven(rec.Value())
		if err != nil {
			return unreadable(p, rec.Offset(), err, deleteUpToIt)
		}
		feed.Add(entry.Record, rec.Offset())
		return nil
	})
}
