package main

import (
	"math"
	"testing"
)

func TestOnlyTheSecondHalfIsTimed(t *testing.T) {
	// A thousand records in a cold four seconds, as many in a warm one, and some after the stop.
	var times []int64
	for i := range int64(1000) {
		times = append(times, 1004+4*i, 5001+i, 7000, 0)
	}
	used := meter{readings: []reading{{0, 0, 0}, {4900, 8, 4}, {5100, 8.2, 4}, {6000, 8.6, 4.05}, {7000, 20, 9}}}
	s, err := timeOutput(newPace(times, 6000), 0.5, &used, 1, 2000)
	if err != nil || s.PerSecond != 1000 || s.MBPerSecond != 2 || s.Trend != 1 || math.Abs(s.CPUMicros-500)+math.Abs(s.JITPercent-10) > 1e-6 {
		t.Errorf("got %+v, %v; want 1,000 a second, 2 MB/s, a trend of 1, and 500 µs of which 10%% compile", s, err)
	}
}

func TestAStallBeforeTheStopCounts(t *testing.T) {
	w, err := newPace([]int64{10, 20, 30, 40}, 1020).after(0.5)
	if want := (window{20, 1020, 2}); w != want || err != nil {
		t.Errorf("got %v, %v; want %v", w, err, want)
	}
}

func TestBurstsAreTimedWhole(t *testing.T) {
	w, err := newPace([]int64{10, 20, 20, 20}, 20).after(0.5)
	if want := (window{10, 20, 3}); w != want || err != nil {
		t.Errorf("got %v, %v; want %v", w, err, want)
	}
	_, err = newPace([]int64{10, 10}, 20).after(0.5)
	expect(t, err, "too short")
}
