package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"

	"github.com/kpipe-go/kpipe/test/chaos/check"
)

// A broker's death is counted for every pipeline, under one of these.
const (
	killBroker                 = "kill a broker"
	killGroupCoordinator       = "kill a group coordinator"
	killTransactionCoordinator = "kill a transaction coordinator"
)

// killBrokers kills one at a time, until raging ends.
func (w *world) killBrokers(ctx, raging context.Context, storms []*storm) {
	random := rand.New(rand.NewPCG(w.seed, callers+uint64(len(allModes))))
	// A restart costs a small machine much, so after one of each kind they come further apart.
	for gap, kills := 5*time.Second, 0; sleep(raging, gap/2+time.Duration(random.Int64N(int64(gap)))); {
		if slices.ContainsFunc(storms, func(s *storm) bool { return s.suspect.Load() }) {
			continue
		}
		// It is the broker whose death is of the most kinds that have not landed yet.
		node, mostNew, names := 0, -1, []string(nil)
		for _, candidate := range random.Perm(brokers) {
			isNew, itsNames := 0, make([]string, len(storms))
			for i, s := range storms {
				itsNames[i] = s.nameKill(raging, int32(candidate+1))
				if _, missing := s.tally(); slices.Contains(missing, itsNames[i]) {
					isNew++
				}
			}
			if isNew > mostNew {
				node, mostNew, names = candidate, isNew, itsNames
			}
		}
		w.cluster.Kill(node)
		if kills++; kills == 3 {
			gap = 40 * time.Second
		}
		for i, s := range storms {
			if !s.over.Load() {
				s.count(names[i])
			}
		}
		sleep(raging, time.Duration(random.Int64N(int64(5*time.Second))))
		if err := w.cluster.Restart(ctx, node); err != nil {
			storms[0].Errorf("restart a broker: %v", err)
			return
		}
		// Another death now would leave Kafka itself unable to take writes.
		if !await(ctx, stallLimit, func() bool { return sleep(ctx, time.Second) && w.inSync(ctx) }) {
			storms[0].Errorf("a broker did not catch up in %v", stallLimit)
			return
		}
	}
}

func (w *world) inSync(ctx context.Context) bool {
	topics, err := w.admin.ListTopicsWithInternal(ctx)
	all := err == nil
	topics.EachPartition(func(p kadm.PartitionDetail) { all = all && len(p.ISR) == brokers })
	return all
}

// nameKill returns the rarest so far of the names that fit a broker's death.
func (s *storm) nameKill(ctx context.Context, broker int32) string {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	var groups, transactors []string
	for _, stage := range check.Stages {
		groups = append(groups, s.kafka.Prefix+stage.Group)
		for _, slot := range s.workers {
			if c := slot.working(); c != nil {
				transactors = append(transactors, s.kafka.Prefix+stage.Group+".kpipe."+c.instance)
			}
		}
	}
	isBroker := func(r kadm.FindCoordinatorResponse) bool { return r.Err == nil && r.NodeID == broker }
	var names []string
	if slices.ContainsFunc(s.admin.FindGroupCoordinators(ctx, groups...).Sorted(), isBroker) {
		names = append(names, killGroupCoordinator)
	}
	if slices.ContainsFunc(s.admin.FindTxnCoordinators(ctx, transactors...).Sorted(), isBroker) {
		names = append(names, killTransactionCoordinator)
	}
	s.tallyMu.Lock()
	defer s.tallyMu.Unlock()
	return slices.MinFunc(append(names, killBroker), func(a, b string) int { return s.landed[a] - s.landed[b] })
}
