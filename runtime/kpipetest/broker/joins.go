package broker

import (
	"context"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// joinKeeper sends heartbeats for members that wait in JoinGroup or SyncGroup.
// Kafka keeps such a member alive. kfake lets its session run out and never
// answers it, which strands a live member whenever the group waits for a dead one.
type joinKeeper struct {
	client      *kgo.Client
	generations sync.Map // the latest int32 of each group
	assigned    sync.Map // the latest int32 of each group for which its leader has synced
	beating     sync.WaitGroup
}

func (k *joinKeeper) watch(ctx context.Context, cluster *kfake.Cluster) {
	cluster.ControlKey(int16(kmsg.SyncGroup), func(request kmsg.Request) (kmsg.Response, error, bool) {
		synced := request.(*kmsg.SyncGroupRequest)
		k.generations.Store(synced.Group, synced.Generation)
		if len(synced.GroupAssignment) > 0 {
			k.assigned.Store(synced.Group, synced.Generation)
			return nil, nil, false
		}
		beat := kmsg.HeartbeatRequest{Group: synced.Group, Generation: synced.Generation, MemberID: synced.MemberID, InstanceID: synced.InstanceID}
		k.beating.Go(func() { k.keepUntilAssigned(ctx, beat) })
		return nil, nil, false
	})
	cluster.ControlKey(int16(kmsg.JoinGroup), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if join := request.(*kmsg.JoinGroupRequest); join.MemberID != "" {
			beat := kmsg.HeartbeatRequest{Group: join.Group, MemberID: join.MemberID, InstanceID: join.InstanceID}
			k.beating.Go(func() { k.keep(ctx, beat) })
		}
		return nil, nil, false
	})
}

// keep returns when the rebalance is over.
func (k *joinKeeper) keep(ctx context.Context, beat kmsg.HeartbeatRequest) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
		generation, _ := k.generations.Load(beat.Group)
		request := beat
		request.Generation, _ = generation.(int32)
		if response, err := request.RequestWith(ctx, k.client); err != nil || response.ErrorCode != kerr.RebalanceInProgress.Code {
			return
		}
	}
}

// keepUntilAssigned returns when the leader has synced, or the group has given up on it.
func (k *joinKeeper) keepUntilAssigned(ctx context.Context, beat kmsg.HeartbeatRequest) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(100 * time.Millisecond):
		}
		if generation, _ := k.assigned.Load(beat.Group); generation == beat.Generation {
			return
		}
		request := beat
		if response, err := request.RequestWith(ctx, k.client); err != nil || response.ErrorCode != 0 {
			return
		}
	}
}
