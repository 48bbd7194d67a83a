package main

import (
	"context"
	"fmt"
	"log"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/test/chaos/check"
)

const (
	pauseRounds = 3
	pauseRate   = 500 // transfers a second
)

// runPauses times the longest gap that a read_committed reader sees in any
// partition of the first stage's output. The settings are kpipe's defaults.
func runPauses(ctx context.Context, w *world) (findings string, err error) {
	for _, mode := range w.modes {
		alone := *w
		alone.modes = []check.Mode{mode}
		found, err := alone.eachMode(ctx, nil, func(pipelines []*pipeline) (string, error) {
			pipelines[0].findings = pipelines[0].timePauses(ctx)
			return conclude(ctx, pipelines)
		})
		if findings += found; err != nil {
			return findings, err
		}
	}
	return findings, nil
}

func (p *pipeline) timePauses(ctx context.Context) string {
	p.load.start(ctx, pauseRate, true)
	// flowing waits for three seconds with no long gap, and returns the longest before that.
	flowing := func() (pause time.Duration) {
		for calmSince, began := time.Now(), time.Now(); time.Since(calmSince) < 3*time.Second && sleep(ctx, 100*time.Millisecond); {
			ended, lasting := p.watcher.Silence()
			if pause = max(pause, ended); max(ended, lasting) > time.Second {
				calmSince = time.Now()
			}
			if time.Since(began) > stallLimit {
				p.Errorf("output did not come back")
				break
			}
		}
		return pause
	}
	flowing()

	var findings strings.Builder
	for _, event := range []struct {
		name string
		act  func(*slot)
	}{
		{"nothing", func(*slot) {}},
		{"SIGTERM and a new instance", func(s *slot) { s.stop(); s.start("") }},
		{"kill -9 and a restart", func(s *slot) {
			victim := s.current.Load()
			victim.kill()
			s.start(victim.instance)
		}},
	} {
		var pauses []time.Duration
		for _, s := range p.workers[:pauseRounds] {
			event.act(s)
			await(ctx, stallLimit, func() bool { return s.working() != nil })
			pauses = append(pauses, flowing().Round(10*time.Millisecond))
		}
		log.Printf("%s: after %s: %v", p.mode, event.name, pauses)
		fmt.Fprintf(&findings, "  longest pause after %s: %v\n", event.name, pauses)
	}
	return findings.String()
}
