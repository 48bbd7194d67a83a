package results

import (
	"slices"
	"strconv"
	"strings"
)

// Series is one figure of every run, sorted.
type Series []float64

// Median needs at least one run.
func (s Series) Median() float64 { return (s[(len(s)-1)/2] + s[len(s)/2]) / 2 }

// figure is one thing that samples measure.
type figure struct {
	unit         string
	of           func(Sample) float64
	moreIsBetter bool
}

var (
	perSecond   = figure{"records/s", func(s Sample) float64 { return s.PerSecond }, true}
	mbPerSecond = figure{"MB/s", func(s Sample) float64 { return s.MBPerSecond }, true}
	trend       = figure{"trend", func(s Sample) float64 { return s.Trend }, true}
	jit         = figure{"% JIT", func(s Sample) float64 { return s.JITPercent }, false}
	tail        = figure{"s for the last 1%", func(s Sample) float64 { return s.TailSeconds }, false}
	cpuMicros   = figure{"CPU µs/record", func(s Sample) float64 { return s.CPUMicros }, false}
	peakMB      = figure{"peak MB", func(s Sample) float64 { return s.PeakMB }, false}
	p50         = figure{"ms at p50", func(s Sample) float64 { return s.P50Millis }, false}
	p99         = figure{"ms at p99", func(s Sample) float64 { return s.P99Millis }, false}
	cpuPercent  = figure{"% of a core", func(s Sample) float64 { return s.CPUPercent }, false}
	steps       = figure{"transaction steps", func(s Sample) float64 { return s.TransactionSteps }, false}
)

// figures returns those of a kind, the main one first.
func (k Kind) figures() []figure {
	switch k {
	case Latency:
		return []figure{p99, p50, cpuMicros, peakMB, jit}
	case Idle:
		return []figure{cpuPercent, steps, peakMB}
	}
	return []figure{perSecond, mbPerSecond, cpuMicros, peakMB, trend, jit}
}

func (e Entrant) series(f figure) (s Series) {
	for _, sample := range e.Samples {
		s = append(s, f.of(sample))
	}
	slices.Sort(s)
	return s
}

func (e Entrant) median(f figure) float64 { return e.series(f).Median() }

// choice picks entrants.
type choice = func(Entrant) bool

func named(name string) choice   { return func(e Entrant) bool { return e.Name == name } }
func inClass(class Class) choice { return func(e Entrant) bool { return e.Class == class } }
func isPeer(e Entrant) bool      { return e.Class == Default || e.Class == Tuned }

// family picks a peer, tuned or not.
func family(name string) choice {
	return func(e Entrant) bool { return strings.TrimSuffix(e.Name, "-tuned") == name }
}

// best returns the chosen entrant with the best median.
func (r Row) best(f figure, chosen choice) (best Entrant, found bool) {
	for _, e := range r.Entrants {
		if len(e.Samples) > 0 && chosen(e) && (!found || e.median(f) > best.median(f) == f.moreIsBetter) {
			best, found = e, true
		}
	}
	return best, found
}

// number shows at least three digits of a figure, with commas between thousands.
func number(value float64) string {
	switch size := max(value, -value); {
	case size == 0:
		return "0"
	case size < 10:
		return strconv.FormatFloat(value, 'f', 2, 64)
	case size < 100:
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	digits := strconv.FormatFloat(value, 'f', 0, 64)
	for at := len(digits) - 3; at > 0 && digits[at-1] != '-'; at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}
