package schema

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// Mistake is one fault in a schema. Its text starts with file:line:column, or
// with the file alone where the descriptor has no source info.
type Mistake struct {
	file         string
	line, column int // from 1; 0 when unknown
	text         string
}

// Mistakef returns a mistake at the declaration of element.
func Mistakef(element protoreflect.Descriptor, format string, args ...any) *Mistake {
	return site{element: element}.mistakef(format, args...)
}

func (m *Mistake) Error() string {
	if m.line == 0 {
		return m.file + ": " + m.text
	}
	return fmt.Sprintf("%s:%d:%d: %s", m.file, m.line, m.column, m.text)
}

// Mistakes collects the faults of a schema.
type Mistakes []*Mistake

// Err joins the mistakes in source order, one to a line. It is nil if there are none.
func (ms Mistakes) Err() error {
	sorted := slices.SortedStableFunc(slices.Values(ms), func(a, b *Mistake) int {
		return cmp.Or(cmp.Compare(a.file, b.file), cmp.Compare(a.line, b.line), cmp.Compare(a.column, b.column))
	})
	errs := make([]error, len(sorted))
	for i, m := range sorted {
		errs[i] = m
	}
	return errors.Join(errs...)
}

// site is a place in a schema: an element, or a part of one of its options.
type site struct {
	element protoreflect.Descriptor
	// path leads from the element to the part, as in SourceCodeInfo.
	path protoreflect.SourcePath
	// name is the part as a user knows it, such as handler.retry.multiplier.
	name string
	// message is the part's type, if it is a message.
	message protoreflect.MessageDescriptor
}

// field returns the site of a field of the option message at s.
func (s site) field(name protoreflect.Name) site {
	field := s.message.Fields().ByName(name)
	s = s.index(int(field.Number()))
	s.name += "." + string(name)
	s.message = field.Message()
	return s
}

// index returns the site of an item of the list at s.
func (s site) index(i int) site {
	s.path = append(slices.Clip(s.path), int32(i))
	return s
}

func (s site) mistakef(format string, args ...any) *Mistake {
	subject := string(s.element.FullName())
	if s.name != "" {
		subject += ": " + s.name
	}
	m := &Mistake{file: s.element.ParentFile().Path(), text: subject + ": " + fmt.Sprintf(format, args...)}
	if location := s.location(); location.Path != nil {
		m.line, m.column = location.StartLine+1, location.StartColumn+1
	}
	return m
}

// location returns the narrowest known span around s. A part that was left out
// has none, and protoc records none inside an option's braces.
func (s site) location() protoreflect.SourceLocation {
	locations := s.element.ParentFile().SourceLocations()
	element := locations.ByDescriptor(s.element)
	if element.Path == nil {
		return element
	}
	// The path's first step covers the options of other tools too, so stop before it.
	for n := len(s.path); n > 1; n-- {
		if part := locations.ByPath(slices.Concat(element.Path, s.path[:n])); part.Path != nil {
			return part
		}
	}
	return element
}
