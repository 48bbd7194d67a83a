package test

import (
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kpipe-go/kpipe/test/internal/rig"
)

// These tests are small unless KPIPE_TEST_RECORDS says otherwise. They log memory
// and delays, and assert nothing about either. For figures, run one at a time:
//
//	KPIPE_TEST_RECORDS=1000000 go test ./test -v -parallel 1 -run 'AtScale'
const (
	smallScale = 10_000
	fullScale  = 1_000_000
)

// failing never gets past blockedID.
var failing = echoAfter(func(_ context.Context, w *work) error {
	if w.GetId() == blockedID {
		return errNotYet
	}
	return nil
})

// slow runs its call for blockedID until the worker is released, and that for
// the key's next record for good. Each result holds the time of its call's return.
func slow(ctx context.Context, w *work) (*result, error) {
	switch w.GetId() {
	case blockedID:
		rig.Released.Wait()
	case "blocked/2":
		<-ctx.Done()
		return nil, ctx.Err()
	}
	w.Payload = binary.BigEndian.AppendUint64(nil, uint64(time.Now().UnixNano()))
	return rig.Echo(ctx, w)
}

// isObstructed picks one in a hundred of the keys that rig.Works makes.
func isObstructed(w *work) bool { return strings.HasSuffix(w.GetKey(), "42") }

// obstructed is hanging, and also fails for some keys until the worker is released.
func obstructed(ctx context.Context, w *work) (*result, error) {
	if isObstructed(w) && !rig.Released.IsOpen() {
		return nil, errNotYet
	}
	return hanging(ctx, w)
}

// sendAtScale writes n records, with those of blockedKey at offset 0 and evenly among them.
func sendAtScale(p *rig.Pipeline, n, blocked int) (sent []*work) {
	seq := 0
	for part := range slices.Chunk(rig.Works(n, max(1000, n/200)), (n+blocked-1)/blocked) {
		seq++
		sent = append(append(sent, rig.Work(blockedKey, seq)), part...)
	}
	p.Send(sent...)
	return sent
}

// followQuarters waits for so many results, and logs the worker's memory on the way.
func followQuarters(t *testing.T, p *rig.Pipeline, worker *rig.Worker, results int) {
	t.Helper()
	began := time.Now()
	var memory []string
	for quarter := 1; quarter <= 4; quarter++ {
		p.Tail(rig.Results).Await(results * quarter / 4)
		memory = append(memory, worker.Resident())
	}
	t.Logf("%d results in %v; resident memory at each quarter: %s", results, time.Since(began).Round(100*time.Millisecond), strings.Join(memory, ", "))
}

// killAndMend checks that after a crash a sound handler gets the blocked key's
// records from first to last, in order, and no other.
func killAndMend(t *testing.T, p *rig.Pipeline, worker *rig.Worker, sent []*work, first, last int) {
	t.Helper()
	worker.Kill()
	p.Config.InstanceID = "slot"
	calls := p.Watch(rig.Echo)
	deliveredOnce(t, sent, p.Finish(len(sent), 0, p.Serve(calls.Handle)).Results)
	var want []string
	for seq := first; seq <= last; seq++ {
		want = append(want, fmt.Sprint(blockedKey, "/", seq))
	}
	equalList(t, "calls after the kill", callIDs(calls.All()), want...)
}

func TestFailingKeyAtScale(t *testing.T) {
	const blocked = 10
	records := testRecords(t, smallScale)
	rig.ForeverModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent := sendAtScale(p, records, blocked)
		worker := p.Spawn("slot", "failing")
		followQuarters(t, p, worker, records)
		p.AwaitParked(blocked)
		p.Tail(rig.Results).Exactly(records)
		killAndMend(t, p, worker, sent, 1, blocked)
	})
}

func TestSlowCallAtScale(t *testing.T) {
	const blocked = 10
	records := testRecords(t, smallScale)
	callTime := time.Minute * time.Duration(min(records, fullScale)) / fullScale
	rig.ForeverModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent := sendAtScale(p, records, blocked)
		results := p.Tail(rig.Results)
		worker := p.Spawn("slot", "slow")
		p.Await("the first call", func() bool { return worker.Started() > 0 })
		callEnds := time.After(callTime)
		followQuarters(t, p, worker, records)
		p.AwaitParked(blocked)

		var longest time.Duration
		visible := rig.Decode[result](p.Env, results.Exactly(records))
		for i, arrival := range results.Arrivals() {
			returned := time.Unix(0, int64(binary.BigEndian.Uint64(visible[i].GetWork().GetPayload())))
			longest = max(longest, arrival.Sub(returned))
		}
		t.Logf("longest time from a handler's return until its output was read: %v", longest.Round(time.Millisecond))
		equal(t, "calls still running", worker.Running(), 1)

		<-callEnds
		worker.Release()
		p.AwaitParked(blocked - 1)
		killAndMend(t, p, worker, sent, 2, blocked)
	})
}

// TestBlockedKeysAtScale takes twice KPIPE_TEST_RECORDS.
func TestBlockedKeysAtScale(t *testing.T) {
	records := 2 * testRecords(t, smallScale)
	rig.ForeverModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		sent := sendAtScale(p, records, 1)
		free := len(slices.DeleteFunc(slices.Clone(sent[1:]), isObstructed))
		worker := p.Spawn("slot", "obstructed")
		member := p.AwaitMembers(p.Group, 1)
		followQuarters(t, p, worker, free)
		p.Send(rig.Work("last", 1)) // A waiting record is parked only if it holds another up.
		p.AwaitParked(len(sent) - free)
		sent = append(sent, rig.Work("last", 1))

		worker.Release()
		p.Settle()
		equalList(t, "members", p.AwaitMembers(p.Group, 1), member...)
		worker.Stop()
		deliveredOnce(t, sent, p.Finish(len(sent), 0).Results)
	})
}
