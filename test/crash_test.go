package test

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// paced sleeps for up to the time that a work's payload gives, so that records finish out of order.
var paced = echoAfter(func(_ context.Context, w *work) error {
	time.Sleep(rand.N(time.Duration(binary.BigEndian.Uint64(w.GetPayload()))))
	return nil
})

// testRecords returns KPIPE_TEST_RECORDS, or small where that is not set.
func testRecords(t *testing.T, small int) int {
	t.Helper()
	records, err := strconv.Atoi(cmp.Or(os.Getenv("KPIPE_TEST_RECORDS"), strconv.Itoa(small)))
	if err != nil || records < 1000 {
		t.Fatal("KPIPE_TEST_RECORDS: want a number from 1000 up")
	}
	return records
}

// TestKills sends records in rounds, and kills a busy worker in the middle of
// each. KPIPE_TEST_RECORDS sets the number of records for each mode.
func TestKills(t *testing.T) {
	rig.NeedKafka(t, "the embedded broker can leave a group stuck when members die during a rebalance")
	records := testRecords(t, 3000)
	const (
		workers     = 3
		concurrency = 64
		roundTime   = 1500 * time.Millisecond // Many checkpoints long.
	)
	rounds := max(4, records/10_000)
	perRound := (records + rounds - 1) / rounds
	keys := perRound / 12
	pace := 2 * roundTime * time.Duration(min(keys, workers*concurrency)) / time.Duration(perRound)
	sent := rig.Works(records, keys)
	for _, w := range sent {
		w.Payload = binary.BigEndian.AppendUint64(nil, uint64(pace))
	}

	rig.AllModes.Run(t, 6, func(t *testing.T, p *rig.Pipeline) {
		began := time.Now()
		spawn := func(slot int) *rig.Worker { return p.Spawn(fmt.Sprint("slot-", slot), "paced") }
		slots := make([]*rig.Worker, workers)
		for slot := range slots {
			slots[slot] = spawn(slot)
		}
		p.AwaitMembers(p.Group, workers)
		started := func() (calls int) {
			for _, worker := range slots {
				calls += worker.Started()
			}
			return calls
		}

		var written, kills, landed int
		for round := range slices.Chunk(sent, perRound) {
			// Some kills come after the group has recovered from the last, and some before.
			p.Await("most of the last round", func() bool { return p.Delivered() >= written-perRound/3 })
			due := started() + len(round)/10 + rand.N(len(round)/2)
			p.Send(round...)
			written += len(round)
			victim := -1
			p.Await("the middle of a round", func() bool {
				for _, slot := range rand.Perm(workers) {
					if started() >= due && slots[slot].Running() > 0 {
						victim = slot
					}
				}
				return victim >= 0 || p.Delivered() == written
			})
			if victim < 0 {
				continue
			}
			slots[victim].Kill()
			kills++
			if slots[victim].Running() > 0 {
				landed++
			}
			slots[victim] = spawn(victim)
		}

		p.AwaitDelivery(sent)
		p.AwaitMembers(p.Group, workers)
		for _, worker := range slots {
			worker.Stop()
		}
		repeats := p.Verify(sent)
		t.Logf("%d records, %d kills (%d inside a handler), %d repeats, %v", records, kills, landed, repeats, time.Since(began).Round(time.Second))
		if landed < rounds/2 {
			t.Errorf("only %d kills landed inside a handler, in %d rounds", landed, rounds)
		}
	})
}

func TestRetryingRecordSurvivesACrash(t *testing.T) {
	rig.AllModes.Run(t, 1, func(_ *testing.T, p *rig.Pipeline) {
		sent := rig.Works(30, 3)
		p.Send(sent...)
		worker := p.Spawn("slot", "stuck")
		// The other keys' 20 records, and two seconds of retries, with their checkpoints.
		p.Await("the retries", func() bool { return worker.Started() >= 20+20 })
		worker.Kill()

		p.Config.InstanceID = "slot"
		in := p.Serve(rig.Echo)
		p.AwaitDelivery(sent)
		in.Stop()
		p.Verify(sent)
	})
}
