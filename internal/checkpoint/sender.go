package checkpoint

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/pool"
	"github.com/kpipe-go/kpipe/internal/record"
)

const (
	maxUnacknowledgedBytes = 4 << 20
	// While outputs come faster than this, they are gathered for fewer, larger requests.
	busyBytes  = 64 << 10
	busyLinger = 8 * time.Millisecond
	// slowDelivery is how long records may go unacknowledged before the log says so.
	slowDelivery = 5 * time.Second
)

// sender writes outputs outside transactions, as soon as their handlers return.
type sender struct {
	pool     *pool.Pool
	producer *kafka.Producer
	log      *slog.Logger

	// mu is held from taking outputs until they are queued, which keeps their order.
	mu      sync.Mutex
	pending []sent // oldest first
	// sentBytes less settledBytes is the size of pending.
	sentBytes, settledBytes int64
}

type sent struct {
	delivery *kafka.Delivery
	owner    *pool.Partition
	bytes    int
}

func newSender(config Config) (*sender, error) {
	producer, err := kafka.NewGaplessProducer(config.Settings, config.MaxBytes)
	if err != nil {
		return nil, err
	}
	return &sender{pool: config.Pool, producer: producer, log: config.Log}, nil
}

func (s *sender) loop(ctx context.Context) error {
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.pool.OutputsReady():
		}
		s.mu.Lock()
		before := s.sentBytes
		_, err := s.send(ctx, s.pool.TakeOutputs)
		busy := s.sentBytes-before >= busyBytes
		s.mu.Unlock()
		if err != nil {
			return err
		}
		if busy {
			time.Sleep(busyLinger)
		}
	}
}

// sendAndSettle sends the outputs of the parts that take returns, and waits
// until they and all others so far are acknowledged.
func (s *sender) sendAndSettle(ctx context.Context, take func() []pool.Part) ([]pool.Part, error) {
	s.mu.Lock()
	parts, err := s.send(ctx, take)
	if err == nil {
		_, err = s.send(ctx, s.pool.TakeOutputs)
	}
	pending := slices.Clone(s.pending)
	s.mu.Unlock()
	for i := 0; err == nil && i < len(pending); i++ {
		err = s.wait(ctx, pending[i])
	}
	return parts, err
}

// send needs mu. A delivery leaves pending only when it has succeeded.
func (s *sender) send(ctx context.Context, take func() []pool.Part) ([]pool.Part, error) {
	for len(s.pending) > 0 && (s.pending[0].delivery.Done() || s.sentBytes-s.settledBytes > maxUnacknowledgedBytes) {
		if err := s.wait(ctx, s.pending[0]); err != nil {
			return nil, err
		}
		s.settledBytes += int64(s.pending[0].bytes)
		s.pending[0], s.pending = sent{}, s.pending[1:]
	}
	parts := take()
	var batches []record.Batch
	var owners []*pool.Partition
	for i := range parts {
		if part := &parts[i]; len(part.Outputs) > 0 {
			batches, owners, part.Outputs = append(batches, part.Outputs), append(owners, part.Owner), nil
		}
	}
	for i, delivery := range s.producer.SendAll(batches) {
		s.pending = append(s.pending, sent{delivery, owners[i], len(batches[i])})
		s.sentBytes += int64(len(batches[i]))
		record.Recycle(batches[i])
	}
	return parts, nil
}

func (s *sender) wait(ctx context.Context, sent sent) error {
	for !sent.delivery.Done() {
		patience, cancel := context.WithTimeout(ctx, slowDelivery)
		err := sent.delivery.Wait(patience)
		cancel()
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if errors.Is(err, context.DeadlineExceeded) {
			s.log.Warn("Kafka has not acknowledged outputs; nothing is committed until it does",
				"topic", sent.owner.Source.Topic, "partition", sent.owner.Source.Number, "offset", sent.owner.Committed.Load())
		}
	}
	if err := sent.delivery.Wait(ctx); err != nil {
		return notWritten(err, pool.Part{Owner: sent.owner})
	}
	return nil
}
