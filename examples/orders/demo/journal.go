package demo

import (
	"bytes"
	"encoding/json"
	"fmt"
	"log/slog"
	"slices"
	"sync"
)

// service is what kpipe logs when it starts one.
type service struct {
	Name   string `json:"service"`
	Mode   string `json:"mode"`
	Reason string `json:"reason"`
}

// journal takes the shop's log, one JSON line to a Write.
type journal struct {
	mu       sync.Mutex
	started  []service
	warnings bytes.Buffer
}

func (j *journal) Write(line []byte) (int, error) {
	var entry struct {
		Level slog.Level `json:"level"`
		Msg   string     `json:"msg"`
		service
	}
	if err := json.Unmarshal(line, &entry); err != nil {
		return 0, err
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if entry.Msg == "service starting" {
		j.started = append(j.started, entry.service)
	}
	if entry.Level >= slog.LevelWarn {
		j.warnings.Write(line)
	}
	return len(line), nil
}

func (j *journal) services() []service {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.started)
}

// problems returns the logged warnings and errors, or nil if there were none.
func (j *journal) problems() error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.warnings.Len() == 0 {
		return nil
	}
	return fmt.Errorf("the shop logged:\n%s", j.warnings.Bytes())
}
