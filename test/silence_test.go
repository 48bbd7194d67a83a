package test

import (
	"errors"
	"strings"
	"testing"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// awaitExpiry waits until the cluster has forgotten the test's transactional ids.
func awaitExpiry(t *testing.T, e *rig.Env) {
	t.Helper()
	e.Eventually(func() error {
		listed, err := e.Admin.ListTransactions(t.Context(), nil, nil)
		for id := range listed {
			if strings.Contains(id, e.Config.Prefix) {
				return errors.New("the cluster still knows " + id)
			}
		}
		return err
	})
}

// Outside transactional mode only parking needs a transaction, so there the second record is parked.
func TestRecordAfterTheTransactionalIDExpired(t *testing.T) {
	rig.UseBrisk(t).Run(t, rig.AllModes, func(t *testing.T, p *rig.Pipeline) {
		gate := p.Gate()
		calls := p.Watch(failUntil(gate))
		sent := []*work{rig.Work("first", 1), rig.Work(blockedKey, 1)}
		in := p.Serve(calls.Handle)
		p.Send(sent[0])
		p.Settle()
		awaitExpiry(t, p.Env)

		if p.Atomic {
			gate.Open()
		}
		p.Send(sent[1])
		if !p.Atomic {
			p.AwaitParked(1)
			gate.Open()
		}
		p.Settle()
		failed, _ := in.Metric("kpipe_checkpoints_total", "result=aborted")
		equal(t, "a transaction met the expired id", failed > 0, true)
		deliveredOnce(t, sent, p.Finish(len(sent), 0, in).Results)
	})
}

func TestPublishAfterTheTransactionalIDExpired(t *testing.T) {
	cluster := rig.UseBrisk(t)
	t.Parallel()
	e := cluster.New(t)
	e.CreateTopics(1, atomicPublishing.topics...)
	producer := e.Producer()
	e.Must(atomicPublishing.publish(t.Context(), producer, rig.Work("k", 1)))
	awaitExpiry(t, e)
	e.Must(atomicPublishing.publish(t.Context(), producer, rig.Work("k", 2)))
	atomicPublishing.holds(t, e, "k/1", "k/2")
}
