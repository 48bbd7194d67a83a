package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/kpipe-go/kpipe/test/chaos/check"
	"github.com/kpipe-go/kpipe/test/internal/proxy"
)

const (
	brokers    = 3
	partitions = 6
	// A pipeline starts with usualWorkers.
	minWorkers, usualWorkers, maxWorkers = 2, 3, 4
	// stallLimit is how long a pipeline, or one partition of it, may make no progress.
	stallLimit = 90 * time.Second
)

// pipeline is one mode's publisher, workers, topics and reader.
type pipeline struct {
	*world
	mode  check.Mode
	kafka check.Pipeline
	// settings are its processes' environment, unless the harness's own says otherwise.
	settings  []string
	publisher *slot
	workers   []*slot
	children  atomic.Int32
	load      *load
	watcher   *check.Watcher
	running   sync.WaitGroup
	// findings are the scenario's own.
	findings string

	mu       sync.Mutex
	cleanups []func()
	problems []error
	deposed  map[int32][]time.Time
}

// eachMode runs a pipeline for each mode side by side, and closes them when use returns.
func (w *world) eachMode(ctx context.Context, settings []string, use func([]*pipeline) (string, error)) (string, error) {
	var all []*pipeline
	defer func() { together(all, (*pipeline).close) }()
	for _, mode := range w.modes {
		p := &pipeline{
			world: w, mode: mode, settings: settings, deposed: map[int32][]time.Time{},
			kafka: check.Pipeline{Brokers: w.cluster.Addrs(), Admin: w.admin, Prefix: string(mode) + ".", Partitions: partitions},
		}
		all = append(all, p)
		if err := p.open(ctx); err != nil {
			return "", fmt.Errorf("%s: %w", mode, err)
		}
	}
	for _, p := range all {
		started := func() bool { return p.publisher.working() != nil && len(p.workingSlots()) == usualWorkers }
		if await(ctx, stallLimit, func() bool { return started() || p.err() != nil }); !started() {
			return "", errors.Join(fmt.Errorf("%s: the processes did not start", p.mode), p.err())
		}
	}
	return use(all)
}

func together(pipelines []*pipeline, run func(*pipeline)) {
	var running sync.WaitGroup
	for _, p := range pipelines {
		running.Go(func() { run(p) })
	}
	running.Wait()
}

func (p *pipeline) open(ctx context.Context) (err error) {
	// A new cluster takes a while to register its brokers, and to make the coordinators' topics.
	if !await(ctx, stallLimit, func() bool {
		for _, topic := range p.kafka.Named(check.Transfers, check.Audits, check.Cleared, check.Ledger, check.Postings) {
			if _, err = p.admin.CreateTopic(ctx, partitions, brokers, nil, topic); err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
				return false
			}
		}
		if _, err = p.kafka.Behind(ctx); err == nil {
			err = p.admin.FindTxnCoordinators(ctx, p.kafka.Prefix).Error()
		}
		if err == nil {
			_, err = p.kafka.OpenTransactions(ctx)
		}
		return err == nil || !sleep(ctx, time.Second)
	}) {
		return fmt.Errorf("prepare the cluster: %w", err)
	}
	p.load = newLoad(p)
	p.publisher = &slot{pipeline: p, publishes: true, network: proxy.New(p, p.cluster.Addrs())}
	p.publisher.start("")
	for i := range maxWorkers {
		p.workers = append(p.workers, &slot{pipeline: p, network: proxy.New(p, p.cluster.Addrs())})
		if i < usualWorkers {
			p.workers[i].start("")
		}
	}
	if p.watcher, err = p.kafka.Watch(ctx); err == nil {
		p.Cleanup(func() { p.watcher.Stop() })
	}
	return err
}

func (p *pipeline) slots() []*slot { return append(slices.Clone(p.workers), p.publisher) }

func (p *pipeline) workingSlots() []*slot {
	return slices.DeleteFunc(slices.Clone(p.workers), func(s *slot) bool { return s.working() == nil })
}

func (p *pipeline) close() {
	for _, s := range p.slots() {
		if s != nil && s.current.Load() != nil {
			s.current.Load().kill()
		}
	}
	for _, cleanup := range p.cleanups {
		cleanup()
	}
	p.running.Wait()
}

// Cleanup implements proxy.Owner.
func (p *pipeline) Cleanup(cleanup func()) { p.cleanups = append(p.cleanups, cleanup) }

// Errorf fails the run, and lets it go on.
func (p *pipeline) Errorf(format string, args ...any) {
	if p.interrupted.Err() != nil {
		return // what follows from that is no finding
	}
	err := fmt.Errorf("%s: "+format, append([]any{p.mode}, args...)...)
	log.Print(err)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.problems = append(p.problems, err)
}

// stalled fails the run, and ends the workers with their stacks in their logs.
func (p *pipeline) stalled(format string, args ...any) {
	p.Errorf("stalled: "+format, args...)
	for _, s := range p.workers {
		if c := s.current.Load(); c != nil {
			c.signal(syscall.SIGQUIT)
		}
	}
}

func (p *pipeline) err() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	return errors.Join(p.problems...)
}

func (p *pipeline) depose(writer int32) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.deposed[writer] = append(p.deposed[writer], time.Now())
}

// finish waits until all that was published has ended, and stops the processes.
func (p *pipeline) finish(ctx context.Context) {
	p.load.stop()
	p.publisher.stop()
	var last check.Progress
	// A stage's last outputs are the next one's lag, so one quiet moment proves nothing.
	for quiet, moved := 0, time.Now(); quiet < 6 && sleep(ctx, 500*time.Millisecond); {
		behind, err := p.kafka.Behind(ctx)
		progress := p.watcher.Progress()
		if quiet++; err != nil || len(behind) > 0 || progress.Parked > 0 || progress != last {
			quiet = 0
		}
		if progress.Posted != last.Posted {
			moved = time.Now()
		}
		if last = progress; time.Since(moved) > stallLimit {
			p.stalled("at %v, with %d records parked (%v)", behind, progress.Parked, err)
			break
		}
	}
	var stopping sync.WaitGroup
	for _, s := range p.workers {
		stopping.Go(s.stop)
	}
	stopping.Wait()
	p.running.Wait()
}

// judge follows finish. It returns a line of figures, and leaves anomalies among the problems.
func (p *pipeline) judge(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	// What a killed process left open ends at its timeout.
	await(ctx, 30*time.Second, func() bool {
		open, err := p.kafka.OpenTransactions(ctx)
		return err == nil && len(open) == 0
	})
	var history *check.History
	var err error
	// Leaders may still be moving back to the last broker that was killed.
	if !await(ctx, 30*time.Second, func() bool {
		history = &check.History{Mode: p.mode, Live: p.watcher.Stop(), Calls: p.load.calls, Deposed: p.deposed}
		err = p.kafka.Read(ctx, history)
		return err == nil
	}) {
		p.Errorf("read the results: %v", err)
		return ""
	}
	report := check.Judge(history)
	if err := report.Err(); err != nil {
		p.Errorf("%v", err)
	}
	progress := p.watcher.Progress()
	if progress.Posted == 0 || len(history.Commits) == 0 {
		p.Errorf("the checker saw %d postings and %d commits", progress.Posted, len(history.Commits))
	}
	return fmt.Sprintf("%s, seed %d: %d kinds of anomaly\n  %s\n  %d inputs to the stages: %d dead letters, %d copies dropped, %d parkings, %d commits, %d repeats (%d excused)\n",
		p.mode, p.seed, len(report.Anomalies), p.load, report.Records, report.DeadLetters, report.Dropped,
		progress.Parkings, len(history.Commits), report.Repeats, report.Excused)
}

// conclude finishes and judges the pipelines, one at a time for the memory.
func conclude(ctx context.Context, pipelines []*pipeline) (findings string, err error) {
	log.Print("waiting for the last records")
	together(pipelines, func(p *pipeline) { p.finish(ctx) })
	for _, p := range pipelines {
		if ctx.Err() != nil {
			return findings, context.Cause(ctx)
		}
		log.Print("checking ", p.mode)
		findings += p.judge(ctx) + p.findings
		err = errors.Join(err, p.err())
	}
	return findings, err
}
