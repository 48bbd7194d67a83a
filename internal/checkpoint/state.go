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
		var batch record.Batch
		for _, marks := range part.Marks {
			stored := state.Marks{Event: string(w.Handlers[marks.Handler].Event), Millis: marks.At.Millis(), IDs: marks.IDs}
			batch = stored.Append(batch, w.DedupTopics[part.Owner.Source.Topic], part.Owner.Source.Number)
		}
		if batch != nil {
			marked = append(marked, pool.Part{Owner: part.Owner, Part: engine.Part{Outputs: batch}})
		}
	}
	return marked
}

// offsetsOf has an offset for every part, changed or not: sending it is what fences a former owner.
func offsetsOf(parts []pool.Part) []kafka.Offset {
	offsets := make([]kafka.Offset, len(parts))
	for i, part := range parts {
		commit := state.Commit{TopicID: part.Owner.TopicID}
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
