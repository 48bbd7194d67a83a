package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"
)

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

func isHidden(r rune) bool { return !strconv.IsPrint(r) }

// printable escapes, as Go does, all that a terminal would not show as text.
func printable(text string) string {
	quoted := strconv.Quote(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// printableLines keeps line breaks and tabs, and indents the lines after the first.
func printableLines(text, indent string) string {
	lines := strings.Split(strings.TrimRight(text, "\r\n"), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(strings.TrimSuffix(line, "\r"), "\t", "    "))
	}
	return strings.Join(lines, "\n"+indent)
}

// writeJSON writes one line. It also escapes the control codes that JSON allows.
func writeJSON[T any](w io.Writer, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	text := string(data)
	if strings.ContainsFunc(text, isHidden) {
		var safe strings.Builder
		for _, r := range text {
			if !isHidden(r) {
				safe.WriteRune(r)
				continue
			}
			for _, unit := range utf16.AppendRune(nil, r) {
				fmt.Fprintf(&safe, `\u%04x`, unit)
			}
		}
		text = safe.String()
	}
	_, err = fmt.Fprintln(w, text)
	return err
}

// confirm returns nil only if a person at a terminal says yes.
func confirm(ctx context.Context, question string) error {
	if !isTerminal(os.Stdin) || !isTerminal(os.Stderr) {
		return exitError{exitUnconfirmed, errors.New("nothing was changed, as there is no terminal to ask at: pass --yes")}
	}
	fmt.Fprint(os.Stderr, question, " [y/N] ")
	answers := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // no answer is no
		answers <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case answer := <-answers:
		if answer != "y" && answer != "yes" {
			return exitError{exitUnconfirmed, errors.New("nothing was changed")}
		}
		return nil
	}
}

// meter shows progress, if standard error is a terminal.
type meter struct {
	label string
	bar   *progressbar.ProgressBar
}

func (m *meter) set(done, total int64) {
	if m.bar == nil {
		m.bar = progressbar.NewOptions64(total,
			progressbar.OptionSetWriter(os.Stderr), progressbar.OptionSetVisibility(isTerminal(os.Stderr)),
			progressbar.OptionSetDescription(m.label), progressbar.OptionShowCount(), progressbar.OptionSetWidth(20),
			progressbar.OptionThrottle(100*time.Millisecond), progressbar.OptionSetRenderBlankState(true))
	}
	_ = m.bar.Set64(done) // the work matters more than its display
}

func (m *meter) clear() {
	if m.bar != nil && isTerminal(os.Stderr) {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
	}
}

// counted puts a number before a noun that takes an s.
func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
