package kpipe

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/binding"
)

// BatchError is how a batch handler says which of its events failed, by index.
// Each error counts as a single handler's would. Later events with the key of
// one that failed run again after it, and all others are done. An empty
// BatchError is success.
//
// A handler with results must return them beside it, one for each event;
// otherwise the events that did not fail run again.
//
// After any other error, but for [RetryAfter] and [Unavailable], the batch is
// split and run again until the bad event stands alone. Only that one spends an
// attempt. A BatchError that is joined with another error counts as such a one.
type BatchError map[int]error

func (e BatchError) Error() string {
	if len(e) == 0 {
		return "no event of the batch failed"
	}
	first := slices.Min(slices.Collect(maps.Keys(e)))
	return fmt.Sprintf("%d of the batch's events failed; the first is number %d: %v", len(e), first, e[first])
}

// HandleBatch is for generated code. It is [Handle] for a batch handler.
func HandleBatch[I, O any, In message[I], Out message[O]](
	rpc protoreflect.Name, handler func(context.Context, []In) ([]Out, error),
) Method {
	call := func(ctx context.Context, erased []proto.Message) ([]proto.Message, error) {
		inputs := make([]In, len(erased))
		for i, in := range erased {
			inputs[i] = in.(In)
		}
		outputs, err := handler(ctx, inputs)
		results := make([]proto.Message, len(outputs))
		for i, out := range outputs {
			results[i] = erase(out)
		}
		return results, err
	}
	return Method(binding.Seal(binding.Method{Name: rpc, New: newMessage[I, In], CallBatch: call}))
}

// ConsumeBatch is for generated code. It is [Consume] for a batch handler.
func ConsumeBatch[I any, In message[I]](rpc protoreflect.Name, handler func(context.Context, []In) error) Method {
	return HandleBatch(rpc, func(ctx context.Context, inputs []In) ([]In, error) { return nil, handler(ctx, inputs) })
}
