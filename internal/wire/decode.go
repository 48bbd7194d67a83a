// Package wire turns messages into Kafka records and back, and writes dead
// letters. It takes no lock, and allocates for nothing but decoded messages,
// errors, and buffers that grow.
package wire

import (
	"crypto/sha256"
	"fmt"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/kpipe-go/kpipe/internal/schema"
)

// TypeHeader names the header that holds an event's full proto name.
const TypeHeader = "kpipe-type"

// ID is the hash of a dedup id: the first 16 bytes of the SHA-256 of its bytes.
// It is stored in Kafka, so it must never change.
type ID = [16]byte

// Decoder reads one event. It is safe for concurrent use.
type Decoder struct {
	name  protoreflect.FullName
	codec codec
	id    *finder
	// deletedBy is nil unless the event is compacted.
	deletedBy schema.FieldPath
}

// NewDecoder prepares to read event.
func NewDecoder(event *schema.Event) *Decoder {
	return &Decoder{event.Message.FullName(), newCodec(event.Message), newFinder(event.DedupID), deletedBy(event)}
}

// Decode works as proto.Unmarshal does. The message never aliases value.
func (d *Decoder) Decode(value []byte, into proto.Message) error {
	if err := d.codec.unmarshal(value, into); err != nil {
		return fmt.Errorf("cannot decode %s: %w", d.name, err)
	}
	return nil
}

// ID hashes the dedup id in an encoded event. It looks only at the messages
// that lead to the id, so Decode may still refuse a value that ID accepts.
func (d *Decoder) ID(value []byte) (ID, error) {
	if d.id == nil {
		return ID{}, fmt.Errorf("%s has no dedup_id", d.name)
	}
	found, err := d.id.find(value)
	if err != nil {
		return ID{}, fmt.Errorf("cannot decode %s: %w", d.name, err)
	}
	if len(found.body) == 0 {
		return ID{}, fmt.Errorf("%s: dedup_id %v is empty, so the record cannot be told from a duplicate; its producer must set it", d.name, d.id.path)
	}
	sum := sha256.Sum256(found.body)
	return ID(sum[:]), nil
}
