package test

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/runtime/kpipe"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
	suitev1 "github.com/kpipe-go/kpipe/test/gen/suite/v1"
	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

const prices, stock = "prices", "stock"

// deletion is the work that stands for a deleted key.
func deletion(key string) *work { return &work{Id: key + "/deleted", Key: key} }

// onPrices serves the services that take a Price.
type onPrices rig.Handler

func (h onPrices) Process(ctx context.Context, price *suitev1.Price) (*result, error) {
	return h(ctx, price.GetWork())
}

func (h onPrices) ProcessDeleted(ctx context.Context, key string) (*result, error) {
	return h(ctx, deletion(key))
}

func (h onPrices) Reduce(ctx context.Context, discount *suitev1.Discount) (*result, error) {
	return h(ctx, discount.GetWork())
}

func (h onPrices) ReduceDeleted(ctx context.Context, key string) (*result, error) {
	return h(ctx, deletion("discount "+key))
}

var priceModes = rig.Modes{
	{Group: "price", Service: func(h rig.Handler, opts ...kpipe.ServiceOption) *kpipe.Service {
		return suitev1kpipe.NewPriceService(onPrices(h), opts...)
	}},
	{Group: "price-transactional", Service: func(h rig.Handler, opts ...kpipe.ServiceOption) *kpipe.Service {
		return suitev1kpipe.NewPriceTransactionalService(onPrices(h), opts...)
	}},
}

// onStock serves the services that take batches of Stock.
type onStock rig.BatchHandler

func (h onStock) Process(ctx context.Context, levels []*suitev1.Stock) ([]*result, error) {
	return h(ctx, each(levels, (*suitev1.Stock).GetWork))
}

func (h onStock) ProcessDeleted(ctx context.Context, sku int64) (*result, error) {
	results, err := h(ctx, []*work{deletion(fmt.Sprint(sku))})
	return results[0], err
}

var stockModes = rig.Modes{
	{Group: "stock", BatchService: func(h rig.BatchHandler, opts ...kpipe.ServiceOption) *kpipe.Service {
		return suitev1kpipe.NewStockService(onStock(h), opts...)
	}},
	{Group: "stock-transactional", BatchService: func(h rig.BatchHandler, opts ...kpipe.ServiceOption) *kpipe.Service {
		return suitev1kpipe.NewStockTransactionalService(onStock(h), opts...)
	}},
}

func price(p *rig.Pipeline, w *work) *kgo.Record {
	return p.Record(prices, w.GetKey(), &suitev1.Price{Work: w})
}

func tombstone(record *kgo.Record) *kgo.Record {
	record.Value = nil
	return record
}

// finishTopic waits for a topic's records, stops in, and returns the ids in the results of each key.
func finishTopic(p *rig.Pipeline, topic string, in *rig.Instance) map[string][]string {
	p.AwaitParkedIn(p.Group, topic, 0)
	in.Stop()
	ids := map[string][]string{}
	for _, r := range resultsNow(p) {
		ids[r.GetWork().GetKey()] = append(ids[r.GetWork().GetKey()], r.GetWork().GetId())
	}
	return ids
}

func TestDeletesArePublishedAndHandledInOrder(t *testing.T) {
	priceModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Config.CreateTopics, p.Config.Partitions = kpipekafka.CreateAll, 3
		producer, keys := p.Producer(), []string{"a", "b", "c", "é"}
		for seq := 1; seq <= 2; seq++ {
			p.Must(suitev1kpipe.PublishPrice(t.Context(), producer, each(keys, func(key string) *suitev1.Price {
				return &suitev1.Price{Work: rig.Work(key, seq)}
			})...))
			p.Must(suitev1kpipe.DeletePrice(t.Context(), producer, keys...))
		}
		refused(t, suitev1kpipe.DeletePrice(t.Context(), producer, "a", ""), "key")

		equal(t, "cleanup.policy", p.TopicSetting(prices, "cleanup.policy"), "compact")
		records := p.Tail(prices).Exactly(4 * len(keys))
		tombstones := slices.DeleteFunc(slices.Clone(records), func(r *kgo.Record) bool { return r.Value != nil })
		equal(t, "tombstones", len(tombstones), 2*len(keys))
		for _, record := range tombstones {
			equal(t, "partition", record.Partition, rig.PartitionOf(record.Key, 3))
			equalList(t, "headers", headers(record), "kpipe-type=suite.v1.Price")
		}

		handled := finishTopic(p, prices, p.Serve(rig.Echo))
		for _, key := range keys {
			equalList(t, "results", handled[key], key+"/1", key+"/deleted", key+"/2", key+"/deleted")
		}
		ids := each(resultsNow(p), (*result).GetId)
		equal(t, "distinct derived ids", len(slices.Compact(sorted(ids))), len(records))
	})
}

func TestDeletesOfIntegerKeysBetweenBatches(t *testing.T) {
	stockModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Config.CreateTopics, p.Config.Partitions = kpipekafka.CreateAll, 1
		batches := p.WatchBatches(rig.EchoBatch)
		in := p.ServeBatches(batches.Handle)
		in.AwaitPage("/readyz", true) // This time the service makes the topic.
		equal(t, "cleanup.policy", p.TopicSetting(stock, "cleanup.policy"), "compact")
		equal(t, "cleanup.policy of the dead letters", p.TopicSetting(stock+".DLT", "cleanup.policy"), "delete")

		producer, skus := p.Producer(), []int64{-7, 0, 1 << 40}
		publish := func(seq int) {
			p.Must(suitev1kpipe.PublishStock(t.Context(), producer, each(skus, func(sku int64) *suitev1.Stock {
				return &suitev1.Stock{Sku: sku, Work: rig.Work(fmt.Sprint(sku), seq)}
			})...))
		}
		publish(1)
		publish(2)
		p.Must(suitev1kpipe.DeleteStock(t.Context(), producer, skus...))
		publish(3)
		equal(t, "key of a tombstone", string(p.Tail(stock).All()[8].Key), string(binary.BigEndian.AppendUint64(nil, 1<<40)))
		// Keys that are no 64-bit integer must not be taken for one.
		for _, key := range []string{"abc", "123456789"} {
			p.Write(tombstone(p.Record(stock, key, &suitev1.Stock{})))
		}

		handled := finishTopic(p, stock, in)
		for _, sku := range skus {
			key := fmt.Sprint(sku)
			equalList(t, "results", handled[key], key+"/1", key+"/2", key+"/deleted", key+"/3")
		}
		equal(t, "events handled", len(batches.All()), 4*len(skus))
		for _, letter := range p.Tail(stock + ".DLT").Exactly(2) {
			mentions(t, "reason", reason(letter), "key")
		}
	})
}

func TestCompactedEventsAndDeletesRetryForever(t *testing.T) {
	priceModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.CreateTopics(1, prices)
		p.Write(
			price(p, rig.Work("a", 1)), tombstone(price(p, deletion("a"))),
			tombstone(price(p, deletion("b"))), price(p, rig.Work("b", 1)),
			price(p, rig.Work("fine", 1)),
		)
		calls := p.Watch(echoAfter(func(_ context.Context, w *work) error {
			if w.GetKey() != "fine" {
				return errNotYet
			}
			return nil
		}))
		in := p.Serve(calls.Handle)
		calls.AwaitOf("a/1", pastDefaultAttempts)
		calls.AwaitOf("b/deleted", pastDefaultAttempts)
		p.AwaitParkedIn(p.Group, prices, 4)
		in.Stop()

		handled := finishTopic(p, prices, p.Serve(rig.Echo))
		equalList(t, "results", slices.Concat(handled["a"], handled["b"]), "a/1", "a/deleted", "b/deleted", "b/1")
		p.Tail(prices + ".DLT").Exactly(0)
	})
}

func TestUntypedTombstoneGoesToTheOnlyCompactedHandler(t *testing.T) {
	priceModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.CreateTopics(1, prices)
		p.Write(price(p, rig.Work("a", 1)), untyped(tombstone(price(p, deletion("a")))), untyped(price(p, rig.Work("a", 2))))
		equalList(t, "results", finishTopic(p, prices, p.Serve(rig.Echo))["a"], "a/1", "a/deleted")
		mentions(t, "reason", reason(p.Tail(prices + ".DLT").Exactly(1)[0]), "untyped")
	})
}

func TestUntypedTombstoneIsNotGuessedBetweenTwoHandlers(t *testing.T) {
	p := pipeline(t, rig.Mode{Group: "offer"}, 1)
	p.CreateTopics(1, prices)
	ambiguous := untyped(tombstone(price(p, deletion("a"))))
	p.Write(ambiguous, tombstone(p.Record(prices, "b", &suitev1.Discount{})))
	handled := finishTopic(p, prices, p.Start(suitev1kpipe.NewOfferService(onPrices(rig.Echo))))
	equal(t, "results", fmt.Sprint(handled), "map[discount b:[discount b/deleted]]")
	isCopy(t, p.Tail(prices + ".DLT").Exactly(1)[0], ambiguous)
}

func TestTombstoneWithoutAKeyIsDeadLettered(t *testing.T) {
	p := pipeline(t, priceModes[0], 1)
	p.CreateTopics(1, prices) // A compacted topic would refuse it.
	p.Write(tombstone(price(p, deletion(""))))
	equal(t, "keys with results", len(finishTopic(p, prices, p.Serve(rig.Echo))), 0)
	mentions(t, "reason", reason(p.Tail(prices + ".DLT").Exactly(1)[0]), "key")
}
