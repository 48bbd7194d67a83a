package wire

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"

	"github.com/kpipe-go/kpipe/internal/record"
)

// Letter is what a dead letter says of the record that failed.
type Letter struct {
	// Original has the partition, offset, time and headers that it was read with.
	Original record.Record
	// Topic and Group are the cluster's names.
	Topic, Group string
	Failure      Failure
}

// ReadLetter undoes [AppendDeadLetter]. Of a header that repeats, the last one
// counts. The result does not alias r.
func ReadLetter(r record.Record) (Letter, error) {
	var letter Letter
	var partition, offset, millis, timeType []byte
	b := record.Begin(make(record.Batch, 0, len(r)), r.Key(), r.Value())
	for name, value := range r.Headers() {
		field, isSpring := bytes.CutPrefix(name, []byte(springPrefix))
		if !isSpring {
			switch string(name) {
			case attemptsHeader:
				letter.Failure.Attempts, _ = strconv.Atoi(string(value)) // it is only shown
			case compactedHeader:
				letter.Failure.Compacted = true
			default:
				b.Header(string(name), value)
			}
			continue
		}
		switch string(field) {
		case "original-topic":
			letter.Topic = string(value)
		case "original-consumer-group":
			letter.Group = string(value)
		case "original-partition":
			partition = value
		case "original-offset":
			offset = value
		case "original-timestamp":
			millis = value
		case "original-timestamp-type":
			timeType = value
		case "exception-fqcn":
			letter.Failure.Kind = string(value)
		case "exception-message":
			letter.Failure.Message = string(value)
		case "exception-stacktrace":
			letter.Failure.Stack = string(value)
		}
	}

	be := binary.BigEndian
	switch {
	case letter.Topic == "":
		return Letter{}, lacks("original-topic")
	case letter.Group == "":
		return Letter{}, lacks("original-consumer-group")
	case len(partition) != 4 || int32(be.Uint32(partition)) < 0:
		return Letter{}, lacks("original-partition")
	case len(offset) != 8 || int64(be.Uint64(offset)) < 0:
		return Letter{}, lacks("original-offset")
	case len(millis) != 8:
		return Letter{}, lacks("original-timestamp")
	}
	kind := record.NoTime
	for _, known := range []record.TimeType{record.CreateTime, record.LogAppendTime} {
		if string(timeType) == springTimeType(known) {
			kind = known
		}
	}
	b.At(int32(be.Uint32(partition)), int64(be.Uint64(offset)))
	b.Stamp(int64(be.Uint64(millis)), kind)
	_, letter.Original = b.End("")
	return letter, nil
}

func lacks(field string) error {
	return errors.New("the header " + springPrefix + field + " is missing or malformed")
}
