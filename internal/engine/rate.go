package engine

import (
	"maps"
	"time"
)

// Rate is a token bucket. Its zero value sets no limit.
type Rate struct {
	// Interval is the time in which one token comes.
	Interval time.Duration
	// Slack is the time in which all tokens but one come.
	Slack  time.Duration
	PerKey bool
}

// bucket is the time at which a token bucket will be full again.
type bucket Time

func (b bucket) nextToken(rate Rate) Time { return Time(b) - Time(rate.Slack) }

func (b bucket) take(rate Rate, now Time) bucket {
	return bucket(max(Time(b), now).Add(rate.Interval))
}

// keyBuckets are by record key. A full bucket is as good as none.
type keyBuckets struct {
	buckets map[string]bucket
	kept    int // by the last pruning
}

func (k *keyBuckets) nextToken(rate Rate, key []byte) Time {
	return k.buckets[string(key)].nextToken(rate)
}

// reserve takes the key's next token, and returns when it comes.
func (k *keyBuckets) reserve(rate Rate, key []byte, now Time) Time {
	if k.buckets == nil {
		k.buckets = map[string]bucket{}
	}
	if len(k.buckets) > 2*k.kept+1024 {
		maps.DeleteFunc(k.buckets, func(_ string, b bucket) bool { return Time(b) <= now })
		k.kept = len(k.buckets)
	}
	b := k.buckets[string(key)]
	k.buckets[string(key)] = b.take(rate, now)
	return b.nextToken(rate)
}

// mustWaitForKey spends a token of t's key, or puts t to sleep until one that it has reserved comes.
func (e *Engine) mustWaitForKey(t *Task) bool {
	h := &e.handlers[t.Handler]
	if t.partition.halted {
		return false
	}
	if t.history != nil && t.history.reserved {
		t.history.reserved = false
		return false
	}
	at := h.keys.reserve(h.Rate, t.Record.Key(), e.now)
	if at <= e.now {
		return false
	}
	t.past().due, t.history.reserved = at, true
	e.schedule(t)
	return true
}
