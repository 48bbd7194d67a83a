package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
)

// input is topics of orders, and what is known of those that were sent.
type input struct {
	workload.Variant
	name     string
	topics   []string
	producer *kgo.Client
	sent     *kgo.FirstErrPromise
	headers  []kgo.RecordHeader
	// answers has one for each payment that the orders call for.
	answers answers
	// placed holds the orders' sequence numbers, by offset.
	placed map[partition][]int32
	// orders counts each once, and bytes is the size of their values and their payments'.
	orders, bytes int64
}

var codecs = map[string]kgo.CompressionCodec{"": kgo.NoCompression(), "zstd": kgo.ZstdCompression(), "lz4": kgo.Lz4Compression()}

// newInput creates the topics, empty.
func (c *cluster) newInput(ctx context.Context, name string, v workload.Variant) (*input, error) {
	orderType, _ := v.Event.Types()
	in := &input{Variant: v, name: name, topics: v.Event.Topics(name), headers: headersOf(orderType, v.Headers), placed: map[partition][]int32{}}
	if err := c.createTopics(ctx, v.PartitionCount(), in.topics...); err != nil {
		return nil, err
	}
	linger, batchBytes := 50*time.Millisecond, int32(256<<10)
	if v.Live {
		linger = 0
	}
	if v.Size == workload.Huge {
		batchBytes = 1_000_000
	}
	var err error
	in.producer, err = c.newClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codecs[v.Codec]),
		kgo.MaxBufferedRecords(50_000), kgo.MaxBufferedBytes(64<<20), kgo.ProducerBatchMaxBytes(batchBytes), kgo.ProducerLinger(linger))
	in.sent = kgo.AbortingFirstErrPromise(in.producer)
	return in, err
}

func (in *input) close() { in.producer.Close() }

// headersOf returns the header of a type, if it is not empty, and so many more.
func headersOf(typeName string, more int) (headers []kgo.RecordHeader) {
	if typeName != "" {
		headers = append(headers, kgo.RecordHeader{Key: workload.TypeHeader, Value: []byte(typeName)})
	}
	for i := range more {
		headers = append(headers, kgo.RecordHeader{Key: "context-" + strconv.Itoa(i), Value: fmt.Appendf(nil, "value-%014d", i)})
	}
	return headers
}

// load writes the orders from first up to end, and waits until Kafka has them.
func (in *input) load(ctx context.Context, first, end int64) (err error) {
	for sequence := first; sequence < end && err == nil; sequence++ {
		err = in.send(ctx, sequence)
	}
	if err = errors.Join(err, in.producer.Flush(ctx), in.sent.Err()); err != nil {
		return fmt.Errorf("load %s: %w", in.name, err)
	}
	return nil
}

// send does not wait for Kafka. The order must be the next new one, or one that was sent before.
func (in *input) send(ctx context.Context, sequence int64) error {
	order, customer := in.Order(sequence)
	value, err := order.MarshalVT()
	if err == nil && sequence == in.orders {
		err = in.learn(order, customer, len(value))
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		return err
	}
	record := &kgo.Record{Key: []byte(order.CustomerId), Value: value, Headers: in.headers}
	partitions := in.PartitionCount()
	lane := murmur2(record, int32(len(in.topics))*partitions)
	record.Topic, record.Partition = in.topics[lane/partitions], lane%partitions
	if in.Event == workload.Keyless {
		record.Key = nil
	}
	p := partition{record.Topic, record.Partition}
	in.placed[p] = append(in.placed[p], int32(sequence))
	in.producer.Produce(ctx, record, in.sent.Promise())
	return nil
}

func (in *input) learn(order *benchv1.Order, customer int32, size int) error {
	payments := []*benchv1.Payment{workload.Charge(order)}
	if in.Handler == workload.Bundle {
		payments = workload.ChargeInInstalments(order)
	}
	var key []byte
	if in.Event != workload.Keyless {
		key = []byte(order.CustomerId)
	}
	for _, payment := range payments {
		value, err := payment.MarshalVT()
		if err != nil {
			return err
		}
		in.answers = append(in.answers, answer{digest(key, value), customer})
		size += len(value)
	}
	in.orders++
	in.bytes += int64(size)
	return nil
}

// paymentsEach is how many payments an order has.
func (in *input) paymentsEach() int64 { return int64(len(in.answers)) / in.orders }

// backlogKey tells apart the backlogs that rows cannot share.
type backlogKey struct {
	workload.Records
	bundled bool
	orders  int64
}

func backlogOf(v workload.Variant, orders int64) backlogKey {
	return backlogKey{v.Records, v.Handler == workload.Bundle, orders}
}

// backlogs are loaded once, and kept for as long as a row needs them.
type backlogs struct {
	cluster *cluster
	loaded  map[backlogKey]*input
	made    int
}

func (b *backlogs) get(ctx context.Context, v workload.Variant, orders int64) (*input, error) {
	key := backlogOf(v, orders)
	if in := b.loaded[key]; in != nil {
		return in, nil
	}
	log.Printf("loading %d orders", orders)
	b.made++
	in, err := b.cluster.newInput(ctx, fmt.Sprintf("%s%d.orders", b.cluster.prefix, b.made), v)
	if err != nil {
		return nil, err
	}
	defer in.close()
	if err := in.load(ctx, 0, orders); err != nil {
		return nil, err
	}
	b.loaded[key] = in
	return in, nil
}

// keepFor deletes the backlogs that none of rows reads.
func (b *backlogs) keepFor(ctx context.Context, rows []row) (err error) {
	for key, in := range b.loaded {
		reads := func(r row) bool {
			return slices.ContainsFunc(r.entrants, func(e entrant) bool { return backlogOf(r.variantFor(e), r.backlog) == key })
		}
		if !slices.ContainsFunc(rows, reads) {
			delete(b.loaded, key)
			err = errors.Join(err, b.cluster.deleteTopics(ctx, in.name))
		}
	}
	return err
}
