// Package results holds what the benchmark has measured, judges it by the
// targets, and shows it as text, JSON and a chart.
package results

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// Results is rows, in the order in which they were first taken.
type Results struct{ Rows []Row }

// Row is one piece of work in one mode.
type Row struct {
	// Name is the work and, if it has modes, a slash and the mode.
	Name string
	Kind Kind `json:",omitzero"`
	// Scale and Quick are the flags that set its size.
	Scale float64
	Quick bool `json:",omitzero"`
	// Limit is the most records a second that its workers could handle, if they wait.
	Limit    float64   `json:",omitzero"`
	Entrants []Entrant `json:",omitzero"`
	// Text is the findings of a row that has no entrants.
	Text string `json:",omitzero"`
}

// The modes.
const (
	Plain         = "plain"
	Transactional = "transactional"
)

// Kind says which figures a row's samples have.
type Kind string

// The kinds.
const (
	Rate    Kind = ""
	Latency Kind = "latency"
	Idle    Kind = "idle"
)

// Class is an entrant's part in the comparison.
type Class string

// The classes.
const (
	Subject   Class = "kpipe"
	Default   Class = "default"   // a peer at its defaults
	Tuned     Class = "tuned"     // a peer at its best
	Reference Class = "reference" // no framework, or kpipe on easier work
)

// The references that targets name.
const (
	Bare       = "bare"
	NoDedup    = "kpipe-no-dedup"
	NoFailures = "kpipe-no-failures"
)

// Entrant is a program's runs in a row.
type Entrant struct {
	Name           string
	Class          Class
	About, Machine string
	Taken          time.Time
	Java           bool `json:",omitzero"`
	// Brief runs were cut short, and may not have reached their peak of speed or memory.
	Brief bool `json:",omitzero"`
	// A Failed entrant has no samples.
	Failed  bool `json:",omitzero"`
	Samples []Sample
}

// Sample is what one run measured.
type Sample struct {
	// PerSecond counts inputs, and MBPerSecond the values of inputs and outputs before compression.
	PerSecond, MBPerSecond float64 `json:",omitzero"`
	// Trend is the rate in the later half of what was timed, over that in all of it.
	// Well above 1, the program was still warming up.
	Trend float64 `json:",omitzero"`
	// JITPercent is the part of the timed CPU that a JVM spent compiling. A warm one spends little.
	JITPercent float64 `json:",omitzero"`
	// RanDry says that the backlog ended before the time did.
	RanDry bool `json:",omitzero"`
	// TailSeconds is how long the last hundredth of a whole backlog took.
	TailSeconds float64 `json:",omitzero"`
	// CPUMicros is for each input.
	CPUMicros, PeakMB    float64 `json:",omitzero"`
	P50Millis, P99Millis float64 `json:",omitzero"`
	// CPUPercent is of one core, and TransactionSteps counts entries in the broker's transaction log. Both are while idle.
	CPUPercent, TransactionSteps float64 `json:",omitzero"`
}

// Merge adds a row, and returns it as it now stands. Entrants that it lacks are
// kept from an earlier row of the same name and size.
func (r *Results) Merge(row Row) Row {
	i := slices.IndexFunc(r.Rows, func(old Row) bool { return old.Name == row.Name })
	if i < 0 {
		r.Rows = append(r.Rows, row)
		return row
	}
	if old := r.Rows[i]; old.Scale == row.Scale && old.Quick == row.Quick {
		for _, e := range old.Entrants {
			if !slices.ContainsFunc(row.Entrants, named(e.Name)) {
				row.Entrants = append(slices.Clip(row.Entrants), e)
			}
		}
	}
	r.Rows[i] = row
	return row
}

// Load reads what Save wrote.
func Load(path string) (r Results, err error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return r, err
	}
	if err := json.Unmarshal(text, &r); err != nil {
		return r, fmt.Errorf("read %s: %w", path, err)
	}
	return r, nil
}

// Save writes NAME.json and, if there is anything to draw, NAME.svg.
func (r Results) Save(path string) error {
	text, err := json.MarshalIndent(r, "", " ")
	if err != nil {
		return err
	}
	if err := os.WriteFile(path, append(text, '\n'), 0o644); err != nil {
		return err
	}
	chart, err := r.chart()
	if err != nil || chart == nil {
		return err
	}
	return os.WriteFile(strings.TrimSuffix(path, ".json")+".svg", chart, 0o644)
}
