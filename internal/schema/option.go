package schema

import (
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// maxDuration keeps sums of times and durations far from overflow.
const maxDuration = 10 * 365 * 24 * time.Hour

const upgrade = "upgrade github.com/kpipe-go/kpipe to the version that the schema's options.proto came from"

// readOption returns one of kpipe's options, or nil if element lacks it.
func readOption[M proto.Message](r *reader, element protoreflect.Descriptor, extension protoreflect.ExtensionType) (M, site) {
	field := extension.TypeDescriptor()
	at := site{
		element: element,
		path:    protoreflect.SourcePath{optionsFieldNumber(element), int32(field.Number())},
		name:    string(field.Name()),
		message: field.Message(),
	}
	// A descriptor's options may be linked, dynamic or still raw bytes, by who
	// built it. Parsing them afresh gives this build's view of all three.
	options := element.Options().ProtoReflect().New().Interface()
	encoded, err := proto.MarshalOptions{AllowPartial: true}.Marshal(element.Options())
	if err == nil {
		err = proto.UnmarshalOptions{AllowPartial: true}.Unmarshal(encoded, options)
	}
	if err != nil {
		r.reportf(site{element: element}, "its options cannot be read (%v); compile the schema again", err)
	}
	option := proto.GetExtension(options, extension).(M)
	r.refuseUnknown(at, option.ProtoReflect())
	return option, at
}

// optionsFieldNumber returns the number of "options" in element's descriptor message.
func optionsFieldNumber(element protoreflect.Descriptor) int32 {
	switch element.(type) {
	case protoreflect.ServiceDescriptor:
		return 3
	case protoreflect.MethodDescriptor:
		return 4
	default:
		return 7
	}
}

// refuseUnknown reports what a newer options.proto added: to ignore it would be
// to give a weaker guarantee than the schema asks for.
func (r *reader) refuseUnknown(at site, option protoreflect.Message) {
	for unknown := option.GetUnknown(); len(unknown) > 0; {
		number, _, size := protowire.ConsumeField(unknown) // valid: it has just been parsed
		r.reportf(at.index(int(number)), "field %d is unknown to this version of kpipe; %s", number, upgrade)
		unknown = unknown[size:]
	}
	for field := range each(option.Descriptor().Fields()) {
		switch {
		case !option.Has(field):
		case field.Message() != nil:
			r.refuseUnknown(at.field(field.Name()), option.Get(field).Message())
		case field.Enum() != nil:
			if value := option.Get(field).Enum(); field.Enum().Values().ByNumber(value) == nil {
				r.reportf(at.field(field.Name()), "value %d is unknown to this version of kpipe; %s", value, upgrade)
			}
		}
	}
}

// duration returns an optional duration above zero, or 0 after reporting a bad one.
func (r *reader) duration(at site, text *string, fallback time.Duration) time.Duration {
	return r.durationFrom(time.Nanosecond, at, text, fallback)
}

// durationFrom is duration with a choice of whether zero is allowed.
func (r *reader) durationFrom(shortest time.Duration, at site, text *string, fallback time.Duration) time.Duration {
	if text == nil {
		return fallback
	}
	least := "more than zero"
	if shortest == 0 {
		least = "zero or more"
	}
	d, err := time.ParseDuration(*text)
	switch {
	case err != nil:
		r.reportf(at, `%q is not a duration; write a number and a unit, as in "250ms", "30s", "5m" or "48h" (there is none for days)`, *text)
	case d < shortest || d > maxDuration:
		r.reportf(at, "%q is out of range; use %s and at most ten years, or leave it out for %v", *text, least, fallback)
	default:
		return d
	}
	return 0
}

// count returns an optional number from 1 to limit.
func (r *reader) count(at site, n *int32, fallback, limit int) int {
	if n == nil {
		return fallback
	}
	if *n < 1 || int(*n) > limit {
		r.reportf(at, "%d is out of range; use 1 to %d, or leave it out for %d", *n, limit, fallback)
	}
	return int(*n)
}

// name reports whether a topic or group name is legal, and the mistake if not.
func (r *reader) name(at site, name string) bool {
	err := CheckName(name)
	if err != nil {
		r.reportf(at, "%v", err)
	}
	return err == nil
}

// isFalse tells a written "false" from silence.
func isFalse(flag *bool) bool { return flag != nil && !*flag }
