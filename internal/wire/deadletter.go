package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/kpipe-go/kpipe/internal/record"
)

// DeadLetterRoom is the most that AppendDeadLetter can add to a record's WireSize.
const DeadLetterRoom = 16 << 10

// The bounds on a dead letter's text, which with the fixed headers stay within DeadLetterRoom.
const (
	maxName    = 1 << 10 // each of kind, topic and group
	maxMessage = 4 << 10
	maxStack   = 8 << 10
)

const (
	springPrefix    = "kafka_dlt-"
	attemptsHeader  = "kpipe-attempts"
	compactedHeader = "kpipe-compacted"
)

// Failure is why a record is dead-lettered.
type Failure struct {
	// Kind is a Go error type, or a name such as kpipe.UndecodableValue.
	Kind     string
	Message  string
	Stack    string
	Attempts int
	// Compacted marks the letter of a compacted event, which a later record of its key makes stale.
	Compacted bool
}

// AppendDeadLetter adds a copy of input with Spring Kafka's dead-letter
// headers, which replace any that it had. The partition, offset and time of
// input are its original ones; topic and group are the cluster's names.
//
// To make the letter fit, it drops the stack and then shortens the message. On
// error the batch comes back at its old length.
func AppendDeadLetter(batch record.Batch, to Destination, input record.Record, topic, group string, failure Failure) (record.Batch, error) {
	topic, group = clean(topic, maxName), clean(group, maxName)
	failure.Kind = clean(failure.Kind, maxName)
	failure.Message = clean(failure.Message, maxMessage)
	failure.Stack = clean(failure.Stack, maxStack)
	for {
		b := record.Begin(batch, input.Key(), input.Value())
		addHeaders(&b, input, topic, group, failure)
		longer, letter := b.End(to.Topic)
		batch = longer[:len(batch)]
		switch excess := letter.WireSize() - to.MaxBytes; {
		case excess <= 0:
			return longer, nil
		case failure.Stack != "":
			failure.Stack = ""
		case excess <= len(failure.Message):
			failure.Message = cut(failure.Message, len(failure.Message)-excess)
		default:
			return batch, fmt.Errorf("the dead letter of a record of %d bytes needs at least %d, but topic %s takes at most %d; raise its max.message.bytes to %d",
				input.WireSize(), letter.WireSize()-len(failure.Message), to.Topic, to.MaxBytes, input.WireSize()+DeadLetterRoom)
		}
	}
}

func addHeaders(b *record.Builder, input record.Record, topic, group string, failure Failure) {
	for name, value := range input.Headers() {
		if !bytes.HasPrefix(name, []byte(springPrefix)) && string(name) != attemptsHeader && string(name) != compactedHeader {
			b.Header(string(name), value)
		}
	}
	be := binary.BigEndian
	var number [20]byte
	b.Header(springPrefix+"original-topic", []byte(topic))
	b.Header(springPrefix+"original-partition", be.AppendUint32(number[:0], uint32(input.Partition())))
	b.Header(springPrefix+"original-offset", be.AppendUint64(number[:0], uint64(input.Offset())))
	b.Header(springPrefix+"original-timestamp", be.AppendUint64(number[:0], uint64(input.Timestamp())))
	b.Header(springPrefix+"original-timestamp-type", []byte(springTimeType(input.TimeType())))
	b.Header(springPrefix+"original-consumer-group", []byte(group))
	b.Header(springPrefix+"exception-fqcn", []byte(failure.Kind))
	b.Header(springPrefix+"exception-message", []byte(failure.Message))
	if failure.Stack != "" {
		b.Header(springPrefix+"exception-stacktrace", []byte(failure.Stack))
	}
	b.Header(attemptsHeader, strconv.AppendInt(number[:0], int64(failure.Attempts), 10))
	if failure.Compacted {
		b.Header(compactedHeader, []byte("true"))
	}
}

func springTimeType(kind record.TimeType) string {
	switch kind {
	case record.CreateTime:
		return "CreateTime"
	case record.LogAppendTime:
		return "LogAppendTime"
	default:
		return "NoTimestampType"
	}
}

// clean returns the start of text as valid UTF-8 of at most limit bytes.
func clean(text string, limit int) string {
	text = text[:min(len(text), limit+utf8.UTFMax)]
	return cut(strings.ToValidUTF8(text, "\uFFFD"), limit)
}

// cut shortens valid UTF-8 to at most limit bytes, at a rune boundary.
func cut(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return text[:limit]
}
