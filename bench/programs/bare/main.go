// Command bare is the least that the pipeline can cost on librdkafka: kpipe's
// batched client, codec, headers, partitioner and guarantees, with no engine.
// Its distance from kpipe is what the engine costs.
//
// It has no metrics, retries or dead letters, runs a partition's records one by
// one, decodes them all into one message, and does not check strings for UTF-8.
// It must be its group's only member: losing a partition ends it with an error.
// Nor does it drain: what is uncommitted when it stops would come again.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"github.com/kpipe-go/kpipe/bench/workload"
	"github.com/kpipe-go/kpipe/internal/kafka"
)

// tuning is a mode's pace.
type tuning struct {
	// chunks bounds what waits for a commit, at up to 256 records each.
	chunks    int
	commitGap time.Duration
	// kafka is where librdkafka's settings differ from kpipe's.
	kafka map[string]string
}

var (
	plainTuning = tuning{chunks: 512, commitGap: 50 * time.Millisecond, kafka: map[string]string{"linger.ms": "10"}}
	// A transaction's payments wait in memory until the one before it has ended.
	transactionalTuning = tuning{chunks: 128, commitGap: 10 * time.Millisecond}
)

func main() {
	debug.SetGCPercent(400)
	workload.Main(run)
}

type pipeline struct {
	job     workload.Job
	member  *kafka.Member
	fetcher *kafka.Fetcher
	writer  writer
	// chunks go from the partitions' readers to the committer.
	chunks chan chunk
	// assigned starts a partition's reader, and fail ends the run.
	assigned func(kafka.Partition)
	fail     context.CancelCauseFunc
}

func run(stop context.Context, job workload.Job) error {
	tuned := plainTuning
	if job.Transactional {
		tuned = transactionalTuning
	}
	settings, err := kafka.NewSettings(job.Brokers, tuned.kafka, slog.Default())
	if err != nil {
		return err
	}
	p := &pipeline{job: job, chunks: make(chan chunk, tuned.chunks)}
	if p.member, err = kafka.NewMember(settings, job.Group); err != nil {
		return err
	}
	defer p.member.Close()
	if p.fetcher, err = kafka.NewFetcher(settings, job.Group, workload.Partitions); err != nil {
		return err
	}
	defer p.fetcher.Close()
	if p.writer, err = newWriter(stop, settings, job, p.member); err != nil {
		return err
	}
	defer p.writer.close()

	ctx, fail := context.WithCancelCause(stop)
	defer fail(nil)
	p.fail = fail
	var running sync.WaitGroup
	p.assigned = func(partition kafka.Partition) {
		if ctx.Err() == nil {
			running.Go(func() { fail(p.read(ctx, partition)) })
		}
	}
	running.Go(func() { fail(p.commit(ctx, tuned.commitGap)) })
	fail(p.member.Run(ctx, []string{job.Input}, p))
	running.Wait()
	if err := context.Cause(ctx); !errors.Is(err, context.Cause(stop)) {
		return err
	}
	return nil
}

// Assigned implements kafka.Owner.
func (p *pipeline) Assigned(partitions []kafka.Partition) {
	for _, partition := range partitions {
		p.assigned(partition)
	}
}

// Revoked implements kafka.Owner.
func (p *pipeline) Revoked(partitions []kafka.Partition) { p.Lost(partitions) }

// Lost implements kafka.Owner.
func (p *pipeline) Lost(partitions []kafka.Partition) {
	p.fail(fmt.Errorf("the group took back %v", partitions))
}
