package kafka

// #include "shim.h"
import "C"

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync/atomic"
	"time"
	"unsafe"

	confluent "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// Producer is an idempotent producer. Callers bound what they leave
// unacknowledged, and call nothing during or after Close.
type Producer struct {
	settings *Settings
	handle   *C.rd_kafka_t
	events   *C.rd_kafka_queue_t
	closed   *C.uint32_t // counts connections, in C's memory
	gapless  bool
	waves    *waves
	ledger   ledger
	doorbell *doorbell
	served   chan struct{}
	// partitions are those that AwaitPartition, which is for one goroutine, has seen.
	partitions map[string]int32
}

// NewGaplessProducer returns a producer whose records wait out any outage, and
// that writes nothing after a record that has failed. maxBytes is the smallest
// max.message.bytes among its topics.
func NewGaplessProducer(s *Settings, maxBytes int) (*Producer, error) {
	p := s.producer(maxBytes)
	p["enable.gapless.guarantee"] = "true"
	p["message.timeout.ms"] = "0"
	return newProducer(s, p)
}

// NewProducer returns a producer whose records fail one by one, after timeout at the latest.
func NewProducer(s *Settings, maxBytes int, timeout time.Duration) (*Producer, error) {
	p := s.producer(maxBytes)
	p["message.timeout.ms"] = strconv.FormatInt(timeout.Milliseconds(), 10)
	return newProducer(s, p)
}

func (s *Settings) producer(maxBytes int) properties {
	p := s.client(properties{
		"linger.ms":          strconv.FormatInt(wavePatience.Milliseconds(), 10), // a wave leaves as soon as it is whole
		"batch.size":         "1000000",
		"batch.num.messages": "100000",
		// A transaction call that is quicker than this was not resent; see Transactor.
		"retry.backoff.ms":       "50",
		"retry.backoff.max.ms":   "1000",
		"transaction.timeout.ms": "10000",
	})
	maps.Copy(p, properties{
		"enable.idempotence":           "true",
		"acks":                         "all",
		"partitioner":                  "murmur2_random",
		"message.max.bytes":            "1000000000",
		"queue.buffering.max.messages": "0",
		"queue.buffering.max.kbytes":   "2147483647",
		// The broker refuses a whole batch that passes a topic's limit, and librdkafka does not split it.
		"batch.size": strconv.Itoa(min(p.number("batch.size"), maxBytes)),
	})
	return p
}

func newProducer(s *Settings, p properties) (*Producer, error) {
	doorbell, err := newDoorbell()
	if err != nil {
		return nil, err
	}
	closed := (*C.uint32_t)(C.calloc(1, C.sizeof_uint32_t))
	handle, err := newNativeProducer(p, closed)
	if err != nil {
		doorbell.close()
		C.free(unsafe.Pointer(closed))
		return nil, err
	}
	producer := &Producer{
		doorbell:   doorbell,
		settings:   s,
		handle:     handle,
		closed:     closed,
		waves:      newWaves(),
		events:     C.rd_kafka_queue_get_main(handle),
		gapless:    p["enable.gapless.guarantee"] == "true",
		ledger:     ledger{open: map[uintptr]*Delivery{}},
		served:     make(chan struct{}),
		partitions: map[string]int32{},
	}
	doorbell.attach(producer.events, 0)
	go producer.serve()
	go producer.sendWaves()
	return producer, nil
}

// explain prefers a fatal error to the codes that only follow from it.
func (p *Producer) explain(code C.int, topic string) error {
	var err error = confluent.NewError(confluent.ErrorCode(code), "", false)
	if fatal := p.Fatal(); fatal != nil && !IsPermanent(err) {
		err = fatal
	}
	return fmt.Errorf("write to topic %s: %w", topic, err)
}

// AwaitPartition returns once the producer knows of the partition. Until its
// next look at the metadata, it would refuse records for one that is new.
func (p *Producer) AwaitPartition(ctx context.Context, partition Partition) error {
	name := C.CString(partition.Topic)
	defer C.free(unsafe.Pointer(name))
	for failures := 0; p.partitions[partition.Topic] <= partition.Number; failures++ {
		if failures > 0 && !Pause(ctx, failures) {
			return context.Cause(ctx)
		}
		topic := C.rd_kafka_topic_new(p.handle, name, nil)
		if topic == nil {
			return p.explain(C.rd_kafka_last_error(), partition.Topic)
		}
		var metadata *C.rd_kafka_metadata_t
		if C.rd_kafka_metadata(p.handle, 0, topic, &metadata, 1000) == 0 {
			if metadata.topic_cnt == 1 {
				p.partitions[partition.Topic] = int32(metadata.topics.partition_cnt)
			}
			C.rd_kafka_metadata_destroy(metadata)
		}
		C.rd_kafka_topic_destroy(topic)
	}
	return nil
}

// disconnects counts the connections that have closed so far.
func (p *Producer) disconnects() uint32 { return atomic.LoadUint32((*uint32)(p.closed)) }

// Fatal returns the error after which this producer can write nothing more, or nil.
func (p *Producer) Fatal() error { return fatalError(p.handle) }

// Close drops what is unsent, and fails its deliveries.
func (p *Producer) Close() {
	close(p.waves.stop)
	<-p.waves.stopped
	p.doorbell.silence()
	<-p.served
	releaseQueue(p.events)
	p.doorbell.close()
	C.rd_kafka_destroy(p.handle)
	C.free(unsafe.Pointer(p.closed))
	p.ledger.abandon(errClosed)
}

func (p *Producer) serve() {
	defer close(p.served)
	runs := make([]C.kpipe_reports, 256)
	for open := true; open; {
		event := C.rd_kafka_queue_poll(p.events, 0)
		if event == nil {
			_, open = p.doorbell.wait()
			continue
		}
		switch C.rd_kafka_event_type(event) {
		case C.RD_KAFKA_EVENT_DR:
			p.readReports(event, runs)
		case C.RD_KAFKA_EVENT_LOG:
			var facility, text *C.char
			var level C.int
			C.rd_kafka_event_log(event, &facility, &text, &level)
			p.settings.logNative("producer", int(level), C.GoString(facility), C.GoString(text))
		}
		// Error events repeat what the log or a delivery report says.
		C.rd_kafka_event_destroy(event)
	}
}

func (p *Producer) readReports(event *C.rd_kafka_event_t, runs []C.kpipe_reports) {
	for used := len(runs); used == len(runs); {
		used = int(C.kpipe_read_reports(event, &runs[0], C.size_t(len(runs))))
		for _, run := range runs[:used] {
			var err error
			if run.err != 0 {
				err = p.explain(run.err, C.GoString(C.rd_kafka_topic_name(run.topic)))
			}
			// librdkafka takes some refusals, such as a former leader's, for proof that nothing
			// was written. They are none, and a record that is then given up on bears their status.
			gaveUp := slices.Contains([]confluent.ErrorCode{confluent.ErrMsgTimedOut, confluent.ErrPurgeQueue, confluent.ErrPurgeInflight}, confluent.ErrorCode(run.err))
			p.ledger.reported(uintptr(run.ticket), int(run.count), err, run.maybe_written != 0 || gaveUp)
		}
	}
}
