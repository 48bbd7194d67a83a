package rig

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Stored reads what a topic holds now, the records of open and aborted transactions included.
func (e *Env) Stored(topic string) (records []*kgo.Record) {
	e.t.Helper()
	ctx, cancel := context.WithTimeout(e.ctx, Patience)
	defer cancel()
	unread := map[int32]int64{}
	for partition, end := range e.Ends(topic) {
		if end > 0 {
			unread[int32(partition)] = end
		}
	}
	reader := e.connect(kgo.ConsumeTopics(e.Name(topic)), kgo.KeepControlRecords())
	defer reader.Close()
	for len(unread) > 0 {
		fetches := reader.PollFetches(ctx)
		e.Must(context.Cause(ctx))
		for record := range fetches.RecordsAll() {
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
			if record.Offset+1 >= unread[record.Partition] {
				delete(unread, record.Partition)
			}
		}
	}
	return records
}
