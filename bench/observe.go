package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/kpipe-go/kpipe/internal/testbed"
)

// process is a measured program that has started.
type process struct{ *testbed.Process }

// logLine is the fields of a program's log that the harness reads.
type logLine struct {
	Time      time.Time
	Msg, Addr string
	Sequence  int64
}

// logged waits for the first line with that message.
func (p *process) logged(ctx context.Context, message string) (line logLine, err error) {
	err = p.Await(ctx, func() bool {
		for text := range bytes.Lines(p.Output()) {
			if json.Unmarshal(text, &line) == nil && line.Msg == message {
				return true
			}
		}
		return false
	})
	if err != nil {
		return line, fmt.Errorf("wait for the log line %q: %w", message, err)
	}
	return line, nil
}

// counts is what the kpipe program's metrics say.
type counts struct{ handled, duplicates, deadLetters, retries, parked, ids int64 }

func (p *process) counts(ctx context.Context) (counts, error) {
	serving, err := p.logged(ctx, "serving metrics and health")
	if err != nil {
		return counts{}, err
	}
	metrics, err := testbed.Scrape(ctx, serving.Addr)
	sum := func(name string, labels ...string) int64 {
		total, _ := metrics.Sum(name, labels...)
		return int64(total)
	}
	return counts{
		handled: sum("kpipe_records_total", "outcome=handled"), duplicates: sum("kpipe_records_total", "outcome=duplicate"),
		deadLetters: sum("kpipe_records_total", "outcome=dead_letter"), retries: sum("kpipe_retries_total"),
		parked: sum("kpipe_parked_records"), ids: sum("kpipe_dedup_ids"),
	}, err
}

// awaitCounts returns the first counts of which done is true.
func (p *process) awaitCounts(ctx context.Context, done func(counts) bool) (counts, error) {
	var latest counts
	var scrapeErr error
	err := p.Await(ctx, func() bool {
		var c counts
		if c, scrapeErr = p.counts(ctx); scrapeErr != nil {
			return true
		}
		latest = c
		return done(c)
	})
	if err == nil && scrapeErr != nil {
		err = p.Failure(scrapeErr)
	}
	if err != nil {
		return latest, fmt.Errorf("the metrics last said %+v: %w", latest, err)
	}
	return latest, nil
}
