package wire

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/kpipe-go/kpipe/internal/binding"
	"github.com/kpipe-go/kpipe/internal/record"
	"github.com/kpipe-go/kpipe/internal/schema"
)

// Destination is a topic as the cluster knows it.
type Destination struct {
	Topic string
	// MaxBytes is the topic's max.message.bytes.
	MaxBytes int
}

// Encoder writes one event or bundle. It is safe for concurrent use.
type Encoder struct {
	name  protoreflect.FullName
	codec codec
	parts []part
	// deletedBy is nil unless the output is a compacted event.
	deletedBy schema.FieldPath
}

// A part writes one kind of event.
type part struct {
	event protoreflect.MessageDescriptor
	name  protoreflect.FullName
	// field and tag say where a bundle holds the event. Outside one they are zero.
	field protoreflect.FieldDescriptor
	tag   tag
	// typeName is nil for an untyped event.
	typeName []byte
	// key is nil when the event is keyed by its id, or not at all.
	key, id *finder
	// setID goes between an encoded event and its derived id.
	setID []byte
	// idHasRequiredKin is set when setting the id may make a message that lacks required fields.
	idHasRequiredKin bool
	to               []Destination
}

// NewEncoder prepares to write output. It calls destination only before it returns.
func NewEncoder(output *schema.Output, destination func(schemaTopic string) Destination) *Encoder {
	e := &Encoder{name: output.Message.FullName(), codec: newCodec(output.Message)}
	for _, from := range output.Parts {
		event := from.Event
		p := part{event: event.Message, name: event.Message.FullName(), field: from.Field, id: newFinder(event.DedupID)}
		if p.field != nil {
			p.tag = tagOf(p.field)
		} else {
			e.deletedBy = deletedBy(event)
		}
		if !event.Untyped {
			p.typeName = []byte(p.name)
		}
		if !slices.Equal(event.Key, event.DedupID) {
			p.key = newFinder(event.Key)
		}
		if p.id != nil {
			p.setID = p.id.assignment(derivedIDSize)
			p.idHasRequiredKin = slices.ContainsFunc(event.DedupID[1:], func(f protoreflect.FieldDescriptor) bool {
				return f.ContainingMessage().RequiredNumbers().Len() > 0
			})
		}
		for _, topic := range event.Topics {
			p.to = append(p.to, destination(topic))
		}
		e.parts = append(e.parts, p)
	}
	return e
}

// Append adds the records of an event or bundle: each event to each of its
// topics, and a bundle's parts in the order of their field numbers. The origin
// is nil for a publish. On error the batch comes back at its old length.
//
// A binding.Tombstone of a compacted event becomes a null value under its key.
func (e *Encoder) Append(batch record.Batch, scratch *Scratch, message proto.Message, headers []binding.Header, origin *Origin) (record.Batch, error) {
	w := writer{batch, scratch, headers, origin}
	if tombstone, ok := message.(binding.Tombstone); ok {
		if err := w.tombstone(e, tombstone); err != nil {
			return w.batch[:len(batch)], fmt.Errorf("cannot delete %s: %w", e.name, err)
		}
		return w.batch, nil
	}
	err := w.output(e, message)
	scratch.trim()
	if err != nil {
		return w.batch[:len(batch)], fmt.Errorf("cannot send %s: %w", e.name, err)
	}
	return w.batch, nil
}

// A writer is one call of Append.
type writer struct {
	batch   record.Batch
	scratch *Scratch
	headers []binding.Header
	origin  *Origin
}

var errNilMessage = errors.New("the message is nil")

// output encodes a bundle whole and then cuts it up, because walking it by
// reflection would allocate.
func (w *writer) output(e *Encoder, message proto.Message) error {
	if message == nil {
		return errNilMessage
	}
	reflected := message.ProtoReflect()
	if !reflected.IsValid() {
		return errNilMessage
	}
	if err := w.check(e, reflected); err != nil {
		return err
	}
	encoded, err := e.codec.marshal(w.scratch.encoded, message)
	if err != nil {
		return err
	}
	if len(encoded) > math.MaxInt32 {
		return fmt.Errorf("it has %d bytes, over protobuf's limit of 2 GiB", len(encoded))
	}
	w.scratch.encoded = encoded
	for i := range e.parts {
		if p := &e.parts[i]; p.field == nil {
			err = w.event(p, encoded)
		} else {
			err = w.bundleField(p, encoded, reflected)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// check refuses a message of another type, and headers that cannot be sent.
func (w *writer) check(e *Encoder, message protoreflect.Message) error {
	if name := message.Descriptor().FullName(); name != e.name {
		return fmt.Errorf("the message is a %s", name)
	}
	return binding.CheckHeaders(w.headers)
}

func (w *writer) bundleField(p *part, encoded []byte, bundle protoreflect.Message) error {
	defer w.scratch.forget()
	for index := 0; len(encoded) > 0; {
		t, value, size := readField(encoded)
		if size < 0 {
			return errMalformed
		}
		encoded = encoded[size:]
		if t != p.tag {
			continue
		}
		err := errNilMessage
		if len(value) > 0 || holdsMessage(bundle, p.field, index) {
			err = w.event(p, value)
		}
		if err != nil && p.field.IsList() {
			return fmt.Errorf("%s[%d] (%s): %w", p.field.Name(), index, p.name, err)
		} else if err != nil {
			return fmt.Errorf("%s (%s): %w", p.field.Name(), p.name, err)
		}
		index++
	}
	return nil
}

// holdsMessage tells an empty message from a nil one, which encodes the same.
func holdsMessage(bundle protoreflect.Message, field protoreflect.FieldDescriptor, index int) bool {
	value := bundle.Get(field)
	if !field.IsList() {
		return value.Message().IsValid()
	}
	return index < value.List().Len() && value.List().Get(index).Message().IsValid()
}

func (w *writer) event(p *part, value []byte) (err error) {
	var key []byte
	if p.key != nil {
		if key, err = p.key.key(value, &w.scratch.integerKey); err != nil {
			return err
		}
	}
	if p.id != nil {
		var id []byte
		if value, id, err = w.identify(p, value, key); err != nil {
			return err
		}
		if p.key == nil {
			key = id
		}
	}
	return w.records(p, key, value)
}

// records adds one record for each of the part's topics.
func (w *writer) records(p *part, key, value []byte) error {
	for _, to := range p.to {
		b := record.Begin(w.batch, key, value)
		if p.typeName != nil {
			b.Header(TypeHeader, p.typeName)
		}
		for _, h := range w.headers {
			b.Header(h.Key, h.Value)
		}
		var r record.Record
		if w.batch, r = b.End(to.Topic); r.WireSize() > to.MaxBytes {
			return fmt.Errorf("the record has %d bytes, but topic %s takes at most %d; send less, or raise the topic's max.message.bytes", r.WireSize(), to.Topic, to.MaxBytes)
		}
	}
	return nil
}

// identify returns the event's dedup id, and its value with that id in it.
func (w *writer) identify(p *part, value, key []byte) (withID, id []byte, err error) {
	found, err := p.id.find(value)
	if err != nil {
		return nil, nil, err
	}
	at := place{event: p.name, field: protoreflect.FieldNumber(p.tag.number()), key: key}
	if w.origin != nil && p.field != nil && p.field.IsList() {
		at.index = w.scratch.count(key)
	}
	if len(found.body) > 0 {
		return value, found.body, nil
	}
	if w.origin == nil {
		return nil, nil, fmt.Errorf("dedup_id %v is empty; set it to the request's idempotency key, or to kpipe.NewID()", p.id.path)
	}
	// A later field wins and nested messages merge, so appending sets the id.
	withID = append(append(w.scratch.withID[:0], value...), p.setID...)
	withID = appendDerivedID(withID, w.origin, at)
	w.scratch.withID = withID
	if p.idHasRequiredKin {
		if err := proto.Unmarshal(withID, dynamicpb.NewMessage(p.event)); err != nil {
			return nil, nil, fmt.Errorf("with dedup_id %v filled in: %w", p.id.path, err)
		}
	}
	return withID, withID[len(withID)-derivedIDSize:], nil
}
