package invoke

import (
	"fmt"
	"hash/maphash"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/engine"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/internal/wire"
)

// Router finds the handler of each record of one topic. It is safe for concurrent use.
type Router struct {
	byType    map[string]*Handler
	untyped   *Handler
	compacted []*Handler
	unclaimed *Handler
	ordering  schema.Ordering
	skipAny   bool
	packages  []protoreflect.FullName // whose events are skipped where they have no handler
	seed      maphash.Seed
}

func newRouter(model *schema.Service, unclaimed *Handler) *Router {
	r := &Router{
		byType: map[string]*Handler{}, unclaimed: unclaimed, ordering: model.Ordering, skipAny: model.SkipUnknownEvents,
		packages: []protoreflect.FullName{model.Descriptor.ParentFile().Package()}, seed: maphash.MakeSeed(),
	}
	for _, h := range model.Handlers {
		r.packages = append(r.packages, h.Input.Message.ParentFile().Package())
	}
	slices.Sort(r.packages)
	r.packages = slices.Compact(r.packages)
	return r
}

func (r *Router) add(h *Handler) {
	r.byType[string(h.Event)] = h
	r.unclaimed.Policy.MaxParked = max(r.unclaimed.Policy.MaxParked, h.Policy.MaxParked)
	if h.model.Input.Untyped {
		r.untyped = h
	}
	if h.isCompacted() {
		r.compacted = append(r.compacted, h)
	}
}

// HandlerOf returns the index of an event's handler on this topic.
func (r *Router) HandlerOf(event string) (int32, bool) {
	h, ok := r.byType[event]
	if !ok {
		return 0, false
	}
	return h.index, true
}

// Task does for a record what need not wait for a worker, or for the engine's lock.
func (r *Router) Task(rec record.Record) *engine.Task {
	t := &engine.Task{Record: rec, Handler: r.unclaimed.index}
	h, id, refusal := r.route(rec)
	if h == nil {
		return t
	}
	if refusal == nil {
		t.Handler, t.ID, t.HasID = h.index, id, h.Dedups() && rec.Value() != nil
	}
	// A refused record keeps its place too, so that a key's dead letters are in order.
	switch key := rec.Key(); {
	case r.ordering == schema.OrderByPartition:
		t.Lane = 1
	case r.ordering == schema.OrderByKey && key != nil:
		t.Lane = maphash.Bytes(r.seed, key) | 1
	}
	return t
}

// route returns a refusal for a record to dead-letter, with the handler whose
// letter it is; and neither for a record to skip.
func (r *Router) route(rec record.Record) (h *Handler, id wire.ID, refusal *wire.Failure) {
	name, typed := rec.Header(wire.TypeHeader)
	if h = r.untyped; typed {
		h = r.byType[string(name)]
	}
	switch {
	case h == nil && typed && (r.skipAny || r.isNeighbour(string(name))):
		return nil, id, nil
	case h == nil && typed:
		return r.unclaimed, id, refuse("kpipe.UnknownType",
			"the type %.200q is not from this service's proto packages; set skip_unknown_events to pass over such records", name)
	case rec.Value() == nil:
		h, refusal = r.routeTombstone(h, rec.Key())
		return h, id, refusal
	case h == nil:
		return r.unclaimed, id, refuse("kpipe.MissingType",
			"the record has no %s header; if one event owns such records, give it wire {untyped: true}", wire.TypeHeader)
	case h.model.Dedup == nil:
		return h, id, nil
	}
	id, err := h.decoder.ID(rec.Value())
	if err != nil {
		if decodeErr := h.decoder.Decode(rec.Value(), h.method.New()); decodeErr != nil {
			return h, id, undecodable(decodeErr)
		}
		return h, id, refuse("kpipe.EmptyID", "%v", err)
	}
	return h, id, nil
}

// routeTombstone takes the handler that the type header names, if any. Tools
// delete keys without one, and compaction does not look at it either.
func (r *Router) routeTombstone(h *Handler, key []byte) (*Handler, *wire.Failure) {
	switch {
	case h == nil && len(r.compacted) == 1:
		h = r.compacted[0]
	case h == nil:
		h = r.unclaimed
	}
	if !h.isCompacted() {
		return h, refuse("kpipe.Tombstone", "the record is a tombstone, which only a compacted event can have")
	}
	if err := h.decoder.CheckKey(key); err != nil {
		return h, refuse("kpipe.Tombstone", "%v", err)
	}
	return h, nil
}

// isNeighbour goes by the name alone, since a newer producer's event may be unknown here.
func (r *Router) isNeighbour(name string) bool {
	if !protoreflect.FullName(name).IsValid() {
		return false
	}
	return slices.ContainsFunc(r.packages, func(pkg protoreflect.FullName) bool {
		local, ok := strings.CutPrefix(name, string(pkg)+".")
		if pkg == "" {
			local, ok = name, true
		}
		// A lower-case segment before the last is a subpackage, not an outer message.
		return ok && (!strings.Contains(local, ".") || local[0] >= 'A' && local[0] <= 'Z')
	})
}

func refuse(kind, format string, args ...any) *wire.Failure {
	return &wire.Failure{Kind: kind, Message: fmt.Sprintf(format, args...)}
}

func undecodable(err error) *wire.Failure {
	return refuse("kpipe.UndecodableValue", "%v", err)
}
