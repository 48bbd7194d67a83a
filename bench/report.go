package main

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
)

// result holds a row's samples, by program.
type result struct {
	row     row
	samples map[string][]sample
}

// series is one figure of every run, sorted.
type series []float64

func (r result) series(program string, figure func(sample) float64) (s series) {
	for _, sample := range r.samples[program] {
		s = append(s, figure(sample))
	}
	slices.Sort(s)
	return s
}

func (s series) median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

func perSecond(s sample) float64 { return s.perSecond }
func cpuMicros(s sample) float64 { return s.cpuMicros }
func peakMB(s sample) float64    { return s.peakMB }

func report(results []result, runs int) string {
	var out strings.Builder
	fmt.Fprintf(&out, "\nRuns of each: %d. Figures are medians, but memory is the highest. %s, %s/%s, %d cores.\n\n",
		runs, runtime.Version(), runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ROW\tBACKLOG\tPROGRAM\tRECORDS/S\tSLOWEST-FASTEST\tCPU µs/RECORD\tPEAK RSS MB\tRATIO")
	for _, r := range results {
		for _, program := range r.row.programs {
			rates := r.series(program, perSecond)
			fmt.Fprintf(table, "%s\t%d\t%s\t%9.0f\t%.0f-%.0f\t%13.2f\t%11.0f\t%s\n",
				r.row.name, r.row.backlog, program, rates.median(), slices.Min(rates), slices.Max(rates),
				r.series(program, cpuMicros).median(), slices.Max(r.series(program, peakMB)), r.ratios(program))
		}
	}
	_ = table.Flush() // a Builder does not fail
	return out.String()
}

// ratios compares a program's rate with its workers' limit and, for the row's
// first program, with each other's.
func (r result) ratios(program string) string {
	rate := r.series(program, perSecond).median()
	var ratios []string
	if limit := r.row.limit(); limit > 0 {
		ratios = append(ratios, fmt.Sprintf("%.1f%% of %.0f", 100*rate/limit, limit))
	}
	if program == r.row.programs[0] {
		for _, peer := range r.row.programs[1:] {
			ratios = append(ratios, fmt.Sprintf("%.2fx %s", rate/r.series(peer, perSecond).median(), peer))
		}
	}
	return strings.Join(ratios, ", ")
}
