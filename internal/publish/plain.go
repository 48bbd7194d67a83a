package publish

import (
	"context"
	"sync"

	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/record"
)

// plainWriter writes outside transactions, with an idempotent producer.
type plainWriter struct {
	settings   *kafka.Settings
	batchBytes int

	mu       sync.Mutex
	producer *kafka.Producer
}

func (w *plainWriter) write(ctx context.Context, batch record.Batch, release func()) error {
	delivery, err := w.send(batch)
	if err != nil {
		release()
		return err
	}
	err = delivery.Wait(ctx)
	if delivery.Done() {
		release()
	} else {
		go func() {
			_ = delivery.Wait(context.Background()) // the producer's own timeout ends it
			release()
		}()
	}
	if err != nil && delivery.MaybeWritten() {
		return unknown(err)
	}
	return err
}

func (w *plainWriter) send(batch record.Batch) (*kafka.Delivery, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.producer != nil && w.producer.Fatal() != nil {
		w.producer.Close()
		w.producer = nil
	}
	if w.producer == nil {
		producer, err := kafka.NewProducer(w.settings, w.batchBytes, timeout)
		if err != nil {
			return nil, err
		}
		w.producer = producer
	}
	return w.producer.Send(batch), nil
}

func (w *plainWriter) close() {
	if w.producer != nil {
		w.producer.Close()
	}
}
