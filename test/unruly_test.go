package test

import (
	"context"
	"encoding/binary"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"

	"github.com/kpipe-go/kpipe/test/gen/suite/v1/suitev1kpipe"
	"github.com/kpipe-go/kpipe/test/internal/rig"
)

var (
	impatientAtMostOnce = rig.NewMode("impatient-at-most-once", suitev1kpipe.NewImpatientAtMostOnceService)
	impatientModes      = rig.Modes{
		impatient,
		rig.NewMode("impatient-idempotent", suitev1kpipe.NewImpatientIdempotentService),
		rig.NewMode("impatient-transactional", suitev1kpipe.NewImpatientTransactionalService).AsAtomic(),
		impatientAtMostOnce,
	}
)

func TestUnrulyHandlersAreReportedAndNeverSucceed(t *testing.T) {
	impatientModes.Run(t, 1, func(t *testing.T, p *rig.Pipeline) {
		const failures = "failures" // The schema's dead_letter_topic.
		gate := p.Gate()
		faults := map[string]func(context.Context) error{
			"panic":  func(context.Context) error { panic("out of range") },
			"Goexit": func(context.Context) error { runtime.Goexit(); return nil },
			"deadline": func(ctx context.Context) error {
				gate.Wait()
				<-ctx.Done()
				return ctx.Err()
			},
		}
		var running sync.Map
		calls := p.Watch(echoAfter(func(ctx context.Context, w *work) error {
			if _, twice := running.LoadOrStore(w.GetKey(), true); twice {
				t.Errorf("%s started while its key was running", w.GetId())
			}
			defer running.Delete(w.GetKey())
			if fault := faults[w.GetKey()]; fault != nil && w.GetSeq() == 1 {
				return fault(ctx)
			}
			return nil
		}))
		sound := rig.Works(10, 10)
		want := each(sound, (*work).GetId)
		p.Send(sound[:5]...)
		offsets := map[string]int64{}
		for key := range faults {
			offsets[key] = p.Send(rig.Work(key, 1), rig.Work(key, 2))[0].Offset
			want = append(want, key+"/2")
		}
		p.Send(sound[5:]...)
		in := p.Serve(calls.Handle)

		mentions(t, "/healthz", in.AwaitPage("/healthz", false), p.Name(rig.Jobs), fmt.Sprintf("offset %d,", offsets["deadline"]))
		p.AwaitCommitted(p.Group, rig.Jobs) // The overdue record is parked by now.
		overdue := slices.DeleteFunc(calls.All(), func(c rig.Call) bool { return c.Work.GetKey() != "deadline" })
		equalList(t, "calls of the overdue key", callIDs(overdue), "deadline/1")
		gate.Open()

		p.Tail(failures).Await(len(faults))
		equalList(t, "results", sorted(workIDs(p.Finish(len(want), 0, in).Results)), sorted(want)...)
		attempts := []int{1, 2, 3}
		if p.Group == impatientAtMostOnce.Group {
			attempts = attempts[:1]
		}
		for _, letter := range p.Tail(failures).Exactly(len(faults)) {
			key := string(letter.Key)
			mentions(t, key+": reason", reason(letter), key)
			equal(t, key+": offset", rig.Header(letter, "kafka_dlt-original-offset"), string(binary.BigEndian.AppendUint64(nil, uint64(offsets[key]))))
			equal(t, key+": logged with its offset", p.Logs.Has("level=ERROR", fmt.Sprintf("offset=%d ", offsets[key]), key), true)
			equalList(t, key+": attempts", calls.Attempts(key+"/1"), attempts...)
		}
	})
}
