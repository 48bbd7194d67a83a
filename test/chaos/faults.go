package main

import (
	"context"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/kpipe-go/kpipe/test/chaos/check"
	"github.com/kpipe-go/kpipe/test/internal/proxy"
)

// The session ends before an open transaction does, so that partitions move while one is open.
const (
	sessionTimeout     = 4 * time.Second
	transactionTimeout = 9 * time.Second
	// trapPatience is how long a fault waits for the request that it is after.
	trapPatience = 4 * time.Second
)

// fault is one kind of harm to a pipeline's processes or their network. inject
// undoes it before it returns, and reports whether it landed on something at work.
type fault struct {
	name string
	// alone means that it must have the slot to itself.
	alone  bool
	inject func(strike) bool
}

var faults = []fault{
	{"kill", true, strike.kill},
	{"kill in a request", true, strike.killInRequest},
	{"terminate", true, strike.terminate},
	{"freeze past the session", true, func(s strike) bool { return s.freeze(sessionTimeout) }},
	{"freeze past the transaction", true, strike.freezeInTransaction},
	{"scale up", false, strike.scaleUp},
	{"scale down", true, strike.scaleDown},
	{"cut connections", true, strike.cut},
	{"isolate", true, strike.isolate},
	{"lose a reply", false, strike.loseReply},
	{"delay a commit", false, strike.delayCommit},
	{"delay a write", false, strike.delayWrite},
}

// strike is one fault under way.
type strike struct {
	ctx    context.Context
	random *rand.Rand
	*slot
	victim *child
}

// try picks a victim, which is the publisher one time in six.
func (f fault) try(ctx context.Context, p *pipeline, random *rand.Rand) bool {
	candidates := p.workingSlots()
	random.Shuffle(len(candidates), func(i, j int) { candidates[i], candidates[j] = candidates[j], candidates[i] })
	if random.IntN(6) == 0 {
		candidates = slices.Insert(candidates, 0, p.publisher)
	}
	for _, s := range candidates {
		if f.alone && !s.busy.TryLock() {
			continue
		}
		victim := s.working()
		landed := victim != nil && f.inject(strike{ctx, random, s, victim})
		if f.alone {
			s.busy.Unlock()
		}
		return landed
	}
	return false
}

func (s strike) upTo(most time.Duration) time.Duration {
	return time.Duration(s.random.Int64N(int64(most)))
}

func (s strike) pick(keys ...kmsg.Key) kmsg.Key { return keys[s.random.IntN(len(keys))] }

// replace starts a successor, under the victim's instance id or a new one. It
// loses the reply to one of the questions with which it restores its partitions.
func (s strike) replace() {
	if !s.publishes {
		for range s.random.IntN(10) {
			s.network.Hold(kmsg.ListOffsets).Release()
		}
		s.network.DropReply(kmsg.ListOffsets)
	}
	sleep(s.ctx, s.upTo(2*time.Second))
	s.start([]string{"", s.victim.instance}[s.random.IntN(2)])
}

// catch reports whether the trap's request has come.
func (s strike) catch(trap *proxy.Trap) bool { return await(s.ctx, trapPatience, trap.Caught) }

func (s strike) kill() bool {
	s.victim.kill()
	s.replace()
	return true
}

// killInRequest lets the request arrive after its sender's death, and maybe after its successor's first.
func (s strike) killInRequest() bool {
	trap := s.network.Hold(s.pick(kmsg.Produce, kmsg.Produce, kmsg.AddOffsetsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn))
	defer trap.Remove()
	if !s.catch(trap) {
		return false
	}
	sleep(s.ctx, s.upTo(time.Second))
	trap.Cut()
	s.victim.kill()
	defer time.AfterFunc(s.upTo(transactionTimeout), trap.Release).Stop()
	if s.random.IntN(2) == 0 && !s.publishes {
		// Its partitions move twice, while its transaction is still open.
		sleep(s.ctx, sessionTimeout+time.Second)
		s.start("")
	} else {
		s.replace()
	}
	await(s.ctx, transactionTimeout, trap.Answered)
	return true
}

func (s strike) terminate() bool {
	s.stop()
	s.replace()
	return true
}

// freeze has landed on a worker once it finds that its partitions are gone.
func (s strike) freeze(timeout time.Duration) bool {
	losses := s.victim.losses.Load()
	s.victim.signal(syscall.SIGSTOP)
	sleep(s.ctx, timeout+time.Second+s.upTo(2*time.Second))
	return s.victim.signal(syscall.SIGCONT) && (s.publishes || s.deposed(losses))
}

func (s strike) freezeInTransaction() bool {
	trap := s.network.HoldNaming(kmsg.AddPartitionsToTxn, s.pipeline.kafka.Prefix)
	defer trap.Remove()
	if !s.catch(trap) {
		return false
	}
	s.victim.signal(syscall.SIGSTOP)
	trap.Release()
	return s.freeze(transactionTimeout)
}

func (s strike) deposed(lossesBefore int64) bool {
	return await(s.ctx, trapPatience, func() bool { return s.victim.losses.Load() > lossesBefore })
}

func (s strike) scaleUp() bool {
	for _, free := range s.pipeline.workers {
		if free.busy.TryLock() {
			empty := free.current.Load() == nil
			if empty {
				free.start("")
			}
			if free.busy.Unlock(); empty {
				return true
			}
		}
	}
	return false
}

func (s strike) scaleDown() bool {
	if s.publishes || len(s.pipeline.workingSlots()) <= minWorkers {
		return false
	}
	s.stop()
	return true
}

func (s strike) cut() bool {
	s.network.Cut()
	return true
}

func (s strike) isolate() bool {
	losses := s.victim.losses.Load()
	s.network.Down()
	sleep(s.ctx, sessionTimeout+time.Second+s.upTo(transactionTimeout-sessionTimeout))
	s.network.Up()
	return s.publishes || s.deposed(losses)
}

func (s strike) loseReply() bool {
	trap := s.network.DropReply(s.pick(kmsg.Produce, kmsg.Produce, kmsg.EndTxn, kmsg.EndTxn, kmsg.AddPartitionsToTxn,
		kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.OffsetCommit))
	defer trap.Remove()
	return await(s.ctx, trapPatience, trap.Answered)
}

// transactor is the start of one of the victim's transactional ids.
func (s strike) transactor() string {
	if s.publishes {
		return s.pipeline.kafka.Prefix + "kpipe-publisher."
	}
	return s.pipeline.kafka.Prefix + check.Stages[s.random.IntN(len(check.Stages))].Group + ".kpipe."
}

// delayCommit makes the client resend a commit, and lets the first copy arrive
// when a later transaction has written some of its records and not the rest.
func (s strike) delayCommit() bool {
	id := s.transactor()
	stray := s.network.HoldNaming(kmsg.EndTxn, id)
	defer stray.Remove()
	if !s.catch(stray) {
		return false
	}
	for range 1 + s.random.IntN(3) {
		passing := s.network.HoldNaming(kmsg.Produce, id)
		passing.Release()
		defer passing.Remove()
	}
	next := s.network.HoldNaming(kmsg.Produce, id)
	defer next.Remove()
	stray.Cut()
	if !s.catch(next) {
		return false
	}
	sleep(s.ctx, 100*time.Millisecond) // the writes before it are acknowledged
	stray.Release()
	return await(s.ctx, trapPatience, stray.Answered)
}

// delayWrite lets a write arrive long after the client has resent it.
func (s strike) delayWrite() bool {
	stray := s.network.Hold(kmsg.Produce)
	defer stray.Remove()
	if !s.catch(stray) {
		return false
	}
	stray.Cut()
	sleep(s.ctx, s.upTo(6*time.Second))
	stray.Release()
	return await(s.ctx, trapPatience, stray.Answered)
}
