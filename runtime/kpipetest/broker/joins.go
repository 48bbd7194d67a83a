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
		k.keep(ctx, 0, func() (kmsg.HeartbeatRequest, bool) {
			assigned, _ := k.assigned.Load(beat.Group)
			return beat, assigned != beat.Generation
		})
		return nil, nil, false
	})
	cluster.ControlKey(int16(kmsg.JoinGroup), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if join := request.(*kmsg.JoinGroupRequest); join.MemberID != "" {
			beat := kmsg.HeartbeatRequest{Group: join.Group, MemberID: join.MemberID, InstanceID: join.InstanceID}
			k.keep(ctx, kerr.RebalanceInProgress.Code, func() (kmsg.HeartbeatRequest, bool) {
				generation, _ := k.generations.Load(beat.Group)
				beat.Generation, _ = generation.(int32)
				return beat, true
			})
		}
		return nil, nil, false
	})
}

// keep sends heartbeats for as long as next says that the member waits, and they get the answer that a waiting member would.
func (k *joinKeeper) keep(ctx context.Context, waiting int16, next func() (kmsg.HeartbeatRequest, bool)) {
	k.beating.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(100 * time.Millisecond):
			}
			beat, waits := next()
			if !waits {
				return
			}
			if response, err := beat.RequestWith(ctx, k.client); err != nil || response.ErrorCode != waiting {
				return
			}
		}
	})
}
