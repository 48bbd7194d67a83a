package main

import (
	"cmp"
	"context"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/kpipe-go/kpipe/test/chaos/check"
)

// A burst is up to maxBurst faults, which start burstGap apart on average and so overlap.
const (
	maxBurst = 9
	burstGap = time.Second
)

// suspectAfter is how long a commit may stand still before faults are held back.
const suspectAfter = 30 * time.Second

// overtime is how long a run that has all else goes on for a kind of fault that has not landed.
const overtime = 4 * time.Minute

var stormSettings = []string{
	fmt.Sprint("KPIPE_KAFKA_SESSION_TIMEOUT_MS=", sessionTimeout.Milliseconds()),
	fmt.Sprint("KPIPE_KAFKA_TRANSACTION_TIMEOUT_MS=", transactionTimeout.Milliseconds()),
}

// storm is the faults of one pipeline.
type storm struct {
	*pipeline
	over atomic.Bool
	// suspect holds all faults back while a commit stands still, so that it must recover by itself.
	suspect      atomic.Bool
	longestStall time.Duration

	tallyMu sync.Mutex
	landed  map[string]int
}

// runFaults mixes faults until enough of every kind have landed, and enough transfers are through.
func runFaults(ctx context.Context, w *world) (string, error) {
	return w.eachMode(ctx, stormSettings, func(pipelines []*pipeline) (string, error) {
		storms := map[*pipeline]*storm{}
		for _, p := range pipelines {
			storms[p] = &storm{pipeline: p, landed: map[string]int{killBroker: 0, killGroupCoordinator: 0, killTransactionCoordinator: 0}}
			for _, f := range faults {
				storms[p].landed[f.name] = 0
			}
			p.load.start(ctx, w.rate(), false)
		}

		raging, calm := context.WithCancel(ctx)
		defer calm()
		var beside sync.WaitGroup
		beside.Go(func() { w.killBrokers(ctx, raging, slices.Collect(maps.Values(storms))) })
		for _, s := range storms {
			beside.Go(func() { s.watchCommits(raging) })
		}
		together(pipelines, func(p *pipeline) {
			storms[p].rage(ctx)
			storms[p].over.Store(true)
			p.load.stop()
		})
		calm()
		beside.Wait()
		for p, s := range storms {
			p.findings = s.summary()
		}
		return conclude(ctx, pipelines)
	})
}

func (s *storm) count(name string) {
	s.tallyMu.Lock()
	defer s.tallyMu.Unlock()
	s.landed[name]++
	progress := s.watcher.Progress()
	log.Printf("%-14s %-31s %7d published, %7d posted, %5d parked", s.mode, name, s.load.sent.Load(), progress.Posted, progress.Parked)
}

// tally returns how many faults have landed, and the kinds of which none has.
func (s *storm) tally() (total int, missing []string) {
	s.tallyMu.Lock()
	defer s.tallyMu.Unlock()
	for name, count := range s.landed {
		if total += count; count == 0 {
			missing = append(missing, name)
		}
	}
	return total, missing
}

// rage strikes in bursts, and after each waits until a like share of the
// transfers is through. So faults meet all parts of the run, and none can hide,
// or mend, a pipeline that has not recovered from the last.
func (s *storm) rage(ctx context.Context) {
	random := rand.New(rand.NewPCG(s.seed, uint64(callers+slices.Index(allModes, s.mode))))
	var striking sync.WaitGroup
	defer striking.Wait()
	var underWay atomic.Int32
	var deck []fault
	for struck, deadline := 0, (time.Time{}); ; {
		for s.suspect.Load() && sleep(ctx, time.Second) {
		}
		// Faults that are still under way count too, as they will most likely land.
		total, _ := s.tally()
		due := min(total+int(underWay.Load()), s.faults)
		if !s.awaitPosted(ctx, max(s.records*due/s.faults, s.watcher.Progress().Posted+1)) {
			return
		}
		total, missing := s.tally()
		if total >= s.faults && s.watcher.Progress().Posted >= s.records {
			if len(missing) == 0 {
				return
			}
			if deadline = cmp.Or(deadline, time.Now().Add(overtime)); time.Now().After(deadline) {
				s.Errorf("%d faults landed, and none of %q", total, missing)
				return
			}
			striking.Wait()
		}
		if struck > 5*s.faults+1000 {
			s.Errorf("only %d faults landed in %d tries", total, struck)
			return
		}
		for range 1 + random.IntN(maxBurst) {
			if len(deck) == 0 {
				deck = slices.Clone(faults)
				random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
			}
			f, own := deck[0], rand.New(rand.NewPCG(random.Uint64(), 0))
			// A kind that has missed so far takes the next one's turn.
			if i := slices.IndexFunc(faults, func(f fault) bool { return slices.Contains(missing, f.name) }); i >= 0 && struck >= 2*len(faults) {
				f, missing = faults[i], slices.DeleteFunc(missing, func(name string) bool { return name == faults[i].name })
			}
			deck, struck = deck[1:], struck+1
			underWay.Add(1)
			striking.Go(func() {
				defer underWay.Add(-1)
				if f.try(ctx, s.pipeline, own) {
					s.count(f.name)
				}
			})
			sleep(ctx, time.Duration(random.Int64N(2*int64(burstGap))))
		}
	}
}

func (s *storm) awaitPosted(ctx context.Context, enough int) bool {
	for posted := -1; posted < enough; {
		before := posted
		if !await(ctx, stallLimit, func() bool { posted = s.watcher.Progress().Posted; return posted > before }) {
			s.stalled("nothing was posted for %v", stallLimit)
			return false
		}
	}
	return true
}

// watchCommits finds one partition that hangs, which the others' progress would hide until a fault freed it.
func (s *storm) watchCommits(ctx context.Context) {
	defer s.suspect.Store(false)
	since := map[check.Commit]time.Time{}
	for sleep(ctx, 2*time.Second) {
		behind, err := s.kafka.Behind(ctx)
		if err != nil {
			continue // a broker is down
		}
		maps.DeleteFunc(since, func(c check.Commit, _ time.Time) bool { return !slices.Contains(behind, c) })
		var still time.Duration
		for _, c := range behind {
			since[c] = cmp.Or(since[c], time.Now())
			still = max(still, time.Since(since[c]))
			if s.longestStall = max(s.longestStall, still); still > suspectAfter+stallLimit {
				s.stalled("%+v has not moved for %v", c, still.Round(time.Second))
				return
			}
		}
		s.suspect.Store(still > suspectAfter)
	}
}

func (s *storm) summary() string {
	total, _ := s.tally()
	var kinds []string
	for _, name := range slices.Sorted(maps.Keys(s.landed)) {
		kinds = append(kinds, fmt.Sprintf("%s %d", name, s.landed[name]))
	}
	return fmt.Sprintf("  %d faults: %s\n  the longest that a commit stood still: %v\n", total, strings.Join(kinds, ", "), s.longestStall.Round(time.Second))
}
