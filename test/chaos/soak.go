package main

import (
	"context"
	"fmt"
	"log"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/internal/testbed"
)

const (
	// soakWarmUp is past the schema's dedup window, until which memory rightly grows.
	soakWarmUp = 5 * time.Minute
	visitTime  = 5 * time.Second
)

// gauges must not end above their start by more than a tenth and their slack.
var gauges = []struct {
	name  string
	slack float64
}{{"go_goroutines", 20}, {"process_open_fds", 10}, {"process_resident_memory_bytes", 4 << 20}}

// runSoak keeps workers up while others join and leave, connections break and
// producers are replaced. It compares the first and the last third after the warm-up.
func runSoak(ctx context.Context, w *world) (string, error) {
	if w.duration < 2*soakWarmUp {
		return "", fmt.Errorf("a soak needs a -duration of %v or more", 2*soakWarmUp)
	}
	return w.eachMode(ctx, nil, func(pipelines []*pipeline) (string, error) {
		together(pipelines, func(p *pipeline) { p.findings = p.soak(ctx) })
		return conclude(ctx, pipelines)
	})
}

func (p *pipeline) soak(ctx context.Context) string {
	p.load.start(ctx, p.rate(), false)
	residents, visitor := p.workers[:minWorkers], p.workers[minWorkers]
	random := rand.New(rand.NewPCG(p.seed, 0))
	samples := map[string][][]float64{} // by gauge and resident
	for _, g := range gauges {
		samples[g.name] = make([][]float64, len(residents))
	}
	var rebalances, harms int
	for began := time.Now(); time.Since(began) < p.duration && sleep(ctx, visitTime); rebalances++ {
		if visitor.current.Load() == nil {
			visitor.start("")
		} else {
			visitor.stop()
		}
		victim := residents[random.IntN(len(residents))]
		harm := []func(strike) bool{strike.cut, strike.loseReply, strike.delayCommit}[rebalances%3]
		if harm(strike{ctx, random, victim, victim.current.Load()}) {
			harms++
		}
		if time.Since(began) < soakWarmUp {
			continue
		}
		for i, s := range residents {
			metrics, err := testbed.Scrape(ctx, *s.current.Load().metrics.Load())
			if err != nil {
				p.Errorf("read the metrics: %v", err)
				return ""
			}
			for _, g := range gauges {
				value, _ := metrics.Sum(g.name)
				samples[g.name][i] = append(samples[g.name][i], value)
			}
		}
	}
	log.Printf("%s: the soak is over", p.mode)

	var findings strings.Builder
	fmt.Fprintf(&findings, "  %d joins and leaves, %d network faults\n", rebalances, harms)
	for _, g := range gauges {
		for i, series := range samples[g.name] {
			if len(series) < 3 {
				continue // the run was interrupted
			}
			third := len(series) / 3
			early, middle, late := median(series[:third]), median(series[third:2*third]), median(series[2*third:])
			fmt.Fprintf(&findings, "  worker %d %s: %.0f, %.0f, %.0f\n", i+1, g.name, early, middle, late)
			if early == 0 || late > early*1.1+g.slack {
				p.Errorf("%s of worker %d went from %.0f to %.0f", g.name, i+1, early, late)
			}
		}
	}
	return findings.String()
}

func median(series []float64) float64 { return slices.Sorted(slices.Values(series))[len(series)/2] }
