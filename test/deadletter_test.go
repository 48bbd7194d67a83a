package test

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// noise returns bytes that do not compress.
func noise(size int) []byte {
	b := make([]byte, size)
	_, _ = rand.Read(b)
	return b
}

func declineWith(text string) rig.Handler {
	return echoAfter(func(context.Context, *work) error { return kpipe.Permanent(errors.New(text)) })
}

// isCopy checks that a dead letter has its input's key, value and headers, and tells null from empty.
func isCopy(t *testing.T, letter, input *kgo.Record) {
	t.Helper()
	if !reflect.DeepEqual(letter.Key, input.Key) || !reflect.DeepEqual(letter.Value, input.Value) {
		t.Errorf("the dead letter is %.100q: %.100q, and its input %.100q: %.100q", letter.Key, letter.Value, input.Key, input.Value)
	}
	kept := letter.Headers[:min(len(letter.Headers), len(input.Headers))]
	if len(input.Headers) > 0 && !reflect.DeepEqual(kept, input.Headers) {
		t.Errorf("the dead letter's headers start with %#v, want %#v", kept, input.Headers)
	}
}

func TestDeadLetterIsTheInputWithSpringHeaders(t *testing.T) {
	rig.Writers.Run(t, 3, func(t *testing.T, p *rig.Pipeline) {
		input := p.Job(rig.Work("k", 2))
		input.Key = []byte("\x00\xffnot text")
		input.Value = append(input.Value, 0xf8, 0x07, 0x81, 0x00) // An unknown field with a padded number, which encoding again would change.
		input.Headers = append(input.Headers,
			kgo.RecordHeader{Key: "twice", Value: []byte("1")}, kgo.RecordHeader{Key: "twice", Value: []byte{0, 0xff}},
			kgo.RecordHeader{Key: "null"}, kgo.RecordHeader{Key: "empty", Value: []byte{}})
		before := p.Job(rig.Work("k", 1))
		before.Key = input.Key
		p.Write(before, input)

		letter := p.Finish(1, 1, p.Serve(echoAfter(func(ctx context.Context, w *work) error {
			if w.GetSeq() == 1 {
				return nil
			}
			// What a handler does to its message and record stays out of the dead letter.
			record, _ := kpipe.RecordFromContext(ctx)
			clear(record.Key)
			clear(record.Headers[1].Value)
			w.Reset()
			return errors.New("card declined")
		}))).DeadLetters[0]

		isCopy(t, letter, input)
		for name, want := range map[string]string{
			"original-topic":          input.Topic,
			"original-consumer-group": p.Name(p.Group),
			"original-partition":      string(binary.BigEndian.AppendUint32(nil, uint32(input.Partition))),
			"original-offset":         string(binary.BigEndian.AppendUint64(nil, 1)),
			"original-timestamp":      string(binary.BigEndian.AppendUint64(nil, uint64(input.Timestamp.UnixMilli()))),
			"original-timestamp-type": "CreateTime",
			"exception-fqcn":          "*errors.errorString",
			"exception-message":       "card declined",
		} {
			equal(t, name, rig.Header(letter, "kafka_dlt-"+name), want)
		}
		equal(t, "retention.ms of the dead letters", p.TopicSetting(rig.DeadLetters, "retention.ms"), "-1")
	})
}

func TestBadInput(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		type bad struct {
			input  *kgo.Record
			reason string
			calls  int
		}
		job := func(id string) *kgo.Record { return p.Job(&work{Id: id, Key: "k0"}) }
		withValue := func(value []byte) *kgo.Record {
			record := job("")
			record.Value = value
			return record
		}
		cases := []bad{
			{withValue([]byte("\xff\xff not protobuf")), "decode", 0},
			{withValue([]byte("\x0a\x05\x0a\x03ab")), "decode", 0},       // Cut short.
			{withValue([]byte("\x0a\x04\x0a\x02\xc3\x28")), "decode", 0}, // A string that is not UTF-8.
			{withValue(nil), "tombstone", 0},
			{untyped(job("no type")), "untyped", 0},
			{p.Record(rig.Jobs, "k0", wrapperspb.String("foreign")), "google.protobuf.StringValue", 0},
			{job("huge output"), "max.message.bytes", 1},
			{job("output with no key"), "work.key", 1},
			{job("reserved header"), "kpipe-mine", 1},
		}
		if p.Dedup { // Twice, as an empty id is never a duplicate.
			cases = append(cases, bad{job(""), "dedup_id", 0}, bad{job(""), "dedup_id", 0})
		}
		calls := p.Watch(func(ctx context.Context, w *work) (*result, error) {
			switch w.GetId() {
			case "huge output":
				return &result{Work: &work{Key: "k0", Payload: noise(2 << 20)}}, nil
			case "output with no key":
				return &result{}, nil
			case "reserved header":
				kpipe.SetOutputHeader(ctx, "kpipe-mine", "x")
			}
			return rig.Echo(ctx, w)
		})

		good := rig.Works(len(cases)+1, 1)
		inputs, wantCalls := []*kgo.Record{p.Job(good[0])}, len(good)
		for i, c := range cases {
			inputs, wantCalls = append(inputs, c.input, p.Job(good[i+1])), wantCalls+c.calls
		}
		p.Write(inputs...)
		in := p.Serve(calls.Handle)
		in.AwaitMetric(len(cases), "kpipe_records_total", "outcome=dead_letter")
		outcome := p.Finish(len(good), len(cases), in)

		deliveredOnce(t, good, outcome.Results)
		equal(t, "calls", len(calls.All()), wantCalls)
		for _, letter := range outcome.DeadLetters {
			offset := int64(binary.BigEndian.Uint64([]byte(rig.Header(letter, "kafka_dlt-original-offset"))))
			c := cases[slices.IndexFunc(cases, func(c bad) bool { return c.input.Offset == offset })]
			isCopy(t, letter, c.input)
			mentions(t, "reason", reason(letter), c.reason)
		}
	})
}

func TestOutputIsCheckedAgainstItsTopicsLimit(t *testing.T) {
	t.Parallel()
	for _, mode := range rig.Writers {
		t.Run(mode.Group, func(t *testing.T) {
			const limit = 20_000
			p := &rig.Pipeline{Env: env(t, 1, rig.Jobs), Mode: mode}
			p.CreateTopic(rig.Results, 1, map[string]*string{"max.message.bytes": new(strconv.Itoa(limit))})
			// Each of these fits, but a batch of them does not.
			sent := rig.Works(40, 40)
			for _, w := range sent {
				w.Payload = noise(limit - 500)
			}
			p.Send(append(sent, &work{Key: "too large", Payload: noise(limit)})...)
			outcome := p.Finish(len(sent), 1, p.Serve(rig.Echo))
			equal(t, "dead letter", string(outcome.DeadLetters[0].Key), "too large")
		})
	}
}

func TestLargestInputFitsInADeadLetter(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		limit, err := strconv.Atoi(p.TopicSetting(rig.Jobs, "max.message.bytes"))
		p.Must(err)
		input := p.Send(&work{Id: "large", Key: "k", Payload: noise(limit - 200)})[0]
		letter := p.Finish(0, 1, p.Serve(declineWith(strings.Repeat("why ", 1000)))).DeadLetters[0]
		isCopy(t, letter, input)
	})
}

func TestDeadLettersDoNotGrow(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	p.Serve(declineWith(strings.Repeat("é", 25_000)))
	letter := p.Job(rig.Work("k", 1))
	var sizes []int
	for round := 1; round <= 3; round++ {
		p.Write(&kgo.Record{Topic: p.Name(rig.Jobs), Key: letter.Key, Value: letter.Value, Headers: letter.Headers})
		letter = p.Tail(rig.DeadLetters).Await(round)[round-1]
		sizes = append(sizes, len(strings.Join(headers(letter), "")))
	}
	equalList(t, "header bytes in each round", sizes, sizes[0], sizes[0], sizes[0])
	if text := reason(letter); len(text) > 25_000 || text == "" || strings.Trim(text, "é") != "" {
		t.Errorf("the reason has %d bytes and ends in %q; want the error's start, cut between characters", len(text), text[max(0, len(text)-10):])
	}
}

func TestRefusedRecordKeepsItsPlaceInItsKey(t *testing.T) {
	rig.Writers.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		slow, tombstone := p.Job(rig.Work("k", 1)), p.Job(rig.Work("k", 2))
		tombstone.Value = nil
		p.Write(slow, tombstone, p.Job(rig.Work("other", 1)))
		gate := p.Gate()
		in := p.Serve(echoAfter(func(_ context.Context, w *work) error {
			if w.GetKey() != "k" {
				return nil
			}
			gate.Wait()
			return kpipe.Permanent(errors.New("declined"))
		}))
		p.AwaitParked(2)
		gate.Open()
		letters := p.Finish(1, 2, in).DeadLetters
		isCopy(t, letters[0], slow)
		isCopy(t, letters[1], tombstone)
	})
}
