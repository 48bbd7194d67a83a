// Package record lays Kafka records out in flat buffers, so that many cross
// cgo in one call and the garbage collector finds no pointers in them.
//
// The layout lives in memory only. internal/kafka/shim.h declares the same one.
package record

import (
	"encoding/binary"
	"iter"
)

// Record is one record: a fixed head, then value, key, headers and topic name.
// Slices that its methods return alias it.
type Record []byte

// Where each field of the head starts.
const (
	atOffset    = 0  // int64
	atTimestamp = 8  // int64, Unix milliseconds
	atSize      = 16 // int32, of the whole record
	atValueLen  = 20 // int32, -1 for null
	atKeyLen    = 24 // int32, -1 for null
	atHeaderLen = 28 // int32, of all headers
	atPartition = 32 // int32
	atEpoch     = 36 // int32
	atTimeType  = 40 // int32
	headSize    = 48

	headerHeadSize = 8 // int32 name length; int32 value length, -1 for null
)

// AnyPartition lets the key pick the partition.
const AnyPartition = -1

// TimeType says who stamped a record. The values are librdkafka's.
type TimeType int32

// The kinds of timestamp.
const (
	NoTime TimeType = iota
	CreateTime
	LogAppendTime
)

var order = binary.NativeEndian

func int32At(b []byte, at int) int { return int(int32(order.Uint32(b[at:]))) }

// take splits off n bytes, or nil if n is negative.
func take(b []byte, n int) (field, rest []byte) {
	if n < 0 {
		return nil, b
	}
	return b[:n:n], b[n:]
}

// Offset is where a fetched record was read.
func (r Record) Offset() int64 { return int64(order.Uint64(r[atOffset:])) }

// Timestamp is in Unix milliseconds.
func (r Record) Timestamp() int64 { return int64(order.Uint64(r[atTimestamp:])) }

// TimeType says who set Timestamp.
func (r Record) TimeType() TimeType { return TimeType(int32At(r, atTimeType)) }

// Partition is where the record was read, or is to be written.
func (r Record) Partition() int32 { return int32(int32At(r, atPartition)) }

// LeaderEpoch is -1 when the broker gave none.
func (r Record) LeaderEpoch() int32 { return int32(int32At(r, atEpoch)) }

// Value is nil for a tombstone.
func (r Record) Value() []byte {
	value, _ := take(r[headSize:], int32At(r, atValueLen))
	return value
}

func (r Record) keyStart() int     { return headSize + max(int32At(r, atValueLen), 0) }
func (r Record) headersStart() int { return r.keyStart() + max(int32At(r, atKeyLen), 0) }
func (r Record) topicStart() int   { return r.headersStart() + int32At(r, atHeaderLen) }

// Key is nil for a record without one.
func (r Record) Key() []byte {
	key, _ := take(r[r.keyStart():], int32At(r, atKeyLen))
	return key
}

// Topic is where the record is to be written. Fetched records have none.
func (r Record) Topic() string { return string(r[r.topicStart():]) }

// Headers yields each header's name and value, in order. A null value is nil.
func (r Record) Headers() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for rest := []byte(r[r.headersStart():r.topicStart()]); len(rest) > 0; {
			name, tail := take(rest[headerHeadSize:], int32At(rest, 0))
			value, tail := take(tail, int32At(rest, 4))
			if !yield(name, value) {
				return
			}
			rest = tail
		}
	}
}

// Header returns the last header of that name, as Java's clients do.
func (r Record) Header(name string) (value []byte, found bool) {
	for n, v := range r.Headers() {
		if string(n) == name {
			value, found = v, true
		}
	}
	return value, found
}

// WireSize is never less than the size that Kafka compares with
// max.message.bytes when the record is sent alone and uncompressed.
func (r Record) WireSize() int {
	const batchAndRecordOverhead = 61 + 36
	return r.topicStart() - headSize + batchAndRecordOverhead
}

// Batch is records back to back.
type Batch []byte

// All yields the records in order.
func (b Batch) All() iter.Seq[Record] {
	return func(yield func(Record) bool) {
		for rest := b; len(rest) > 0; {
			size := int32At(rest, atSize)
			if !yield(Record(rest[:size:size])) {
				return
			}
			rest = rest[size:]
		}
	}
}
