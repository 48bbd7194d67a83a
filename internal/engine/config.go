package engine

import "time"

// Config is fixed for an engine's life.
type Config struct {
	Handlers []Policy
	// HoldOutputs keeps a record's outputs back until it retires, for its
	// checkpoint to write. Otherwise TakeOutputs has them when it finishes.
	HoldOutputs bool
	// CommitFirst checkpoints records when they are admitted, and starts them after Committed.
	CommitFirst bool
	// WindowRecords bounds each partition's window.
	WindowRecords int
	// WindowBytes bounds all windows together; partitions get equal shares.
	WindowBytes int
	// ParkedBytes is shared out like WindowBytes. A partition may pass its
	// share while all together hold less than half.
	ParkedBytes int
	// OutputBytes is how much output may wait to be taken before nothing starts.
	OutputBytes int
}

// Policy is what the engine needs to know of a handler.
type Policy struct {
	// ProbeAfter is the wait before the nth probe of a held handler, from 1.
	ProbeAfter func(n int) time.Duration
	// DedupWindow and MaxIDs bound how long a finished id is remembered.
	DedupWindow time.Duration
	MaxIDs      int
	// MaxParked is the length of the largest record that may be parked. 0 parks none.
	MaxParked int
	// BatchSize above 1 lets so many tasks start together. The oldest waits up to BatchWait for the rest.
	BatchSize int
	BatchWait time.Duration
	Rate      Rate
	// Delay is counted from a record's timestamp, or its admission if that is earlier.
	Delay time.Duration
}

// Time is in nanoseconds since the Unix epoch.
type Time int64

// Never is later than every other Time.
const Never Time = 1<<63 - 1

// Add returns t+d, and stops at Never.
func (t Time) Add(d time.Duration) Time { return t + min(Time(d), Never-t) }

// Millis returns t in Unix milliseconds.
func (t Time) Millis() int64 { return int64(t) / int64(time.Millisecond) }

// FromMillis is the inverse of Millis.
func FromMillis(millis int64) Time {
	return Time(min(millis, Never.Millis()) * int64(time.Millisecond))
}
