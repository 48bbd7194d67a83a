package main

import (
	"go/build/constraint"
	"slices"
	"strings"
	"unicode"

	"google.golang.org/protobuf/compiler/protogen"
	"google.golang.org/protobuf/reflect/protoreflect"
)

const commentWidth = 77

// doc prints paragraphs, each a list of lines, as the comment on element's Go code.
func (p printer) doc(element protoreflect.Descriptor, paragraphs ...[]string) {
	if notice := deprecation(element); notice != "" {
		paragraphs = append(paragraphs, wrap(notice))
	}
	paragraphs = slices.DeleteFunc(paragraphs, func(lines []string) bool { return len(lines) == 0 })
	for i, lines := range paragraphs {
		if i > 0 {
			p.P("//")
		}
		for _, line := range lines {
			// The space keeps a line such as "go:generate ..." from being a directive.
			p.P(strings.TrimSpace("// " + line))
		}
	}
}

func deprecation(element protoreflect.Descriptor) string {
	for _, d := range []protoreflect.Descriptor{element, element.ParentFile()} {
		if options, ok := d.Options().(interface{ GetDeprecated() bool }); ok && options.GetDeprecated() {
			return "Deprecated: " + string(element.FullName()) + " is marked as deprecated in its schema."
		}
	}
	return ""
}

// carried returns the lines of a schema's comment, made safe for a Go comment.
func carried(comment protogen.Comments) []string {
	var lines []string
	for line := range strings.Lines(string(comment)) {
		line = strings.TrimPrefix(strings.Map(dropUnprintable, line), " ")
		switch text := strings.TrimSpace(line); {
		case strings.HasPrefix(text, "buf:lint:ignore"):
		case text == "" && len(lines) == 0:
		case constraint.IsPlusBuild("// " + text): // the formatter would make it the file's build constraint
			lines = append(lines, `"`+text+`"`)
		default:
			lines = append(lines, strings.TrimRightFunc(line, unicode.IsSpace))
		}
	}
	for len(lines) > 0 && lines[len(lines)-1] == "" {
		lines = lines[:len(lines)-1]
	}
	return lines
}

// dropUnprintable removes line ends, and what Go source cannot hold.
func dropUnprintable(r rune) rune {
	if r == '\uFEFF' || unicode.IsControl(r) && r != '\t' {
		return -1
	}
	return r
}

func wrap(text string) []string {
	var lines []string
	for word := range strings.FieldsSeq(text) {
		if last := len(lines) - 1; last >= 0 && len(lines[last])+1+len(word) <= commentWidth {
			lines[last] += " " + word
		} else {
			lines = append(lines, word)
		}
	}
	return lines
}
