package consumer

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

const restoreReadBytes = 4 << 20

var errNoStart = errors.New("the group has no offset here, and KPIPE_START is fail: set its offsets, or KPIPE_START to earliest or latest")

// restore reads what the partition's last owner left.
//
// The order matters. The committed offset comes first, and waits for any
// transaction that holds one. Whatever the last owner may yet commit is in the
// helper topics by then, so their ends, open transactions included, bound it.
func (o *owner) restore(ctx context.Context) (start *engine.Start, topicID [16]byte, err error) {
	start = o.pool.NewStart(engine.Source(o.partition))
	topic, err := o.source.refresh(ctx, o.Cluster)
	if err != nil {
		return start, topicID, err
	}
	committed, err := kafka.Retry(ctx, func() (kafka.Offset, error) {
		if err := o.takeTurn(ctx); err != nil {
			return kafka.Offset{}, err
		}
		defer o.endTurn()
		return o.fetcher.Committed(o.partition)
	})
	if err != nil {
		return start, topicID, err
	}
	commit, ours, err := state.ParseCommit(committed.Metadata)
	if err != nil {
		return start, topicID, stop("%w. %s", err, o.resetCommand("--to-current"))
	}
	if none := [16]byte{}; ours && commit.TopicID != topic.ID && commit.TopicID != none && topic.ID != none {
		return start, topicID, stop("the topic was deleted and created again after offset %d was committed. %s", committed.Next, o.resetCommand("--to-earliest"))
	}

	if err := o.takeTurn(ctx); err != nil {
		return start, topicID, err
	}
	defer o.endTurn()
	if err := o.readMarks(ctx, start, commit.OldestMark); err != nil {
		return start, topicID, err
	}
	if committed.Next < 0 && start.HasState() {
		return start, topicID, stop("the group has state here but no offset, which has expired or was deleted. %s", o.resetCommand("--to-earliest"))
	}
	if start.Position, err = o.position(ctx, committed); err != nil {
		return start, topicID, err
	}
	start.Uncommitted = start.Position.Offset != committed.Next
	return start, topic.ID, nil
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
		return engine.Position{}, errNoStart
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

// readMarks reads the dedup topic from its oldest record that is still needed.
func (o *owner) readMarks(ctx context.Context, start *engine.Start, oldestMark int64) error {
	if o.source.dedup.Name == "" {
		return nil
	}
	router := o.service.Router(o.partition.Topic)
	since := kafka.Since(max(oldestMark, time.Now().Add(-o.source.dedup.Keep).UnixMilli()))
	return o.readHelper(ctx, o.source.dedup.Name, since, func(rec record.Record) error {
		marks, err := state.ParseMarks(rec.Value())
		if handler, ok := router.HandlerOf(marks.Event); ok && err == nil {
			start.Mark(engine.Marks{Handler: handler, At: engine.FromMillis(marks.Millis), IDs: marks.IDs})
		}
		return err
	})
}

// readHelper reads the committed records of this partition's twin in a helper
// topic, up to its present end. An error from read stops the partition.
func (o *owner) readHelper(ctx context.Context, topic string, from kafka.Place, read func(record.Record) error) error {
	p := kafka.Partition{Topic: topic, Number: o.partition.Number}
	end, err := o.offset(ctx, p, kafka.Latest)
	if err != nil || end == 0 {
		return err
	}
	first, err := o.offset(ctx, p, from)
	if err != nil || first < 0 || first >= end {
		return err
	}

	cursor, err := o.fetcher.Open(p, first)
	if err != nil {
		return err
	}
	defer cursor.Close()
	for cursor.Position() < end {
		batch, err := cursor.Read(ctx, restoreReadBytes, restoreReadBytes)
		if err != nil {
			return err
		}
		for rec := range batch.All() {
			if err := read(rec); err != nil {
				return stop("%s offset %d: %w", p, rec.Offset(), err)
			}
		}
	}
	return nil
}
