package main

import (
	"errors"
	"slices"
	"time"
)

// pace is how a run's output grew, by the broker's clock. Times are in Unix ms.
type pace struct {
	start int64
	// totals holds how many records there were by the end of each millisecond.
	totals []int64
}

// newPace takes the records' times, with 0 for one that is missing, and leaves out those after end.
func newPace(times []int64, end int64) pace {
	p := pace{start: end}
	for _, at := range times {
		if at != 0 {
			p.start = min(p.start, at)
		}
	}
	p.totals = make([]int64, end-p.start+1)
	for _, at := range times {
		if at != 0 && at <= end {
			p.totals[at-p.start]++
		}
	}
	for i := range p.totals[1:] {
		p.totals[i+1] += p.totals[i]
	}
	return p
}

// window is the end of a run: the records after from, up to and at to.
type window struct{ from, to, records int64 }

func (w window) length() time.Duration { return millis(w.to - w.from) }
func (w window) perSecond() float64    { return float64(w.records) / w.length().Seconds() }

// after returns the window that opens once a share of the records is written. If
// those that remain came in that same millisecond, it opens with the ones before.
func (p pace) after(share float64) (window, error) {
	last := len(p.totals) - 1
	total := p.totals[last]
	opens, _ := slices.BinarySearch(p.totals, int64(share*float64(total)))
	if p.totals[opens] == total {
		if opens == 0 {
			return window{}, errors.New("the run was too short to time")
		}
		opens, _ = slices.BinarySearch(p.totals, p.totals[opens-1])
	}
	return window{p.start + int64(opens), p.start + int64(last), total - p.totals[opens]}, nil
}

func millis(n int64) time.Duration { return time.Duration(n) * time.Millisecond }
