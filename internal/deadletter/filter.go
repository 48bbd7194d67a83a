package deadletter

import (
	"bytes"
	"slices"
	"strings"
	"time"

	"github.com/kpipe-go/kpipe/internal/schema"
)

// Filter picks the letters that meet all of its fields. A zero field picks any.
type Filter struct {
	// Group is spelt as in the schema.
	Group string
	// Since and Until bound the time of the failure; Until itself is outside.
	Since, Until time.Time
	// Error is part of the failure's kind or message, in any letter case.
	Error string
	// Key picks any only when it is nil.
	Key []byte
	// Offsets are places of the original record, any of which will do.
	Offsets []Span
}

// Span is offsets of a source partition, with both ends included.
type Span struct {
	Partition   int32
	First, Last int64
}

func (f Filter) matcher(names schema.Names) func(Letter) bool {
	group, text := names.Group(f.Group), strings.ToLower(f.Error)
	return func(l Letter) bool {
		holds := func(s Span) bool {
			return s.Partition == l.Original.Partition() && s.First <= l.Original.Offset() && l.Original.Offset() <= s.Last
		}
		return (f.Group == "" || l.Group == group) &&
			(f.Since.IsZero() || !l.FailedAt.Before(f.Since)) &&
			(f.Until.IsZero() || l.FailedAt.Before(f.Until)) &&
			(f.Key == nil || l.Original.Key() != nil && bytes.Equal(l.Original.Key(), f.Key)) &&
			(len(f.Offsets) == 0 || slices.ContainsFunc(f.Offsets, holds)) &&
			(text == "" || strings.Contains(strings.ToLower(l.Failure.Kind+": "+l.Failure.Message), text))
	}
}

// schemaGroup undoes names.Group, where it can.
func schemaGroup(names schema.Names, group string) string {
	bare := strings.TrimPrefix(group, names.Prefix)
	for from, to := range names.Groups {
		if to == bare {
			return from
		}
	}
	return bare
}
