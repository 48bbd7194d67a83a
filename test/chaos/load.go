package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"google.golang.org/protobuf/encoding/protodelim"
	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/test/chaos/check"
	chaosv1 "github.com/kpipe-go/kpipe/test/chaos/gen/chaos/v1"
)

const (
	// Each caller has accounts of its own, and makes one call at a time.
	callers        = 8
	accounts       = 2000
	maxCallRecords = 4000
	// One transfer in copyEvery is followed by a copy of one from up to copyAge before.
	copyEvery = 50
	copyAge   = 10 * time.Second
	// Publishing waits while the pipeline is so far behind.
	maxBacklog = time.Minute
)

// troubles gives each one's share in 100,000 transfers.
var troubles = []struct {
	chaosv1.Trouble
	share int
}{
	{chaosv1.Trouble_TROUBLE_FAIL_ONCE, 500}, {chaosv1.Trouble_TROUBLE_FAIL_THRICE, 100}, {chaosv1.Trouble_TROUBLE_PANIC_ONCE, 10},
	{chaosv1.Trouble_TROUBLE_RETRY_AFTER, 50}, {chaosv1.Trouble_TROUBLE_UNAVAILABLE, 2}, {chaosv1.Trouble_TROUBLE_SLOW, 20},
	{chaosv1.Trouble_TROUBLE_POISON, 100}, {chaosv1.Trouble_TROUBLE_FAIL_ALWAYS, 20},
}

// load has the publishing process send transfers, and keeps each call's verdict.
type load struct {
	pipeline *pipeline
	cancel   context.CancelFunc
	calling  sync.WaitGroup
	sent     atomic.Int64
	writing  sync.Mutex

	mu      sync.Mutex
	calls   []check.Call
	waiting map[int64]chan struct{}
}

func newLoad(p *pipeline) *load {
	return &load{pipeline: p, cancel: func() {}, waiting: map[int64]chan struct{}{}}
}

// start publishes so many transfers a second until stop. A calm load has no troubles, copies or corrupt records.
func (l *load) start(ctx context.Context, perSecond float64, calm bool) {
	ctx, l.cancel = context.WithCancel(ctx)
	for number := range callers {
		c := &caller{
			load: l, number: number, calm: calm, random: rand.New(rand.NewPCG(l.pipeline.seed, uint64(number))),
			sequences: map[string]int64{}, recent: make([]*chaosv1.Move, 1+int(perSecond/callers*copyAge.Seconds())),
		}
		l.calling.Go(func() { c.run(ctx, perSecond) })
	}
}

func (l *load) stop() {
	l.cancel()
	l.calling.Wait()
}

// publish makes one call. Its verdict is unknown until the process says otherwise.
func (l *load) publish(ctx context.Context, moves []*chaosv1.Move, timeout time.Duration) bool {
	publisher := l.pipeline.publisher.working()
	if publisher == nil {
		return false
	}
	answered := make(chan struct{})
	l.mu.Lock()
	call := &chaosv1.Call{Number: int64(len(l.calls)), TimeoutMillis: timeout.Milliseconds(), Moves: moves}
	l.calls, l.waiting[call.Number] = append(l.calls, check.Call{Lines: len(moves)}), answered
	l.mu.Unlock()
	for i, move := range moves {
		move.Call, move.Line = call.Number, int32(i)
	}
	l.writing.Lock()
	_, _ = protodelim.MarshalTo(publisher.stdin, call) // it fails only when the process has ended
	l.writing.Unlock()
	select {
	case <-answered:
	case <-publisher.Exited:
	case <-ctx.Done():
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls[call.Number].Verdict == chaosv1.Verdict_VERDICT_OK
}

func (l *load) readAnswers(stdout io.Reader) {
	var answer chaosv1.Answer
	for reader := bufio.NewReader(stdout); protodelim.UnmarshalFrom(reader, &answer) == nil; {
		l.mu.Lock()
		l.calls[answer.Call].Verdict = answer.Verdict
		close(l.waiting[answer.Call])
		delete(l.waiting, answer.Call)
		l.mu.Unlock()
	}
}

func (l *load) String() string {
	verdicts := map[chaosv1.Verdict]int{}
	for _, call := range l.calls {
		verdicts[call.Verdict]++
	}
	return fmt.Sprintf("%d transfers in %d publishes: %d ok, %d failed, %d unknown", l.sent.Load(), len(l.calls),
		verdicts[chaosv1.Verdict_VERDICT_OK], verdicts[chaosv1.Verdict_VERDICT_FAILED], verdicts[chaosv1.Verdict_VERDICT_UNSPECIFIED])
}

// caller publishes the same transfers again until they are acknowledged, as a client of a bank would.
type caller struct {
	*load
	number    int
	calm      bool
	random    *rand.Rand
	made      int
	sequences map[string]int64
	// recent is a ring of its last transfers, which stays well within the dedup window.
	recent []*chaosv1.Move
}

func (c *caller) run(ctx context.Context, perSecond float64) {
	for began := time.Now(); sleep(ctx, 50*time.Millisecond); {
		before := c.made
		behind := c.sent.Load() - int64(c.pipeline.watcher.Progress().Posted)
		if float64(behind) > perSecond*maxBacklog.Seconds()+float64(c.sent.Load())/100 { // dead letters are never posted
			continue
		}
		due := min(int(perSecond/callers*time.Since(began).Seconds()), c.made+maxCallRecords)
		var moves []*chaosv1.Move
		for c.made < due {
			moves = c.appendTransfer(ctx, moves)
		}
		for len(moves) > 0 && !c.publish(ctx, moves, impatience()) {
			if !sleep(ctx, 100*time.Millisecond) {
				return
			}
		}
		c.sent.Add(int64(c.made - before))
	}
}

func (c *caller) appendTransfer(ctx context.Context, moves []*chaosv1.Move) []*chaosv1.Move {
	// The smaller of two draws makes some accounts much busier than others.
	from := min(c.random.IntN(accounts/callers), c.random.IntN(accounts/callers))*callers + c.number
	number := int64(c.made*callers + c.number)
	move := &chaosv1.Move{
		Id: fmt.Sprint("transfer-", number), Number: number, Cents: 1 + c.random.Int64N(10_000),
		Account: account(from), Payee: account((from + 1 + 331*c.random.IntN(4)) % accounts),
	}
	c.sequences[move.Account]++
	move.Sequence = c.sequences[move.Account]
	c.recent[c.made%len(c.recent)] = move
	c.made++
	if moves = append(moves, move); c.calm {
		return moves
	}

	draw := c.random.IntN(100_000)
	for _, t := range troubles {
		if draw -= t.share; draw < 0 {
			move.Trouble, move.TroubledStage = t.Trouble, c.random.Int32N(int32(len(check.Stages)))
			break
		}
	}
	if c.random.IntN(copyEvery) == 0 {
		moves = append(moves, proto.CloneOf(c.recent[c.random.IntN(min(c.made, len(c.recent)))]))
	}
	if c.random.IntN(5000) == 0 {
		c.sendCorrupt(ctx, move.Account)
	}
	return moves
}

// sendCorrupt does not wait. The checker goes by the topic, so it need not arrive.
func (c *caller) sendCorrupt(ctx context.Context, key string) {
	name := "chaos.v1.Transfer"
	if c.pipeline.mode == check.AtLeastOnce {
		name = "chaos.v1.PlainTransfer"
	}
	c.pipeline.client.TryProduce(ctx, &kgo.Record{
		Topic: c.pipeline.kafka.Prefix + check.Transfers, Key: []byte(key), Value: []byte("\x0a\xff not protobuf"),
		Headers: []kgo.RecordHeader{{Key: "kpipe-type", Value: []byte(name)}},
	}, nil)
}

// impatience is a call's timeout. Some are short, so that calls fail and end unknown without a fault too.
func impatience() time.Duration {
	if rand.N(20) == 0 {
		return rand.N(200 * time.Millisecond)
	}
	return 15 * time.Second
}

func account(number int) string { return fmt.Sprintf("account-%04d", number) }
