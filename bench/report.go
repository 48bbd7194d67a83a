package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// result holds a row's samples, by entrant.
type result struct {
	row     row
	samples map[entrant][]sample
}

// series is one figure of every run, sorted.
type series []float64

func (r result) series(e entrant, figure func(sample) float64) (s series) {
	for _, sample := range r.samples[e] {
		s = append(s, figure(sample))
	}
	slices.Sort(s)
	return s
}

func (s series) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func perSecond(s sample) float64   { return s.perSecond }
func cpuMicros(s sample) float64   { return s.cpuMicros }
func peakMB(s sample) float64      { return s.peakMB }
func tailSeconds(s sample) float64 { return s.tail.Seconds() }

// report is what the rows have measured.
type report struct {
	rates []result
	// notes are the findings of the rows that are not rates.
	notes []string
}

func (rep report) text() string {
	if len(rep.rates)+len(rep.notes) == 0 {
		return ""
	}
	var out strings.Builder
	fmt.Fprintf(&out, "\nFigures are medians, but memory is the highest. %s, %s/%s, %d cores.\n",
		runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	if len(rep.rates) > 0 {
		fmt.Fprintln(table, "\nROW\tBACKLOG\tPROGRAM\tRUNS\tRECORDS/S\tSLOWEST-FASTEST\tCPU µs/RECORD\tPEAK RSS MB\tRATIO")
	}
	for _, r := range rep.rates {
		for _, e := range r.row.entrants {
			rates := r.series(e, perSecond)
			fmt.Fprintf(table, "%s\t%d\t%s\t%4d\t%9.0f\t%.0f-%.0f\t%13.2f\t%11.0f\t%s\n",
				r.row.name, r.row.backlog, e.name, len(rates), rates.median(), slices.Min(rates), slices.Max(rates),
				r.series(e, cpuMicros).median(), slices.Max(r.series(e, peakMB)), r.ratios(e))
		}
	}
	_ = table.Flush() // a Builder does not fail
	for _, note := range rep.notes {
		fmt.Fprintf(&out, "\n%s\n", note)
	}
	return out.String()
}

// ratios compares an entrant with its workers' limit and, if it is the row's
// first, with each other one.
func (r result) ratios(e entrant) string {
	rate := r.series(e, perSecond).median()
	var ratios []string
	if limit := r.row.limit(); limit > 0 {
		ratios = append(ratios, fmt.Sprintf("%.1f%% of %.0f", 100*rate/limit, limit))
	}
	if e == r.row.entrants[0] {
		for _, peer := range r.row.entrants[1:] {
			share := rate / r.series(peer, perSecond).median()
			if r.row.Backoff {
				ratios = append(ratios, fmt.Sprintf("%.1f%% of %s (target 80%%)", 100*share, peer.name))
			} else {
				extra := r.series(e, cpuMicros).median() - r.series(peer, cpuMicros).median()
				ratios = append(ratios, fmt.Sprintf("%.2fx %s (%+.2f µs)", share, peer.name, extra))
			}
		}
	}
	if r.row.Backoff {
		ratios = append(ratios, fmt.Sprintf("the last 1%% took %.1f s", r.series(e, tailSeconds).median()))
	}
	return strings.Join(ratios, ", ")
}
