package main

import (
	"cmp"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/kpipe-go/kpipe/internal/deadletter"
	"github.com/kpipe-go/kpipe/internal/schema"
)

// addFilterFlags returns the filter that the flags fill in. An empty value, as
// from an unset shell variable, is refused: it would pick every letter.
func addFilterFlags(command *cobra.Command) *deadletter.Filter {
	var f deadletter.Filter
	given := map[string]bool{}
	add := func(name, usage string, set func(string) error) {
		command.Flags().Func(name, usage, func(text string) error {
			switch {
			case text == "":
				return errors.New("it is empty")
			case given[name] && name != "offsets":
				return errors.New("it may be given only once")
			}
			given[name] = true
			return set(text)
		})
	}
	add("group", "only letters of this consumer `group`", func(text string) error {
		f.Group = text
		return schema.CheckName(text)
	})
	add("since", "only failures at or after this `time`: 2026-03-01T12:00:00Z, a date (UTC), or how long ago, as 90m or 7d", func(text string) (err error) {
		f.Since, err = parseTime(text, time.Now())
		return err
	})
	add("until", "only failures before this `time`", func(text string) (err error) {
		f.Until, err = parseTime(text, time.Now())
		return err
	})
	add("error", "only failures whose type or message holds this `text`, in any letter case", func(text string) error {
		f.Error = text
		return nil
	})
	add("key", "only records whose key is this `text`", func(text string) error {
		f.Key = []byte(text)
		return nil
	})
	add("key-hex", "only records whose key is these `bytes`, in hex", func(text string) (err error) {
		f.Key, err = hex.DecodeString(strings.TrimPrefix(strings.ToLower(text), "0x"))
		return err
	})
	add("offsets", "only records from these `places` of TOPIC, as 0:15,1:100-200,2:300-", func(text string) error {
		spans, err := parseSpans(text)
		f.Offsets = append(f.Offsets, spans...)
		return err
	})
	command.MarkFlagsMutuallyExclusive("key", "key-hex")
	command.PreRunE = func(*cobra.Command, []string) error {
		if given["since"] && given["until"] && !f.Since.Before(f.Until) {
			return errors.New("--since is not before --until, so no letter could match")
		}
		return nil
	}
	return &f
}

// parseTime takes no time of day without its zone, which would be a guess.
func parseTime(text string, now time.Time) (time.Time, error) {
	text = strings.TrimSpace(text)
	for _, layout := range []string{time.RFC3339, time.DateOnly} {
		if at, err := time.Parse(layout, strings.ToUpper(text)); err == nil {
			return at, nil
		}
	}
	text = strings.ToLower(text)
	if digits, ok := strings.CutSuffix(text, "d"); ok {
		if days, err := strconv.ParseUint(digits, 10, 16); err == nil {
			return now.UTC().AddDate(0, 0, -int(days)), nil
		}
	}
	if ago, err := time.ParseDuration(text); err == nil && ago >= 0 {
		return now.Add(-ago), nil
	}
	return time.Time{}, errors.New("want a time with its zone, as 2026-03-01T12:00:00Z; a date, as 2026-03-01; or how long ago, as 90m or 7d")
}

var (
	spanPattern  = regexp.MustCompile(`^(\d{1,9}):(\d{1,18})(-(\d{1,18})?)?$`)
	placePattern = regexp.MustCompile(`^(\d{1,9})@(\d{1,18})$`)
)

// number takes digits that a pattern has bounded.
func number(digits string) int64 {
	n, _ := strconv.ParseInt(digits, 10, 64)
	return n
}

func parseSpans(text string) ([]deadletter.Span, error) {
	var spans []deadletter.Span
	for item := range strings.SplitSeq(text, ",") {
		parts := spanPattern.FindStringSubmatch(strings.TrimSpace(item))
		if parts == nil {
			return nil, fmt.Errorf("got %q, want the original's partition:offset, partition:first-last or partition:first-", item)
		}
		span := deadletter.Span{Partition: int32(number(parts[1])), First: number(parts[2]), Last: number(cmp.Or(parts[4], parts[2]))}
		if parts[3] == "-" {
			span.Last = math.MaxInt64
		}
		if span.Last < span.First {
			return nil, fmt.Errorf("%q ends before it starts", item)
		}
		spans = append(spans, span)
	}
	return spans, nil
}

func parsePlace(text string) (deadletter.Place, error) {
	parts := placePattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return deadletter.Place{}, fmt.Errorf("got %q, want a letter as the first column of 'kpipe dlt list' names it, such as 0@12", text)
	}
	return deadletter.Place{Partition: int32(number(parts[1])), Offset: number(parts[2])}, nil
}
