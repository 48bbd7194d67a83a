package rig

import (
	"slices"
	"strings"
	"sync"
)

// Logs collects log lines, in slog's text format.
type Logs struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *Logs) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *Logs) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

// Has reports whether one line holds all of parts.
func (l *Logs) Has(parts ...string) bool {
	for line := range strings.Lines(l.String()) {
		if ContainsAll(line, parts...) {
			return true
		}
	}
	return false
}

func (l *Logs) last(n int) string {
	lines := slices.Collect(strings.Lines(l.String()))
	return strings.Join(lines[max(0, len(lines)-n):], "")
}

// ContainsAll reports whether text holds all of parts, in any letter case.
func ContainsAll(text string, parts ...string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, strings.ToLower(part)) })
}
