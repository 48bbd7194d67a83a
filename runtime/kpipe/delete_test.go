package kpipe_test

import (
	"context"
	"errors"
	"math"
	"reflect"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/runtime/kpipe"
)

type publisherFunc func([]proto.Message) error

func (f publisherFunc) Publish(_ context.Context, messages ...proto.Message) error {
	return f(messages)
}

// checkKey sends key through Delete, and wire through a handler of deletions.
func checkKey[K string | []byte | int32 | int64 | uint32 | uint64](t *testing.T, key K, wire string) {
	t.Helper()
	var published []proto.Message
	err := kpipe.Delete[*in](t.Context(), publisherFunc(func(messages []proto.Message) error {
		published = messages
		return errDeclined
	}), []K{key, key})
	want := kpipe.Tombstone{Message: (*in)(nil), Key: []byte(wire)}
	if !errors.Is(err, errDeclined) || !reflect.DeepEqual(published, []proto.Message{want, want}) {
		t.Errorf("%T: published %#v, %v", key, published, err)
	}

	var got K
	m := open(t, kpipe.ConsumeDelete("R", func(_ context.Context, k K) error {
		got = k
		return nil
	}))
	encoded := []byte(wire)
	result, err := m.Delete(t.Context(), encoded)
	clear(encoded) // the handler may keep its key
	if result != nil || err != nil || !reflect.DeepEqual(got, key) {
		t.Errorf("%T: the handler got %v, and gave %v, %v", key, got, result, err)
	}
}

func TestKeysAreAsJavaWritesThem(t *testing.T) {
	checkKey(t, "é", "\xc3\xa9")
	checkKey(t, []byte{0xff, 0}, "\xff\x00")
	checkKey(t, int32(0), "\x00\x00\x00\x00")
	checkKey(t, int32(-2), "\xff\xff\xff\xfe")
	checkKey(t, int64(math.MinInt64+1), "\x80\x00\x00\x00\x00\x00\x00\x01")
	checkKey(t, uint32(0xf1020304), "\xf1\x02\x03\x04")
	checkKey(t, uint64(0xf102030405060708), "\xf1\x02\x03\x04\x05\x06\x07\x08")
}

func TestShortKeyNeverReachesTheHandler(t *testing.T) {
	m := open(t, kpipe.ConsumeDelete("R", func(_ context.Context, key int64) error {
		t.Errorf("called with %d", key)
		return nil
	}))
	_, err := m.Delete(t.Context(), []byte{0, 0, 0, 1})
	if verdict, ok := errors.AsType[*binding.VerdictError](err); !ok || verdict.Action != binding.DeadLetter {
		t.Errorf("got %v", err)
	}
}
