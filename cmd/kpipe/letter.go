package main

import (
	"encoding/hex"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/kpipe-go/kpipe/internal/deadletter"
	"github.com/kpipe-go/kpipe/internal/record"
)

func timeText(t time.Time) string { return t.UTC().Format("2006-01-02T15:04:05.000Z") }

func isText(b []byte) bool { return utf8.Valid(b) && !strings.ContainsFunc(string(b), isHidden) }

// bytesText quotes text, and gives other bytes in hex.
func bytesText(b []byte) string {
	switch {
	case b == nil:
		return "null"
	case isText(b):
		return strconv.Quote(string(b))
	default:
		return "0x" + hex.EncodeToString(b)
	}
}

func originText(r record.Record) string { return fmt.Sprintf("%d:%d", r.Partition(), r.Offset()) }

func yesNo(is bool) string {
	if is {
		return "yes"
	}
	return "no"
}

// shortened keeps the first so many characters of text.
func shortened(text string, most int) string {
	for i := range text {
		if most--; most < 0 {
			return text[:i] + "..."
		}
	}
	return text
}

// tableRows is how many rows a table holds back to size its columns.
const tableRows = 256

type row [7]string

// table streams letters in columns, which widen as they must.
type table struct {
	out    io.Writer
	held   []row
	widths [len(row{}) - 1]int
}

func (t *table) add(l deadletter.Letter) error {
	if t.widths[0] == 0 {
		t.hold(row{"LETTER", "FAILED", "GROUP", "ORIGIN", "KEY", "REDRIVEN", "ERROR"})
	}
	t.hold(row{
		l.Place.String(), timeText(l.FailedAt), printable(shortened(l.Group, 80)), originText(l.Original),
		shortened(bytesText(l.Original.Key()), 48), yesNo(l.Redriven), printable(shortened(l.Failure.Message, 120)),
	})
	if len(t.held) < tableRows {
		return nil
	}
	return t.flush()
}

func (t *table) hold(r row) {
	for i := range t.widths {
		t.widths[i] = max(t.widths[i], utf8.RuneCountInString(r[i]))
	}
	t.held = append(t.held, r)
}

func (t *table) flush() error {
	var text strings.Builder
	for _, r := range t.held {
		for i, width := range t.widths {
			fmt.Fprintf(&text, "%-*s  ", width, r[i])
		}
		text.WriteString(r[len(t.widths)] + "\n")
	}
	t.held = t.held[:0]
	_, err := io.WriteString(t.out, text.String())
	return err
}

// describe gives a letter in full.
func describe(l deadletter.Letter) string {
	const indent = "             "
	var text strings.Builder
	field := func(name, value string) {
		fmt.Fprintf(&text, "%-*s%s\n", len(indent), name, value)
	}
	field("Letter", l.Place.String())
	field("Failed", timeText(l.FailedAt))
	field("Group", printable(l.Group))
	field("Redriven", yesNo(l.Redriven))
	field("Topic", l.Topic)
	field("Origin", originText(l.Original))
	field("Timestamp", timeText(time.UnixMilli(l.Original.Timestamp())))
	field("Key", bytesText(l.Original.Key()))
	for name, value := range l.Original.Headers() {
		field("Header", printable(string(name))+": "+bytesText(value))
	}
	field("Attempts", strconv.Itoa(l.Failure.Attempts))
	field("Error type", printable(l.Failure.Kind))
	field("Error", printableLines(l.Failure.Message, indent))
	if l.Failure.Stack != "" {
		field("Stack", printableLines(l.Failure.Stack, indent))
	}
	if value := l.Original.Value(); value == nil {
		field("Value", "null")
	} else {
		field("Value", counted(len(value), "byte"))
		text.WriteString(hex.Dump(value))
	}
	return text.String()
}

// summaryJSON is a line of a list. Partition, offset and timestamp are the original record's.
type summaryJSON struct {
	Letter    string  `json:"letter"`
	FailedAt  string  `json:"failed_at"`
	Group     string  `json:"group"`
	Redriven  bool    `json:"redriven"`
	Topic     string  `json:"topic"`
	Partition int32   `json:"partition"`
	Offset    int64   `json:"offset"`
	Timestamp string  `json:"timestamp"`
	Key       *string `json:"key,omitempty"`
	KeyBytes  []byte  `json:"key_base64"`
	Attempts  int     `json:"attempts"`
	ErrorType string  `json:"error_type"`
	Error     string  `json:"error"`
}

type detailJSON struct {
	summaryJSON
	Stack   string       `json:"stack"`
	Headers []headerJSON `json:"headers"`
	Value   []byte       `json:"value_base64"`
}

type headerJSON struct {
	Name  string  `json:"name"`
	Value *string `json:"value,omitempty"`
	Bytes []byte  `json:"value_base64"`
}

func asText(b []byte) *string {
	if b == nil || !isText(b) {
		return nil
	}
	return new(string(b))
}

func summarize(l deadletter.Letter) summaryJSON {
	r := l.Original
	return summaryJSON{
		Letter: l.Place.String(), FailedAt: timeText(l.FailedAt), Group: l.Group, Redriven: l.Redriven,
		Topic: l.Topic, Partition: r.Partition(), Offset: r.Offset(), Timestamp: timeText(time.UnixMilli(r.Timestamp())),
		Key: asText(r.Key()), KeyBytes: r.Key(), Attempts: l.Failure.Attempts, ErrorType: l.Failure.Kind, Error: l.Failure.Message,
	}
}

func detail(l deadletter.Letter) detailJSON {
	d := detailJSON{summaryJSON: summarize(l), Stack: l.Failure.Stack, Headers: []headerJSON{}, Value: l.Original.Value()}
	for name, value := range l.Original.Headers() {
		d.Headers = append(d.Headers, headerJSON{string(name), asText(value), value})
	}
	return d
}
