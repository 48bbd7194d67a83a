package wire

import (
	"bytes"
	"crypto/sha256"
	"strings"
	"testing"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/wire/internal/gen/testpb"
)

func FuzzIDAgreesWithDecoding(f *testing.F) {
	addSeeds(f)
	kind := &testpb.Plain{}
	f.Fuzz(func(t *testing.T, value []byte) {
		var message testpb.Plain
		valid := proto.Unmarshal(value, &message) == nil
		for _, path := range []string{"text", "blob", "far", "child.text", "child.child.blob"} {
			decoder := NewDecoder(eventOf(kind, "", path, "t"))
			got, err := decoder.ID(value)
			if !valid {
				continue // ID may answer either way
			}
			id := reflectedKey(message.ProtoReflect(), pathIn(kind, path))
			if sum := sha256.Sum256(id); (err == nil) != (len(id) > 0) || err == nil && got != ID(sum[:]) {
				t.Errorf("%s is %q, and its ID %x, %v", path, id, got, err)
			}

			var filled testpb.Plain
			err = proto.Unmarshal(bytes.Join([][]byte{value, decoder.id.assignment(3), []byte("new")}, nil), &filled)
			if id := reflectedKey(filled.ProtoReflect(), pathIn(kind, path)); err != nil || string(id) != "new" {
				t.Errorf("%s is %q after an assignment, %v", path, id, err)
			}
		}
	})
}

// FuzzReadLetter drops some of a letter's headers and adds two. Whatever is then
// accepted must name a real place, and fail again as the same record.
func FuzzReadLetter(f *testing.F) {
	f.Add(uint16(0), "", []byte{}, "kpipe-type", []byte("shop.Order"))
	f.Add(uint16(0xffff), attemptsHeader, []byte("many"), compactedHeader, []byte{})
	for i, field := range []string{
		"original-topic", "original-partition", "original-offset", "original-timestamp", "original-timestamp-type",
		"original-consumer-group", "exception-fqcn", "exception-message", "exception-stacktrace", "key-exception-fqcn",
	} {
		for _, value := range []string{"", "\xff\xff\xff\xff", "\x00\x00\x00\x00\x00\x00\x01\x00", "CreateTime"} {
			f.Add(uint16(8<<i), springPrefix+field, []byte(value), "a", []byte("1"))
		}
	}
	f.Fuzz(func(t *testing.T, dropped uint16, name1 string, value1 []byte, name2 string, value2 []byte) {
		good := letterOf(t, roomy, fetched([]byte("k"), nil), "orders", Failure{Kind: "kind", Message: "why", Stack: "stack", Attempts: 3})
		b := record.Begin(nil, good.Key(), good.Value())
		for name, value := range good.Headers() {
			if dropped&1 == 0 {
				b.Header(string(name), value)
			}
			dropped >>= 1
		}
		b.Header(name1, value1)
		b.Header(name2, value2)
		_, r := b.End("")

		first, err := ReadLetter(r)
		if err != nil {
			wantError(t, err, springPrefix+"original-")
			return
		}
		topic, _ := r.Header(springPrefix + "original-topic")
		group, _ := r.Header(springPrefix + "original-consumer-group")
		if first.Topic == "" || first.Topic != string(topic) || first.Group == "" || first.Group != string(group) ||
			first.Original.Partition() < 0 || first.Original.Offset() < 0 {
			t.Fatalf("read %+v from %q", first, headersOf(r))
		}
		to := Destination{roomy.Topic, first.Original.WireSize() + DeadLetterRoom}
		again, err := ReadLetter(letterOf(t, to, first.Original, first.Topic, first.Failure))
		if err != nil || !bytes.Equal(again.Original, first.Original) {
			t.Errorf("read %q, and then %+v, %v", headersOf(first.Original), again, err)
		}
	})
}

// A letter fits its topic, keeps the record, and holds the start of the message as valid UTF-8.
func FuzzDeadLetterFits(f *testing.F) {
	f.Add("card declined", "goroutine 1", uint16(1), uint16(DeadLetterRoom))
	f.Add("é世\U0001f600", "\xff", uint16(2000), uint16(1001))
	f.Add("a\xc3", "", uint16(5000), uint16(DeadLetterRoom))
	f.Add("", "", uint16(0), uint16(0))
	f.Fuzz(func(t *testing.T, message, stack string, repeats, room uint16) {
		message = strings.Repeat(message, min(int(repeats), 1+2*maxMessage/(len(message)+1)))
		in := fetched([]byte("k"), []byte("v"))
		to := Destination{roomy.Topic, in.WireSize() + int(room)}
		batch, err := AppendDeadLetter(nil, to, in, "orders", "billing", Failure{Kind: stack, Message: message, Stack: stack})
		if err != nil {
			if room >= DeadLetterRoom || len(batch) > 0 {
				t.Fatalf("with %d bytes of room: %v, and a batch of %d", room, err, len(batch))
			}
			return
		}
		if size := record.Record(batch).WireSize(); size > to.MaxBytes {
			t.Errorf("the letter has %d bytes, and the topic takes %d", size, to.MaxBytes)
		}
		letter, err := ReadLetter(record.Record(batch))
		got := letter.Failure
		if err != nil || !bytes.Equal(letter.Original, in) || !utf8.ValidString(got.Kind) || !utf8.ValidString(got.Stack) ||
			!utf8.ValidString(got.Message) || !strings.HasPrefix(strings.ToValidUTF8(message, "\uFFFD"), got.Message) {
			t.Errorf("read %+v, %v", letter, err)
		}
	})
}
