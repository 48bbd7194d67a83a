package consumer

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

const restoreReadBytes = 4 << 20

// How to get past a corrupt entry.
const (
	deleteUpToIt = "To go on without it and all before it, delete them with kafka-delete-records.sh"
	deleteItsKey = "To go on without it, write a tombstone with its key to that partition"
)

func unreadable(p kafka.Partition, offset int64, err error, fix string) error {
	if errors.Is(err, state.ErrNewerFormat) {
		return stop("%s offset %d: %w", p, offset, err)
	}
	return stop("%s offset %d: %w. %s", p, offset, err, fix)
}

func (o *owner) twinIn(topic string) kafka.Partition {
	return kafka.Partition{Topic: topic, Number: o.partition.Number}
}

// readMarks reads the dedup topic from its oldest record that is still needed.
func (o *owner) readMarks(ctx context.Context, start *engine.Start, oldestMark int64) error {
	if o.source.dedup.Name == "" {
		return nil
	}
	p, router := o.twinIn(o.source.dedup.Name), o.service.Router(o.partition.Topic)
	since := kafka.Since(max(oldestMark, time.Now().Add(-o.source.dedup.Keep).UnixMilli()))
	return o.readHelper(ctx, p, since, func(rec record.Record) error {
		marks, err := state.ParseMarks(rec.Value())
		if err != nil {
			return unreadable(p, rec.Offset(), err, deleteUpToIt)
		}
		if handler, ok := router.HandlerOf(marks.Event); ok {
			start.Mark(engine.Marks{Handler: handler, At: engine.FromMillis(marks.Millis), IDs: marks.IDs})
		}
		return nil
	})
}

// readRetries returns the retry topic's live entries, the parked ones in order.
func (o *owner) readRetries(ctx context.Context) (parked []state.Parked, redrive state.RedrivePosition, err error) {
	p, live := o.twinIn(o.source.retry.Name), map[string]record.Record{}
	err = o.readHelper(ctx, p, kafka.Earliest, func(rec record.Record) error {
		if rec.Value() == nil {
			delete(live, string(rec.Key()))
		} else {
			live[string(rec.Key())] = bytes.Clone(rec)
		}
		return nil
	})
	if err != nil {
		return nil, redrive, err
	}
	for _, rec := range slices.SortedFunc(maps.Values(live), func(a, b record.Record) int { return cmp.Compare(a.Offset(), b.Offset()) }) {
		if string(rec.Key()) == state.RedriveKey {
			redrive, err = state.ParseRedrivePosition(rec.Value())
		} else {
			parked = append(parked, state.Parked{})
			parked[len(parked)-1], err = state.ParseParked(rec.Key(), rec.Value())
		}
		if err != nil {
			return nil, redrive, unreadable(p, rec.Offset(), err, deleteItsKey)
		}
	}
	slices.SortFunc(parked, func(a, b state.Parked) int { return cmp.Compare(a.Order, b.Order) })
	return parked, redrive, nil
}

// readHelper reads a partition's committed records, up to its present end.
func (o *owner) readHelper(ctx context.Context, p kafka.Partition, from kafka.Place, read func(record.Record) error) error {
	end, err := o.offset(ctx, p, kafka.Latest)
	if err != nil || end == 0 {
		return err
	}
	first, err := o.offset(ctx, p, from)
	if err != nil {
		return err
	}
	return o.readRange(ctx, p, first, end, read)
}

func (o *owner) readRange(ctx context.Context, p kafka.Partition, first, end int64, read func(record.Record) error) error {
	if first < 0 || first >= end {
		return nil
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
				return err
			}
		}
	}
	return nil
}
