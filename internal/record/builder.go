package record

// Builder appends one record to a batch. Call Begin, any number of Header, then End.
type Builder struct {
	batch Batch
	start int
}

// Begin starts a record at the end of batch. A nil key or value is Kafka's
// null. Unless At and Stamp say otherwise, the key picks the partition and the
// producer sets the time.
func Begin(batch Batch, key, value []byte) Builder {
	start := len(batch)
	batch = append(batch, make([]byte, headSize)...)
	b := Builder{append(append(batch, value...), key...), start}
	b.put(atValueLen, length(value))
	b.put(atKeyLen, length(key))
	b.put(atPartition, AnyPartition)
	b.put(atEpoch, -1)
	return b
}

func length(b []byte) int32 {
	if b == nil {
		return -1
	}
	return int32(len(b))
}

func (b *Builder) put(at int, n int32) { order.PutUint32(b.batch[b.start+at:], uint32(n)) }

// At sets the partition, and the offset of a record that was read before.
func (b *Builder) At(partition int32, offset int64) {
	b.put(atPartition, partition)
	order.PutUint64(b.batch[b.start+atOffset:], uint64(offset))
}

// Stamp sets the time, in Unix milliseconds.
func (b *Builder) Stamp(millis int64, kind TimeType) {
	order.PutUint64(b.batch[b.start+atTimestamp:], uint64(millis))
	b.put(atTimeType, int32(kind))
}

// Header adds a header. A nil value is Kafka's null.
func (b *Builder) Header(name string, value []byte) {
	b.batch = order.AppendUint32(b.batch, uint32(len(name)))
	b.batch = order.AppendUint32(b.batch, uint32(length(value)))
	b.batch = append(append(b.batch, name...), value...)
}

// End returns the longer batch, and the record within it.
func (b *Builder) End(topic string) (Batch, Record) {
	r := Record(b.batch[b.start:])
	b.put(atHeaderLen, int32(len(r)-r.headersStart()))
	b.batch = append(b.batch, topic...)
	b.put(atSize, int32(len(b.batch)-b.start))
	return b.batch, Record(b.batch[b.start:])
}
