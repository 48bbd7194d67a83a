package kafka

// #include "shim.h"
import "C"

import (
	"runtime"
	"sync"
	"time"
	"unsafe"

	"github.com/kpipe-go/kpipe/internal/record"
)

// wavePatience is how long a slow broker holds up the records for the others.
const wavePatience = 500 * time.Millisecond

// waves holds a Producer's records back while earlier ones are on their way.
//
// librdkafka sends nothing to a partition that has five records unacknowledged,
// and its thread spins for as long as others wait there. So it is given a whole
// wave, which it sends at once as one request for each partition, and then
// nothing until Kafka has answered.
type waves struct {
	arrived       chan struct{}
	stop, stopped chan struct{}

	mu   sync.Mutex
	next []waiting
}

type waiting struct {
	ticket uintptr
	batch  record.Batch
}

func newWaves() *waves {
	return &waves{arrived: make(chan struct{}, 1), stop: make(chan struct{}), stopped: make(chan struct{})}
}

// Send queues a copy of the records, in order, without waiting.
func (p *Producer) Send(batch record.Batch) *Delivery { return p.SendAll([]record.Batch{batch})[0] }

// SendAll is Send for batches that are to leave together.
func (p *Producer) SendAll(batches []record.Batch) []*Delivery {
	deliveries, w := make([]*Delivery, len(batches)), p.waves
	w.mu.Lock()
	defer w.mu.Unlock()
	for i, batch := range batches {
		entry := waiting{batch: append(record.NewBatch(), batch...)}
		entry.ticket, deliveries[i] = p.ledger.issue()
		w.next = append(w.next, entry)
	}
	select {
	case w.arrived <- struct{}{}:
	default:
	}
	return deliveries
}

func (w *waves) take() []waiting {
	w.mu.Lock()
	defer w.mu.Unlock()
	wave := w.next
	w.next = nil
	return wave
}

func (p *Producer) sendWaves() {
	defer close(p.waves.stopped)
	// A goroutine that moved between threads would fill one of malloc's arenas for each.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for {
		select {
		case <-p.waves.arrived:
		case <-p.waves.stop:
			for _, entry := range p.waves.take() {
				p.ledger.queued(entry.ticket, 0, errClosed)
			}
			return
		}
		wave := p.waves.take()
		for _, entry := range wave {
			count, err := p.produce(entry)
			p.ledger.queued(entry.ticket, count, err)
			record.Recycle(entry.batch)
		}
		if len(wave) > 0 {
			C.rd_kafka_flush(p.handle, C.int(wavePatience.Milliseconds()))
		}
	}
}

// produce returns how many of the records librdkafka took.
func (p *Producer) produce(entry waiting) (int, error) {
	if earlier := p.ledger.failure(); p.gapless && earlier != nil {
		return 0, earlier
	}
	sent := C.kpipe_produce(p.handle, (*C.char)(unsafe.Pointer(unsafe.SliceData(entry.batch))), C.size_t(len(entry.batch)), C.uintptr_t(entry.ticket))
	if sent.err != 0 {
		return int(sent.count), p.explain(sent.err, topicOf(entry.batch, int(sent.count)))
	}
	return int(sent.count), nil
}

func topicOf(batch record.Batch, index int) string {
	for r := range batch.All() {
		if index--; index < 0 {
			return r.Topic()
		}
	}
	return ""
}
