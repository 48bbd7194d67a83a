package consumer

import (
	"cmp"
	"context"
	"errors"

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

	p, offset, err := o.redriveStart(ctx, view, restored.redrive)
	if err != nil {
		return err
	}
	feed := session.Feed(engine.FromRedrive)
	return o.feed(ctx, feed, p, offset, func(rec record.Record) error {
		entry, err := parseRedriven(p, rec)
		if err == nil {
			feed.Add(entry.Record, rec.Offset())
		}
		return err
	})
}

func (o *owner) redriveStart(ctx context.Context, view view, stored state.RedrivePosition) (kafka.Partition, int64, error) {
	p := o.twinIn(view.redrive.Name)
	offset, err := o.offset(ctx, p, kafka.Earliest)
	if stored.TopicID == view.redrive.ID {
		offset = max(offset, stored.Offset)
	}
	return p, offset, err
}

func parseRedriven(p kafka.Partition, rec record.Record) (state.Redriven, error) {
	entry, err := state.ParseRedriven(rec.Value())
	if err != nil {
		err = unreadable(p, rec.Offset(), err, deleteUpToIt)
	}
	return entry, err
}

var errSeenEnough = errors.New("the first entry is sound")

// checkNextRedriven keeps a partition that has stopped at a bad entry stopped,
// where a session would run for a moment before meeting it again.
func (o *owner) checkNextRedriven(ctx context.Context, r restored) error {
	if r.view.redrive == nil || o.status().stopped == nil {
		return nil
	}
	p, offset, err := o.redriveStart(ctx, r.view, r.redrive)
	if err != nil {
		return err
	}
	end, err := o.offset(ctx, p, kafka.Latest)
	if err != nil {
		return err
	}
	err = o.readRange(ctx, p, offset, end, func(rec record.Record) error {
		_, err := parseRedriven(p, rec)
		return cmp.Or(err, errSeenEnough)
	})
	if errors.Is(err, errSeenEnough) {
		return nil
	}
	return err
}
