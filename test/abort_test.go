package test

import (
	"context"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/proxy"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

type reader rig.Handler

func (h reader) Read(ctx context.Context, r *result) error {
	_, err := h(ctx, r.GetWork())
	return err
}

// The first transaction aborts, and then every fifth. Both franz-go and kpipe read the outputs.
func TestAbortedOutputsStayHidden(t *testing.T) {
	rig.Modes{rig.Transactional, rig.TransactionalDedup}.Run(t, 4, func(t *testing.T, p *rig.Pipeline) {
		const every = 5
		var (
			network      *proxy.Proxy
			transactions atomic.Int64
			holdNext     atomic.Bool
			held         atomic.Pointer[proxy.Trap]
		)
		read := p.Watch(rig.Echo)
		downstream := p.Start(suitev1kpipe.NewReaderService(reader(read.Handle)))
		network = p.SpoilingProxy(func() bool {
			spoil := transactions.Add(1)%every == 1
			if spoil && holdNext.Swap(false) {
				held.Store(network.Hold(kmsg.TxnOffsetCommit))
			}
			return spoil
		})
		p.Config.Kafka["compression.type"] = "lz4"
		for partition := range int32(4) {
			p.Commit(p.Group, rig.Jobs, partition, 0) // Or the first transaction would hold just these offsets.
		}

		all := p.Watch(echoAfter(func(context.Context, *work) error {
			time.Sleep(10 * time.Millisecond)
			return nil
		}))
		f := feeder{Pipeline: p, calls: all}
		abortAgain := func() {
			due := transactions.Load() + every
			f.feedUntil("another abort", func() bool { return transactions.Load() > due })
		}
		first := f.join(all.Handle)
		abortAgain()
		holdNext.Store(true)
		f.feedUntil("a transaction that will abort", func() bool { return held.Load() != nil && held.Load().Caught() })
		second := p.Serve(all.Handle)
		p.Await("a rebalance", func() bool { return p.CountMembers(p.Group) == 2 })
		held.Load().Release()
		abortAgain()
		third := f.join(all.Handle)
		f.leave(first)
		abortAgain()

		deliveredOnce(t, f.sent, p.Finish(len(f.sent), 0, second, third).Results)
		stored := p.Stored(rig.Results)
		equal(t, "outputs were aborted", len(stored) > len(f.sent), true)
		equal(t, "outputs are compressed", slices.ContainsFunc(stored, func(r *kgo.Record) bool { return r.Attrs.CompressionType() != 0 }), true)
		p.AwaitCommitted("reader", rig.Results)
		duplicates, _ := downstream.Metric("kpipe_records_total", "outcome=duplicate")
		equalList(t, "calls and duplicates downstream", []int{len(read.All()), int(duplicates)}, len(f.sent), 0)
	})
}

// An abort is held up in the network, and resent. Its first copy arrives when
// the next transaction has its records but not yet its offset. Every mode parks in a transaction.
func TestStrayAbortTearsNoTransaction(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		p.Config.Kafka["transaction.timeout.ms"] = "80000"
		p.CreateTopics(1, "other")
		var spoil atomic.Bool
		network, gate := p.SpoilingProxy(func() bool { return spoil.Swap(false) }), p.Gate()
		in := p.Serve(runUntil(gate))
		sent := []*work{rig.Work("k", 1), rig.Work(blockedKey, 1), rig.Work("k", 2)}
		p.Send(sent[0])
		p.Settle()

		spoil.Store(true)
		stray := network.Hold(kmsg.EndTxn)
		p.Send(sent[1:]...)
		p.Await("the abort", stray.Caught)
		offsets := network.Hold(kmsg.AddOffsetsToTxn)
		stray.Cut()
		p.Await("the next transaction's offsets", offsets.Caught)
		retry := rig.RetryTopic(p.Group, rig.Jobs)
		entries := p.Ends(retry)[0]
		stray.Release()
		p.Await("the stray abort to be answered", stray.Answered)
		p.WriteAborted(p.Record("other", "k", sent[0])) // By its end, the stray's markers would be there too.
		if p.Stable(retry)[0] >= entries {
			t.Fatal("the stray abort ended the next transaction, whose offset is still to come")
		}
		offsets.Release()

		p.AwaitParked(1)
		gate.Open()
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
		equal(t, "the entry was written, aborted and written again", len(p.Stored(retry)) > len(p.Tail(retry).All()), true)
	})
}
