package wire

import (
	"bytes"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/kpipe-go/kpipe/internal/record"
)

func TestReadLetterUndoesAppendDeadLetter(t *testing.T) {
	nullable := rapid.OneOf(rapid.Just[[]byte](nil), rapid.SliceOf(rapid.Byte()))
	text := rapid.StringN(0, 50, -1)
	rapid.Check(t, func(t *rapid.T) {
		b := record.Begin(nil, nullable.Draw(t, "key"), nullable.Draw(t, "value"))
		b.At(rapid.Int32Min(0).Draw(t, "partition"), rapid.Int64Min(0).Draw(t, "offset"))
		b.Stamp(rapid.Int64Min(-1).Draw(t, "time"), record.TimeType(rapid.Int32Range(0, 2).Draw(t, "time type")))
		for _, name := range rapid.SliceOf(rapid.SampledFrom([]string{"", "a", "kpipe-type", "kafka_other", "\xff"})).Draw(t, "headers") {
			b.Header(name, nullable.Draw(t, "header"))
		}
		_, input := b.End("")
		failure := Failure{
			Kind: text.Draw(t, "kind"), Message: text.Draw(t, "message"), Stack: text.Draw(t, "stack"),
			Attempts: rapid.IntMin(0).Draw(t, "attempts"), Compacted: rapid.Bool().Draw(t, "compacted"),
		}
		batch, err := AppendDeadLetter(nil, roomy, input, "orders", "billing", failure)
		if err != nil {
			t.Fatal(err)
		}
		got, err := ReadLetter(record.Record(batch))
		clear(batch)
		if err != nil || !bytes.Equal(got.Original, input) || got.Topic != "orders" || got.Group != "billing" || got.Failure != failure {
			t.Fatalf("got %+v, %v; want %v and %+v", got, err, input, failure)
		}
	})
}

func TestReadLetterNamesTheBadHeader(t *testing.T) {
	good := letterOf(t, roomy, fetched([]byte("k"), []byte("v")), "orders", Failure{})
	for field, values := range map[string][]string{
		"original-topic":          {""},
		"original-consumer-group": {""},
		"original-partition":      {"", "3", "\xff\xff\xff\xff"},
		"original-offset":         {"", "258", strings.Repeat("\xff", 8)},
		"original-timestamp":      {"", "1700000000000"},
	} {
		for _, bad := range values {
			b := record.Begin(nil, good.Key(), good.Value())
			for name, value := range good.Headers() {
				b.Header(string(name), value)
			}
			b.Header(springPrefix+field, []byte(bad))
			_, r := b.End("")
			_, err := ReadLetter(r)
			wantError(t, err, springPrefix+field)
		}
	}
	_, err := ReadLetter(fetched(nil, nil))
	wantError(t, err, "original-topic")
}
