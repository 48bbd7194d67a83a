package schema

import (
	"fmt"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// String returns the path as a schema spells it, such as "meta.id".
func (p FieldPath) String() string {
	names := make([]string, len(p))
	for i, field := range p {
		names[i] = string(field.Name())
	}
	return strings.Join(names, ".")
}

func (r *reader) keyPath(at site, event protoreflect.MessageDescriptor, text *string) FieldPath {
	path := r.path(at, event, text)
	if path == nil {
		return nil
	}
	switch last := path[len(path)-1]; last.Kind() {
	case protoreflect.BoolKind, protoreflect.EnumKind, protoreflect.FloatKind, protoreflect.DoubleKind,
		protoreflect.MessageKind, protoreflect.GroupKind:
		r.reportf(at, "%q has type %s; name a string, bytes or integer field", path, typeName(last))
	default:
	}
	return path
}

func (r *reader) dedupPath(at site, event protoreflect.MessageDescriptor, text *string) FieldPath {
	path := r.path(at, event, text)
	if path == nil {
		return nil
	}
	switch last := path[len(path)-1]; {
	case last.Kind() != protoreflect.StringKind && last.Kind() != protoreflect.BytesKind:
		r.reportf(at, "%q has type %s; name a string or bytes field", path, typeName(last))
	case last.HasDefault():
		r.reportf(at, "%q has a default value, so all events without an id would be duplicates; remove the default", path)
	}
	for _, field := range path {
		if oneof := field.ContainingOneof(); oneof != nil && !oneof.IsSynthetic() {
			r.reportf(at, "%q is in oneof %s, but every event needs an id; move the field out of the oneof",
				field.Name(), oneof.Name())
		}
	}
	return path
}

// path resolves an optional path to a singular field. It returns nil if the
// path is not set or, after reporting it, leads nowhere.
func (r *reader) path(at site, message protoreflect.MessageDescriptor, text *string) FieldPath {
	if text == nil {
		return nil
	}
	var path FieldPath
	for name := range strings.SplitSeq(*text, ".") {
		if len(path) > 0 {
			switch parent := path[len(path)-1]; parent.Kind() {
			case protoreflect.MessageKind:
				message = parent.Message()
			case protoreflect.GroupKind:
				r.reportf(at, "%q is a group or has delimited encoding; lead the path through length-prefixed messages only", path)
				return nil
			default:
				r.reportf(at, "%q has type %s, so it has no field %q; end the path there", path, typeName(parent), name)
				return nil
			}
		}
		field := message.Fields().ByName(protoreflect.Name(name))
		if field == nil {
			r.reportf(at, "%s has no field %q; %s", message.FullName(), name, suggestField(message, name))
			return nil
		}
		path = append(path, field)
		if field.Cardinality() == protoreflect.Repeated {
			r.reportf(at, "%q is repeated or a map, so it has no single value; name a singular field", path)
			return nil
		}
	}
	return path
}

// suggestField finds the field behind a name that was spelled as in Go or JSON.
func suggestField(message protoreflect.MessageDescriptor, name string) string {
	bare := func(s string) string { return strings.ReplaceAll(strings.TrimSpace(s), "_", "") }
	for field := range each(message.Fields()) {
		if strings.EqualFold(bare(string(field.Name())), bare(name)) {
			return fmt.Sprintf("write %q", field.Name())
		}
	}
	return `name one of its fields, with dots for nested ones, as in "meta.id"`
}

func typeName(field protoreflect.FieldDescriptor) string {
	switch {
	case field.Message() != nil:
		return string(field.Message().FullName())
	case field.Enum() != nil:
		return "enum " + string(field.Enum().FullName())
	default:
		return field.Kind().String()
	}
}
