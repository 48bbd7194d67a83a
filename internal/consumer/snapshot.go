package consumer

import (
	"fmt"

	"github.com/kpipe-go/kpipe/internal/checkpoint"
	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
)

// Snapshot describes a consumer at one moment.
type Snapshot struct {
	Group       string
	Handlers    []pool.HandlerStats
	Partitions  []PartitionStats
	Checkpoints checkpoint.Counts
	// Expired counts, by topic, the offsets that retention removed unread.
	Expired map[string]uint64
}

// PartitionStats describes one assigned partition.
type PartitionStats struct {
	Partition kafka.Partition
	// Lag is from the committed offset to the end, or -1 before the first restore.
	Lag     int64
	Stopped bool
	Parked  engine.ParkedStats
}

// Snapshot may be called at any time.
func (c *Consumer) Snapshot() Snapshot {
	snapshot := Snapshot{Group: c.group, Handlers: c.pool.Stats(), Checkpoints: c.writer.Counts(), Expired: map[string]uint64{}}
	for name, s := range c.sources {
		snapshot.Expired[name] = s.expired.Load()
	}
	for _, o := range c.currentOwners() {
		s := o.status()
		stats := PartitionStats{Partition: o.partition, Lag: -1, Stopped: s.stopped != nil}
		if s.session != nil {
			stats.Lag = max(o.end.Load()-s.session.Committed.Load(), 0)
			stats.Parked = s.session.Parked()
		}
		snapshot.Partitions = append(snapshot.Partitions, stats)
	}
	return snapshot
}

// Problems lists what will not mend itself. An absent broker is not among them.
func (c *Consumer) Problems() []error {
	problems := c.pool.Overdue()
	for _, o := range c.currentOwners() {
		if cause := o.status().stopped; cause != nil {
			problems = append(problems, fmt.Errorf("%s is stopped: %w", o.partition, cause))
		}
	}
	for i, problem := range problems {
		problems[i] = fmt.Errorf("group %s: %w", c.group, problem)
	}
	return problems
}
