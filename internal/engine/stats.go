package engine

import "time"

// HandlerStats describes one handler over all open partitions.
type HandlerStats struct {
	// Counts are of attempts and duplicates, by outcome.
	Counts [Outcomes]uint64
	Held   bool
	IDs    int
	// DedupWindow is the shortest that is in force on any partition.
	DedupWindow time.Duration
}

// Stats is indexed as Config.Handlers is.
func (e *Engine) Stats() []HandlerStats {
	stats := make([]HandlerStats, len(e.handlers))
	for i := range e.handlers {
		h := &e.handlers[i]
		stats[i] = HandlerStats{Counts: h.counts, Held: h.held, DedupWindow: h.DedupWindow}
	}
	for _, p := range e.open {
		for i, ids := range p.ids {
			if ids != nil {
				stats[i].IDs += ids.count
				stats[i].DedupWindow = min(stats[i].DedupWindow, ids.windowInForce(e.now))
			}
		}
	}
	return stats
}

// ParkedStats describes one partition's parked records.
type ParkedStats struct {
	Records, Bytes int
	// Oldest is how long ago the first of them was parked.
	Oldest time.Duration
}

// Parked is zero for a dropped partition.
func (e *Engine) Parked(p *Partition) ParkedStats {
	stats := ParkedStats{Records: p.parking.records, Bytes: p.parking.bytes}
	if stats.Records > 0 {
		stats.Oldest = time.Duration(max(e.now-(*p.parking.tasks.front()).history.since, 0))
	}
	return stats
}
