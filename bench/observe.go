package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// transcript is a child's output, which may be read while it grows.
type transcript struct {
	mu   sync.Mutex
	text []byte
}

func (t *transcript) Write(text []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, text...)
	return len(text), nil
}

func (t *transcript) all() []byte {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.Clip(t.text)
}

// tail returns as much as is worth printing with a failure.
func (t *transcript) tail() []byte {
	text := t.all()
	return text[max(len(text)-16<<10, 0):]
}

// logLine is the fields of the kpipe program's log that the harness reads.
type logLine struct {
	Time      time.Time
	Msg, Addr string
	Sequence  int64
}

// logged waits for the first line with that message.
func (p *process) logged(ctx context.Context, message string) (line logLine, err error) {
	err = p.await(ctx, func() bool {
		for text := range bytes.Lines(p.output.all()) {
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
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+serving.Addr+"/metrics", nil)
	if err != nil {
		return counts{}, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return counts{}, err
	}
	defer response.Body.Close()
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(response.Body)

	sum := func(name, outcome string) (total int64) {
		for _, metric := range families[name].GetMetric() {
			wanted := outcome == ""
			for _, label := range metric.GetLabel() {
				wanted = wanted || label.GetName() == "outcome" && label.GetValue() == outcome
			}
			if wanted {
				total += int64(metric.GetCounter().GetValue() + metric.GetGauge().GetValue())
			}
		}
		return total
	}
	return counts{
		handled: sum("kpipe_records_total", "handled"), duplicates: sum("kpipe_records_total", "duplicate"),
		deadLetters: sum("kpipe_records_total", "dead_letter"), retries: sum("kpipe_retries_total", ""),
		parked: sum("kpipe_parked_records", ""), ids: sum("kpipe_dedup_ids", ""),
	}, err
}

// awaitCounts returns the first counts of which done is true.
func (p *process) awaitCounts(ctx context.Context, done func(counts) bool) (counts, error) {
	var latest counts
	var scrapeErr error
	err := p.await(ctx, func() bool {
		var c counts
		if c, scrapeErr = p.counts(ctx); scrapeErr != nil {
			return true
		}
		latest = c
		return done(c)
	})
	if err == nil && scrapeErr != nil {
		err = p.failure(scrapeErr)
	}
	if err != nil {
		return latest, fmt.Errorf("the metrics last said %+v: %w", latest, err)
	}
	return latest, nil
}
