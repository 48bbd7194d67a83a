// Command confluent is the pipeline as a tuned Poll and Produce loop on
// confluent-kafka-go, with kpipe's codec, guarantees, headers and partitioner.
// It has no metrics, retries or dead letters.
package main

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"slices"
	"strings"
	"time"

	"github.com/confluentinc/confluent-kafka-go/v2/kafka"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
)

const (
	// The loop stands still while it commits, so it commits seldom.
	commitInterval = time.Second
	commitTimeout  = 30 * time.Second
	pollMillis     = 50
)

func main() {
	debug.SetGCPercent(400)
	workload.Main(run)
}

type loop struct {
	job      workload.Job
	consumer *kafka.Consumer
	producer *kafka.Producer
	headers  []kafka.Header
	// next holds the offsets to commit, by partition; 0 where nothing is new.
	next [workload.Partitions]kafka.Offset
	// due is when to commit. It is zero while nothing is uncommitted.
	due time.Time
}

func run(ctx context.Context, job workload.Job) (err error) {
	l := &loop{job: job}
	if job.Event != workload.Untyped {
		l.headers = []kafka.Header{{Key: workload.TypeHeader, Value: []byte(workload.PaymentType)}}
	}
	if l.producer, err = kafka.NewProducer(producerConfig(job)); err != nil {
		return err
	}
	defer l.producer.Close()
	if job.Transactional {
		if err := l.producer.InitTransactions(ctx); err != nil {
			return err
		}
	}
	if l.consumer, err = kafka.NewConsumer(consumerConfig(job)); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.consumer.Close()) }()

	var rebalanceErr error
	err = l.consumer.Subscribe(job.Input, func(*kafka.Consumer, kafka.Event) error {
		rebalanceErr = l.commit()
		return rebalanceErr
	})
	for err == nil && rebalanceErr == nil && ctx.Err() == nil {
		err = l.step()
	}
	if err = errors.Join(err, rebalanceErr); err != nil {
		l.due = time.Time{} // closing the consumer must commit nothing
		return err
	}
	return l.commit()
}

func consumerConfig(job workload.Job) *kafka.ConfigMap {
	return &kafka.ConfigMap{
		"bootstrap.servers":        strings.Join(job.Brokers, ","),
		"group.id":                 job.Group,
		"auto.offset.reset":        "earliest",
		"isolation.level":          "read_committed",
		"enable.auto.commit":       false,
		"enable.auto.offset.store": false,
		// By default a full queue stops fetching for a second.
		"fetch.queue.backoff.ms": 10,
		"fetch.wait.max.ms":      pollMillis,
	}
}

func producerConfig(job workload.Job) *kafka.ConfigMap {
	config := kafka.ConfigMap{
		"bootstrap.servers":  strings.Join(job.Brokers, ","),
		"enable.idempotence": true,
		"acks":               "all",
		"partitioner":        "murmur2_random",
		"linger.ms":          20,
		// Reports are dear. Without them a failed record still fails its
		// transaction or, with the settings below, the whole producer.
		"go.delivery.reports": false,
	}
	if job.Transactional {
		config["transactional.id"] = job.Group
	} else {
		config["enable.gapless.guarantee"] = true
		config["message.timeout.ms"] = 0
	}
	return &config
}

func (l *loop) step() error {
	switch event := l.consumer.Poll(pollMillis).(type) {
	case *kafka.Message:
		if err := l.handle(event); err != nil {
			return fmt.Errorf("%v: %w", event.TopicPartition, err)
		}
		if time.Until(l.due) > 0 {
			return nil
		}
	case kafka.Error:
		return event
	}
	return l.commit()
}

func (l *loop) handle(in *kafka.Message) error {
	if in.TopicPartition.Error != nil {
		return in.TopicPartition.Error
	}
	if l.job.Event != workload.Untyped && !slices.ContainsFunc(in.Headers, namesOrder) {
		return errors.New("not an order")
	}
	order := new(benchv1.Order)
	if err := order.UnmarshalVT(in.Value); err != nil {
		return err
	}
	time.Sleep(l.job.Wait)
	value, err := workload.Charge(order).MarshalVT()
	if err != nil {
		return err
	}

	if l.due.IsZero() {
		l.due = time.Now().Add(commitInterval)
		if l.job.Transactional {
			if err := l.producer.BeginTransaction(); err != nil {
				return err
			}
		}
	}
	l.next[in.TopicPartition.Partition] = in.TopicPartition.Offset + 1
	return l.produce(&kafka.Message{
		TopicPartition: kafka.TopicPartition{Topic: &l.job.Output, Partition: kafka.PartitionAny},
		Key:            in.Key,
		Value:          value,
		Headers:        l.headers,
	})
}

func namesOrder(h kafka.Header) bool {
	return h.Key == workload.TypeHeader && string(h.Value) == workload.OrderType
}

func (l *loop) produce(out *kafka.Message) error {
	for {
		err := l.producer.Produce(out, nil)
		if refusal, ok := errors.AsType[kafka.Error](err); !ok || refusal.Code() != kafka.ErrQueueFull {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}

func (l *loop) commit() error {
	if l.due.IsZero() {
		return nil
	}
	var offsets []kafka.TopicPartition
	for partition, next := range l.next {
		if next > 0 {
			offsets = append(offsets, kafka.TopicPartition{Topic: &l.job.Input, Partition: int32(partition), Offset: next})
		}
	}
	l.due = time.Time{}
	clear(l.next[:])

	ctx, cancel := context.WithTimeout(context.Background(), commitTimeout)
	defer cancel()
	if l.job.Transactional {
		group, err := l.consumer.GetConsumerGroupMetadata()
		if err != nil {
			return err
		}
		if err := l.producer.SendOffsetsToTransaction(ctx, offsets, group); err != nil {
			return err
		}
		return l.producer.CommitTransaction(ctx)
	}
	// Flush would wait in steps of 100 ms.
	for l.producer.Len() > 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	if err := errors.Join(ctx.Err(), l.producer.GetFatalError()); err != nil {
		return err
	}
	_, err := l.consumer.CommitOffsets(offsets)
	return err
}
