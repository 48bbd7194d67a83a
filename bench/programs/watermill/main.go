// Command watermill is the pipeline on Watermill's router, with kpipe's codec,
// headers and partitioner. Watermill has no transactions, and has one record of
// a partition under way at a time.
package main

import (
	"context"
	"errors"
	"runtime/debug"
	"time"

	"github.com/IBM/sarama"
	"github.com/ThreeDotsLabs/watermill"
	"github.com/ThreeDotsLabs/watermill-kafka/v3/pkg/kafka"
	"github.com/ThreeDotsLabs/watermill/message"

	benchv1 "github.com/kpipe-go/kpipe/bench/gen/bench/v1"
	"github.com/kpipe-go/kpipe/bench/workload"
)

func main() { workload.Main(run) }

func run(ctx context.Context, job workload.Job) error {
	consumer, producer := kafka.DefaultSaramaSubscriberConfig(), kafka.DefaultSaramaSyncPublisherConfig()
	// Kafka 4 no longer speaks the version that Watermill asks for.
	consumer.Version, producer.Version = sarama.DefaultVersion, sarama.DefaultVersion
	consumer.Consumer.Offsets.Initial = sarama.OffsetOldest
	producer.Producer.Partitioner = sarama.NewMurmur2Partitioner
	if job.Tuned {
		debug.SetGCPercent(400)
		consumer.Consumer.IsolationLevel = sarama.ReadCommitted
		producer.Producer.Idempotent, producer.Producer.RequiredAcks = true, sarama.WaitForAll
		producer.Net.MaxOpenRequests = 1 // which sarama's idempotence demands
	}

	logger := watermill.NewStdLogger(false, false)
	subscriber, err := kafka.NewSubscriber(kafka.SubscriberConfig{
		Brokers: job.Brokers, ConsumerGroup: job.Group, Unmarshaler: kafka.DefaultMarshaler{}, OverwriteSaramaConfig: consumer,
	}, logger)
	if err != nil {
		return err
	}
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{
		Brokers: job.Brokers, Marshaler: marshaler{job.Event != workload.Untyped}, OverwriteSaramaConfig: producer,
	}, logger)
	if err != nil {
		return err
	}
	router, err := message.NewRouter(message.RouterConfig{}, logger)
	if err != nil {
		return err
	}
	router.AddHandler("charge", job.Input, subscriber, job.Output, publisher, handler(job))
	return errors.Join(router.Run(ctx), subscriber.Close())
}

func handler(job workload.Job) message.HandlerFunc {
	return func(in *message.Message) ([]*message.Message, error) {
		if job.Event != workload.Untyped && in.Metadata.Get(workload.TypeHeader) != workload.OrderType {
			return nil, errors.New("not an order")
		}
		order := new(benchv1.Order)
		if err := order.UnmarshalVT(in.Payload); err != nil {
			return nil, err
		}
		time.Sleep(job.Wait)
		if job.Failures == workload.Hiccups && order.Sequence%workload.HiccupEvery == 0 {
			time.Sleep(time.Second + job.Wait) // the back-off and the second attempt, in place
		}
		value, err := workload.Charge(order).MarshalVT()
		return []*message.Message{message.NewMessage(order.CustomerId, value)}, err
	}
}

// marshaler takes a message's UUID for its key. The default one would add a header for it.
type marshaler struct{ typed bool }

var paymentHeaders = []sarama.RecordHeader{{Key: []byte(workload.TypeHeader), Value: []byte(workload.PaymentType)}}

func (m marshaler) Marshal(topic string, out *message.Message) (*sarama.ProducerMessage, error) {
	record := &sarama.ProducerMessage{Topic: topic, Key: sarama.StringEncoder(out.UUID), Value: sarama.ByteEncoder(out.Payload)}
	if m.typed {
		record.Headers = paymentHeaders
	}
	return record, nil
}
