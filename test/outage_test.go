package test

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/test/internal/proxy"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

func TestOutageIsWaitedOut(t *testing.T) {
	rig.AllModes.Run(t, 2, func(_ *testing.T, p *rig.Pipeline) {
		network, gate := p.Proxy(), p.Gate()
		calls := p.Watch(echoBehind(gate))
		sent := rig.Works(200, 10)
		p.Send(sent[:100]...)
		in := p.Serve(calls.Handle)
		calls.Await(10)

		network.Down()
		gate.Open()
		p.Send(sent[100:]...)
		time.Sleep(12 * time.Second) // The outage outlasts a transaction's timeout.
		network.Up()

		p.AwaitDelivery(sent)
		in.AwaitPage("/healthz", true)
		in.Stop()
		p.Verify(sent)
	})
}

func TestLostRepliesRepeatNothing(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		network := p.Proxy()
		requests := []kmsg.Key{kmsg.Fetch, kmsg.Produce, kmsg.OffsetCommit}
		if p.Atomic {
			requests = []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn}
		}
		sent := rig.Works(10*len(requests), 5)
		in := p.Serve(rig.Echo)
		for i, request := range requests {
			lost := network.DropReply(request)
			p.Send(sent[10*i:][:10]...)
			p.Await("a lost reply to "+request.Name(), lost.Answered)
			p.AwaitDelivery(sent[:10*(i+1)])
		}
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
	})
}

func TestShutdownWithTheBrokerDown(t *testing.T) {
	rig.AllModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const drain, slack = 2 * time.Second, 6 * time.Second
		direct := p.Config.Brokers
		network, gate := p.Proxy(), p.Gate()
		p.Config.DrainTimeout = drain
		p.ShortenSessions() // The instance cannot say that it leaves.
		calls := p.Watch(echoBehind(gate))
		sent := rig.Works(10, 5)
		p.Send(sent...)
		in := p.Serve(calls.Handle)
		calls.Await(5)

		network.Down()
		gate.Open()
		began := time.Now()
		in.Shutdown()
		if in.Wait() == nil {
			t.Error("Run returned nil, though its last work was not committed")
		}
		if took := time.Since(began); took > drain+slack {
			t.Errorf("the shutdown took %v, with a drain timeout of %v", took, drain)
		}

		p.Config.Brokers, p.Config.DrainTimeout = direct, 0
		deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(rig.Echo)).Results)
	})
}

// goesAwayAt starts an instance, has it finish one record, and takes Kafka away
// when the checkpoint of a second has come as far as a request.
func goesAwayAt(p *rig.Pipeline, request kmsg.Key) (sent []*work, in *rig.Instance, network *proxy.Proxy) {
	network, sent = p.Proxy(), rig.Works(2, 1)
	p.Send(sent[0])
	in = p.Serve(rig.Echo)
	p.Settle()
	held := network.Hold(request)
	p.Send(sent[1])
	p.Await(request.Name(), held.Caught)
	network.Down()
	return sent, in, network
}

func TestOutageInACheckpoint(t *testing.T) {
	p := pipeline(t, rig.Transactional, 1)
	p.ShortenSessions()
	sent, in, network := goesAwayAt(p, kmsg.TxnOffsetCommit)
	time.Sleep(12 * time.Second) // The outage outlasts the transaction and the session.
	network.Up()
	deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
}

func TestShutdownWithTheBrokerGoneInACheckpoint(t *testing.T) {
	p := pipeline(t, rig.Transactional, 1)
	p.Config.DrainTimeout = 2 * time.Second
	_, in, _ := goesAwayAt(p, kmsg.TxnOffsetCommit)
	in.Shutdown()
	refused(t, in.Wait())
}

// After this answer librdkafka waits for some connection to open or close before it asks again.
func TestCheckpointOutlivesALostCoordinator(t *testing.T) {
	p := pipeline(t, rig.Transactional, 1)
	sent := rig.Works(2, 1)
	p.Send(sent[0])
	p.Finish(1, 0, p.Serve(rig.Echo))

	p.Config.Kafka["transaction.timeout.ms"] = "4000"
	network := p.Proxy()
	in := p.Serve(rig.Echo)
	in.AwaitMetric(0, "kpipe_lag_records") // Its consumers have found the coordinator, and its producer has not looked.
	denied := network.ChangeReply(kmsg.FindCoordinator, func(reply kmsg.Response) {
		reply.(*kmsg.FindCoordinatorResponse).ErrorCode = kerr.NotCoordinator.Code
	})
	p.Send(sent[1])
	p.Await("the search", denied.Answered)
	deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
}

// Until the cluster misses a dead broker, the others go on naming it as the controller.
func TestStartUpWithADeadController(t *testing.T) {
	p := pipeline(t, rig.AtLeastOnce, 1)
	network, missedAt := p.Proxy(), time.Now().Add(2*time.Second)
	for range 100 {
		network.ChangeReply(kmsg.Metadata, func(reply kmsg.Response) {
			if time.Now().Before(missedAt) {
				reply.(*kmsg.MetadataResponse).ControllerID = 99
			}
		})
	}
	sent := rig.Works(2, 1)
	p.Send(sent...)
	deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(rig.Echo)).Results)
}
