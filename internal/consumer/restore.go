package consumer

import (
	"context"
	"errors"
	"fmt"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/state"
)

// restored is what a session begins with.
type restored struct {
	view
	start   *engine.Start
	redrive state.RedrivePosition
}

// restore reads what the partition's last owner left.
//
// The order matters. The committed offset comes first, and waits for any
// transaction that holds one. Whatever the last owner may yet commit is in the
// helper topics by then, so their ends, open transactions included, bound it.
func (o *owner) restore(ctx context.Context) (r restored, err error) {
	if r.view, err = o.source.refresh(ctx, o.Cluster); err != nil {
		return r, err
	}
	committed, commit, err := o.committed(ctx, r.topic.ID)
	if err != nil {
		return r, err
	}

	if err := o.takeTurn(ctx); err != nil {
		return r, err
	}
	defer o.endTurn()
	r.start = o.pool.NewStart(engine.Source(o.partition))
	if err := o.readMarks(ctx, r.start, commit.OldestMark); err != nil {
		return r, err
	}
	var parked []state.Parked
	if parked, r.redrive, err = o.readRetries(ctx); err != nil {
		return r, err
	}
	if committed.Next < 0 && (r.start.HasMarks() || len(parked) > 0) {
		return r, stop("the group has state here but no offset, which has expired or was deleted. %s", o.resetCommand("--to-earliest"))
	}
	if r.start.Position, err = o.position(ctx, committed); err != nil {
		return r, err
	}
	r.start.Uncommitted = r.start.Position.Offset != committed.Next

	router := o.service.Router(o.partition.Topic)
	for _, entry := range parked {
		if !entry.Redriven && entry.TopicID == r.topic.ID && entry.Record.Offset() >= r.start.Position.Offset {
			r.start.Unpark(entry.Order) // the offset was moved back
		} else {
			r.start.Park(router.Task(entry.Record), entry)
		}
	}
	return r, o.checkNextRedriven(ctx, r)
}

// committed returns the group's stable offset, if it is one of this topic.
func (o *owner) committed(ctx context.Context, topicID [16]byte) (kafka.Offset, state.Commit, error) {
	committed, err := kafka.Retry(ctx, func() (kafka.Offset, error) {
		if err := o.takeTurn(ctx); err != nil {
			return kafka.Offset{}, err
		}
		defer o.endTurn()
		return o.fetcher.Committed(o.partition)
	})
	if err != nil {
		return committed, state.Commit{}, err
	}
	commit, ours, err := state.ParseCommit(committed.Metadata)
	switch none := [16]byte{}; {
	case errors.Is(err, state.ErrNewerFormat):
		err = fmt.Errorf("%w: %w", errEndsService, err)
	case err != nil:
		err = stop("%w. %s", err, o.resetCommand("--to-current"))
	case ours && commit.TopicID != topicID && commit.TopicID != none && topicID != none:
		err = stop("the topic was deleted and created again after offset %d was committed. %s", committed.Next, o.resetCommand("--to-earliest"))
	}
	return committed, commit, err
}

func (o *owner) takeTurn(ctx context.Context) error {
	select {
	case o.restores <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (o *owner) endTurn() { <-o.restores }

func (o *owner) resetCommand(to string) string {
	return fmt.Sprintf("To go on, stop the service and say where to start, as in: "+
		"kafka-consumer-groups.sh --bootstrap-server %s --group %s --topic %s:%d --reset-offsets %s --execute",
		o.Settings.Brokers(), o.group, o.partition.Topic, o.partition.Number, to)
}

func (o *owner) offset(ctx context.Context, p kafka.Partition, place kafka.Place) (int64, error) {
	offsets, err := kafka.Retry(ctx, func() (map[kafka.Partition]int64, error) { return o.Cluster.Offsets(ctx, place, p) })
	return offsets[p], err
}

// position checks the committed offset against the log, or picks the first one.
func (o *owner) position(ctx context.Context, committed kafka.Offset) (engine.Position, error) {
	first, err := o.offset(ctx, o.partition, kafka.Earliest)
	if err != nil {
		return engine.Position{}, err
	}
	end, err := o.offset(ctx, o.partition, kafka.Latest)
	if err != nil {
		return engine.Position{}, err
	}
	o.end.Store(end)
	switch {
	case committed.Next < 0 && o.source.isNew(o.partition.Number):
	case committed.Next < 0 && o.Start == StartNowhere:
		return engine.Position{}, fmt.Errorf("%w: the group has no offset here, and KPIPE_START is fail; set its offsets, or KPIPE_START to earliest or latest", errEndsService)
	case committed.Next < 0 && o.Start == StartLatest:
		return engine.Position{Offset: end, LeaderEpoch: -1}, nil
	case committed.Next > end:
		return engine.Position{}, stop("the committed offset %d is past the end of the partition, %d. %s", committed.Next, end, o.resetCommand("--to-earliest"))
	case committed.Next >= first:
		return engine.Position{Offset: committed.Next, LeaderEpoch: committed.LeaderEpoch}, nil
	case committed.Next >= 0:
		o.source.expired.Add(uint64(first - committed.Next))
		o.log.Error("retention removed records before they were read", "from_offset", committed.Next, "to_offset", first, "records", first-committed.Next)
	}
	return engine.Position{Offset: first, LeaderEpoch: -1}, nil
}
