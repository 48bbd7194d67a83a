package proxy

import (
	"slices"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Refusal stands for a topic that takes no writes.
type Refusal struct {
	topic string
	code  int16
	count atomic.Int64
	ended atomic.Bool
}

// RefuseWrites answers each Produce request that names topic with cause, in the
// broker's place, until End. It replaces any earlier refusal.
func (p *Proxy) RefuseWrites(topic string, cause *kerr.Error) *Refusal {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refused = &Refusal{topic: topic, code: cause.Code}
	return p.refused
}

// Count is the number of requests refused so far.
func (r *Refusal) Count() int { return int(r.count.Load()) }

// End lets writes through again.
func (r *Refusal) End() { r.ended.Store(true) }

// refusal returns the reply to a request that is refused, and nil for any other.
func (p *Proxy) refusal(req request, frame []byte) ([]byte, error) {
	p.mu.Lock()
	r := p.refused
	p.mu.Unlock()
	if req.key != kmsg.Produce || r == nil || r.ended.Load() {
		return nil, nil
	}
	produce := kmsg.ProduceRequest{Version: req.version}
	body := kbin.Reader{Src: frame[4:]}
	header := kbin.AppendInt32(nil, body.Int32()) // the correlation id
	body.NullableString()                         // the client id
	if produce.IsFlexible() {
		kmsg.SkipTags(&body)
		header = append(header, 0)
	}
	if err := produce.ReadFrom(body.Src); err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(produce.Topics, func(t kmsg.ProduceRequestTopic) bool { return t.Topic == r.topic }) {
		return nil, nil
	}
	reply := kmsg.ProduceResponse{Version: req.version}
	for _, topic := range produce.Topics {
		answer := kmsg.ProduceResponseTopic{Topic: topic.Topic}
		for _, partition := range topic.Partitions {
			failed := kmsg.NewProduceResponseTopicPartition()
			failed.Partition, failed.ErrorCode, failed.BaseOffset = partition.Partition, r.code, -1
			answer.Partitions = append(answer.Partitions, failed)
		}
		reply.Topics = append(reply.Topics, answer)
	}
	r.count.Add(1)
	return reply.AppendTo(header), nil
}
