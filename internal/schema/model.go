// Package schema turns annotated descriptors into a checked model. The plugin
// and the runtime both read schemas through it, so they cannot disagree.
package schema

import (
	"time"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// FieldPath leads from a message through singular, length-prefixed message
// fields to a singular scalar. It is nil where the option is not set.
type FieldPath []protoreflect.FieldDescriptor

// Event is a message with the event option.
type Event struct {
	Message protoreflect.MessageDescriptor
	Topics  []string
	// Key ends in a string, bytes, or a 32- or 64-bit integer.
	Key FieldPath
	// DedupID ends in a string or bytes, and passes through no oneof.
	DedupID FieldPath
	Atomic  bool
	Untyped bool
	// Compacted events have a Key, and can be deleted.
	Compacted bool
}

// Output is what a handler returns or a publish takes: an event or a bundle.
type Output struct {
	Message protoreflect.MessageDescriptor
	// Parts of a bundle are in the order of their field numbers. An event is its own only part.
	Parts []Part
	// Atomic is set when the bundle or any of its events is atomic.
	Atomic bool
}

// Part is one kind of event in an Output.
type Part struct {
	// Field is nil when the output is the event itself.
	Field protoreflect.FieldDescriptor
	Event *Event
}

// Ordering says which records of a partition wait for each other.
type Ordering uint8

// The orderings.
const (
	OrderByKey Ordering = iota
	OrderByPartition
	Unordered
)

// Service is a service with the consumer option, with defaults filled in.
type Service struct {
	Descriptor        protoreflect.ServiceDescriptor
	Group             string
	Concurrency       int
	Ordering          Ordering
	SkipUnknownEvents bool
	AtMostOnce        bool
	Handlers          []*Handler
}

// Handler is one rpc of a Service, with defaults filled in.
type Handler struct {
	Method protoreflect.MethodDescriptor
	Input  *Event
	// Output is nil when the rpc returns google.protobuf.Empty.
	Output *Output
	Topic  string
	// Atomic is set when the rpc or its output is atomic.
	Atomic  bool
	Timeout time.Duration
	Retry   Retry
	// DeadLetterTopic is empty unless the schema names one.
	DeadLetterTopic string
	// Dedup is nil when the input has no dedup id, or the service is at-most-once.
	Dedup *Dedup
	// Batch is nil for a handler that takes one event at a time.
	Batch *Batch
	// RateLimit is nil where there is none.
	RateLimit *RateLimit
	Delay     time.Duration
}

// Batch says how many events one call takes, and how long the first waits for the rest.
type Batch struct {
	MaxSize int
	MaxWait time.Duration
}

// RateLimit bounds how fast one instance starts a handler's records.
type RateLimit struct {
	PerSecond float64
	Burst     int
	// PerKey gives each key that rate, in place of all keys together.
	PerKey bool
}

// Retry is a handler's policy for failures.
type Retry struct {
	MaxAttempts    int
	InitialBackoff time.Duration
	MaxBackoff     time.Duration
	Multiplier     float64
	// Forever makes MaxAttempts meaningless.
	Forever bool
	// InPlace keeps the handler's records from being parked.
	InPlace bool
}

// Dedup bounds how long a partition remembers a finished id.
type Dedup struct {
	Window time.Duration
	MaxIDs int
}

// Mode is a service's delivery guarantee.
type Mode uint8

// The modes.
const (
	AtLeastOnce Mode = iota
	Idempotent
	Transactional
	AtMostOnce
)

// MaxConcurrency bounds the handler calls that one instance of a service runs at once.
const MaxConcurrency = 100_000
