package results

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func entrant(name string, class Class, samples ...Sample) Entrant {
	return Entrant{Name: name, Class: class, Java: class == Default || class == Tuned, Samples: samples, Failed: len(samples) == 0}
}

func untyped(entrants ...Entrant) Row {
	return Row{Name: "untyped/plain", Scale: 1, Entrants: entrants}
}

var (
	ours = entrant("kpipe", Subject,
		Sample{PerSecond: 100, CPUMicros: 3, PeakMB: 100}, Sample{PerSecond: 900, CPUMicros: 3, PeakMB: 100}, Sample{PerSecond: 500, CPUMicros: 3, PeakMB: 100})
	peers = []Entrant{
		entrant("spring", Default, Sample{PerSecond: 250, PeakMB: 400}), entrant("streams", Default, Sample{PerSecond: 10, PeakMB: 900}),
		entrant("streams-tuned", Tuned, Sample{PerSecond: 450, PeakMB: 900}), entrant(Bare, Reference, Sample{PerSecond: 999, CPUMicros: 2}),
	}
)

func TestTargetsAreJudgedByMediansAgainstTheBestRival(t *testing.T) {
	latency := Row{Name: "latency/plain", Entrants: []Entrant{
		entrant("kpipe", Subject, Sample{P99Millis: 6}), entrant("spring", Default, Sample{P99Millis: 9}), entrant("spring-tuned", Tuned, Sample{P99Millis: 4}),
	}}
	for want, row := range map[string]Row{
		"2.00x met, 1.11x MISSED, +1.00 MISSED, 0.25x met":   untyped(append(peers, ours)...),
		"not judged, 1.11x MISSED, +1.00 MISSED, not judged": untyped(append(peers, ours, entrant("parallel", Default))...),
		"1.50x MISSED":          latency,
		"50.0% MISSED":          {Name: "5ms-64/transactional", Limit: 1000, Entrants: []Entrant{ours}},
		"0.50 met, 3.00 MISSED": {Name: "idle/plain", Entrants: []Entrant{entrant("kpipe", Subject, Sample{CPUPercent: 0.5, TransactionSteps: 3})}},
	} {
		var got []string
		for _, v := range row.verdicts() {
			if v.judged {
				got = append(got, v.show(v.value)+" "+v.mark())
			} else {
				got = append(got, v.mark())
			}
		}
		if got := strings.Join(got, ", "); got != want {
			t.Errorf("%s: got %q, want %q", row.Name, got, want)
		}
	}
}

func TestMergeKeepsOtherEntrantsOfTheSameSizeOnly(t *testing.T) {
	var r Results
	r.Merge(untyped(peers...))
	if row := r.Merge(untyped(ours, peers[0])); len(row.Entrants) != len(peers)+1 {
		t.Errorf("got %+v, want kpipe and each peer once", row.Entrants)
	}
	quick := untyped(ours)
	quick.Quick = true
	if r.Merge(quick); len(r.Rows) != 1 || len(r.Rows[0].Entrants) != 1 {
		t.Errorf("got %+v, want the quick row alone", r.Rows)
	}
}

func TestSavedResultsGiveTheSameReportAndAChart(t *testing.T) {
	dir := t.TempDir()
	r := Results{[]Row{untyped(append(slices.Clone(peers), ours)...)}}
	if err := r.Save(filepath.Join(dir, "r.json")); err != nil {
		t.Fatal(err)
	}
	if loaded, err := Load(filepath.Join(dir, "r.json")); err != nil || loaded.Text() != r.Text() {
		t.Errorf("got %s, %v; want %s", loaded.Text(), err, r.Text())
	}
	chart, err := os.ReadFile(filepath.Join(dir, "r.svg"))
	for text, want := range map[string]bool{"kpipe": true, "spring": true, "streams-tuned": true, "target missed": true, "streams": false} {
		if err != nil || strings.Contains(string(chart), ">"+text+"<") != want {
			t.Errorf("the chart should have %q: %t (%v)", text, want, err)
		}
	}
}
