package check

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// Watcher is a read_committed reader that follows a pipeline while it runs.
type Watcher struct {
	stop    context.CancelFunc
	stopped chan struct{}

	mu       sync.Mutex
	live     map[string][][]Sighting
	progress Progress
	parked   parkedSet
	posted   map[int64]struct{}
	// heard is when the first stage last gave an output, by source partition.
	heard   []time.Time
	silence time.Duration
}

// Progress is what a Watcher has seen.
type Progress struct {
	// Posted counts the transfers that have come out of the last stage.
	Posted int
	// Parked counts the records that are parked now, and Parkings all entries ever written.
	Parked, Parkings int
}

// Watch starts to read. Call Stop.
func (p Pipeline) Watch(ctx context.Context) (*Watcher, error) {
	reader, err := p.reader(p.Named(slices.Concat(EventTopics(), retryTopics())...))
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	w := &Watcher{
		stop: stop, stopped: make(chan struct{}), live: map[string][][]Sighting{},
		parked: parkedSet{}, posted: map[int64]struct{}{}, heard: make([]time.Time, p.Partitions),
	}
	for _, topic := range EventTopics() {
		w.live[topic] = make([][]Sighting, p.Partitions)
	}
	go func() {
		defer close(w.stopped)
		defer reader.Close()
		for ctx.Err() == nil {
			// The client gets over errors by itself, and records that it missed would show against the later read.
			fetches, now := reader.PollFetches(ctx), time.Now()
			w.mu.Lock()
			fetches.EachRecord(func(r *kgo.Record) { w.note(strings.TrimPrefix(r.Topic, p.Prefix), r, now) })
			w.mu.Unlock()
			time.Sleep(20 * time.Millisecond) // fewer fetches leave more of the machine to the workers
		}
	}()
	return w, nil
}

func (w *Watcher) note(topic string, r *kgo.Record, now time.Time) {
	partitions := w.live[topic]
	if partitions == nil {
		if w.parked.note(r); r.Value != nil {
			w.progress.Parkings++
		}
		return
	}
	partitions[r.Partition] = append(partitions[r.Partition], sight(r))
	switch topic {
	case Postings:
		w.posted[Decode(r).Number] = struct{}{}
	case Cleared: // a key has the same partition here as in the source
		if last := w.heard[r.Partition]; !last.IsZero() {
			w.silence = max(w.silence, now.Sub(last))
		}
		w.heard[r.Partition] = now
	}
}

// Progress may be called at any time.
func (w *Watcher) Progress() Progress {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.progress.Posted, w.progress.Parked = len(w.posted), len(w.parked)
	return w.progress
}

// Silence returns the longest gap in any partition of the first stage's output
// that has ended since the last call, and the longest that still lasts.
func (w *Watcher) Silence() (ended, lasting time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	ended, w.silence = w.silence, 0
	return ended, time.Since(slices.MinFunc(w.heard, time.Time.Compare))
}

// Stop returns what was read, for History.Live.
func (w *Watcher) Stop() map[string][][]Sighting {
	w.stop()
	<-w.stopped
	return w.live
}
