package main

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"
	"unicode/utf8"
)

func FuzzParseSpans(f *testing.F) {
	for _, seed := range []string{"", "0:15, 1:100-200,2:300-", "0:2-1", "0:-1", "0:1,", "999999999:999999999999999999", "4294967296:1", "0:010"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		spans, err := parseSpans(text)
		if err != nil {
			return
		}
		var items []string
		for _, span := range spans {
			if span.Partition < 0 || span.First < 0 || span.Last < span.First {
				t.Errorf("read %+v", span)
			}
			item := fmt.Sprintf("%d:%d-", span.Partition, span.First)
			if span.Last != math.MaxInt64 {
				item += strconv.FormatInt(span.Last, 10)
			}
			items = append(items, item)
		}
		again, err := parseSpans(strings.Join(items, ","))
		if err != nil || !slices.Equal(again, spans) || len(spans) != strings.Count(text, ",")+1 {
			t.Errorf("read %+v, and then %+v, %v", spans, again, err)
		}
	})
}

// A place is printed as it was typed, but for space and leading zeros.
func FuzzParsePlace(f *testing.F) {
	for _, seed := range []string{"", "0@12", " 01@00 ", "0:12", "-1@0", "4294967296@1", "0@9223372036854775808"} {
		f.Add(seed)
	}
	bare := func(text string) string {
		partition, offset, _ := strings.Cut(strings.TrimSpace(text), "@")
		return strings.TrimLeft(partition, "0") + "@" + strings.TrimLeft(offset, "0")
	}
	f.Fuzz(func(t *testing.T, text string) {
		if place, err := parsePlace(text); err == nil && bare(place.String()) != bare(text) {
			t.Errorf("read %v", place)
		}
	})
}

// A time is either fixed, or so long before now, and no local zone changes it.
func FuzzParseTime(f *testing.F) {
	for _, seed := range []string{"", "2026-03-01t12:00:00z", "2026-03-01T12:00:00+02:00", "2026-03-01T12:00:00", "2026-03-01", "90M", "7d", "65535d", "-1h", "0"} {
		f.Add(seed)
	}
	now := time.Date(2026, 3, 29, 12, 0, 0, 0, time.UTC)
	later := now.Add(time.Hour).In(time.FixedZone("east", 13*60*60))
	f.Fuzz(func(t *testing.T, text string) {
		first, err := parseTime(text, now)
		second, laterErr := parseTime(text, later)
		fixed, ago := second.Equal(first), second.Sub(first) == time.Hour && !first.After(now)
		if (err == nil) != (laterErr == nil) || !fixed && !ago {
			t.Errorf("read %v, %v; an hour later %v, %v", first, err, second, laterErr)
		}
	})
}

// Escaped text has no control code for a terminal, and loses nothing.
func FuzzPrintable(f *testing.F) {
	for _, seed := range []string{"", "é \"a\"", `\"`, `\x1b`, "\x1b[2J\r\n", "\xff\u009b\u202e"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		shown := printable(text)
		back, err := strconv.Unquote(`"` + strings.ReplaceAll(shown, `"`, `\"`) + `"`)
		if err != nil || back != text || !utf8.ValidString(shown) || strings.ContainsFunc(shown, isHidden) {
			t.Errorf("shown as %q, which reads as %q, %v", shown, back, err)
		}
	})
}
