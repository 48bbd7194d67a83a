package checkpoint

import (
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/state"
)

// marksAsOutputs returns a part for each of parts that has marks, with their records as its outputs.
func (w *Writer) marksAsOutputs(parts []pool.Part) []pool.Part {
	var marked []pool.Part
	for _, part := range parts {
		if batch := w.appendMarks(nil, part); batch != nil {
			marked = append(marked, pool.Part{Owner: part.Owner, Part: engine.Part{Outputs: batch}})
		}
	}
	return marked
}

func (w *Writer) appendMarks(batch record.Batch, part pool.Part) record.Batch {
	source := part.Owner.Source
	for _, marks := range part.Marks {
		stored := state.Marks{Event: string(w.Handlers[marks.Handler].Event), Millis: marks.At.Millis(), IDs: marks.IDs}
		batch = stored.Append(batch, w.Helpers[source.Topic].Dedup, source.Number)
	}
	return batch
}

func (w *Writer) appendRetryState(batch record.Batch, part pool.Part) record.Batch {
	topic, number := w.Helpers[part.Owner.Source.Topic].Retry, part.Owner.Source.Number
	for _, order := range part.Unparked {
		batch = state.AppendUnparked(batch, topic, number, order)
	}
	for _, parked := range part.Parked {
		batch = parked.Append(batch, topic, number)
	}
	if part.Redrive != nil {
		batch = state.RedrivePosition{TopicID: part.Owner.RedriveID, Offset: *part.Redrive}.Append(batch, topic, number)
	}
	return batch
}

// offsetsOf has an offset for every part, changed or not: sending it is what fences a former owner.
func offsetsOf(parts []pool.Part) []kafka.Offset {
	offsets := make([]kafka.Offset, len(parts))
	for i, part := range parts {
		commit := state.Commit{TopicID: part.Owner.TopicID()}
		if part.OldestMark != engine.Never {
			commit.OldestMark = part.OldestMark.Millis()
		}
		offsets[i] = kafka.Offset{
			Partition: kafka.Partition(part.Owner.Source),
			Next:      part.Position.Offset, LeaderEpoch: part.Position.LeaderEpoch, Metadata: commit.String(),
		}
	}
	return offsets
}
