package rig

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
)

const samplePause = 20 * time.Millisecond

// Sample is a group's commit, and how much had been written just after it was seen. Each is by partition.
type Sample struct{ Committed, ResultEnds, RetryEnds map[int32]int64 }

// SampleCommits watches the pipeline's commits in the background. stop returns
// one sample for each change that was seen. The retry topic must exist.
func (p *Pipeline) SampleCommits() (stop func() []Sample) {
	ctx, cancel := context.WithCancel(p.ctx)
	var (
		samples  []Sample
		sampling sync.WaitGroup
	)
	sampling.Go(func() {
		var last kadm.Offsets
		for ctx.Err() == nil {
			time.Sleep(samplePause)
			fetched, err := p.Admin.FetchOffsets(ctx, p.Name(p.Group))
			if errors.Join(err, fetched.Error()) != nil || slices.Equal(fetched.Offsets().Sorted(), last.Sorted()) {
				continue
			}
			results, retry := p.Name(Results), p.Name(RetryTopic(p.Group, Jobs))
			listed, err := p.Admin.ListEndOffsets(ctx, results, retry)
			if errors.Join(err, listed.Error()) == nil {
				last = fetched.Offsets()
				ends := listed.Offsets()
				samples = append(samples, Sample{plain(last[p.Name(Jobs)]), plain(ends[results]), plain(ends[retry])})
			}
		}
	})
	stop = func() []Sample {
		cancel()
		sampling.Wait()
		return samples
	}
	p.t.Cleanup(func() { stop() })
	return stop
}

func plain(offsets map[int32]kadm.Offset) map[int32]int64 {
	at := map[int32]int64{}
	for partition, offset := range offsets {
		at[partition] = offset.At
	}
	return at
}

// CountMembers counts a group's members, in a rebalance too.
func (e *Env) CountMembers(group string) (n int) {
	e.t.Helper()
	e.Eventually(func() error {
		_, members, err := e.describe(e.Name(group))
		n = len(members)
		return err
	})
	return n
}
