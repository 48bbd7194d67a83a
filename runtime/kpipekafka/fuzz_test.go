package kpipekafka

import (
	"errors"
	"maps"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A file is refused in words that hold nothing of it, or else each of its
// settings is text from it, and they survive being written again.
func FuzzProperties(f *testing.F) {
	for _, seed := range []string{
		"", "a=1\nA = 2\n", "\uFEFF# note\r\n! note\rlinger.ms=5", `sasl.password=a\b=c#d`, "a=", "=a", "a: 1", "a=1\\\n2",
		`a="1"`, "a='", "a=\xff", "a\x00=\x001", "a=\u00a01\u0085", "\u212a=1",
	} {
		f.Add(seed)
	}
	path := filepath.Join(f.TempDir(), "kafka.properties")
	read := func(t *testing.T, contents string) (map[string]string, []error) {
		if err := os.WriteFile(path, []byte(contents), 0o600); err != nil {
			t.Fatal(err)
		}
		e := environment{unread: map[string]string{"FILE": path}}
		return e.properties("FILE"), e.errs
	}
	lineNumber := regexp.MustCompile(`line \d+`)
	wording := func(err error) string { return lineNumber.ReplaceAllString(err.Error(), "") }
	f.Fuzz(func(t *testing.T, contents string) {
		settings, errs := read(t, contents)
		for _, err := range errs {
			if !slices.ContainsFunc([]string{"\xff", "other", "other='text'"}, func(other string) bool {
				_, known := read(t, other)
				return wording(known[0]) == wording(err)
			}) {
				t.Fatalf("the error depends on the file's text: %v", err)
			}
		}
		if len(errs) > 0 {
			return
		}
		var written strings.Builder
		for name, value := range settings {
			if !strings.Contains(strings.ToLower(contents), name) || !strings.Contains(contents, value) || strings.ContainsAny(name+value, "\x00\r\n") {
				t.Errorf("read %q=%q", name, value)
			}
			written.WriteString(name + "=" + value + "\n")
		}
		if again, errs := read(t, written.String()); len(errs) > 0 || !maps.Equal(again, settings) {
			t.Errorf("read %q, and then %q, %v", settings, again, errs)
		}
	})
}

// An accepted list loses no rename, means the same in any order, and gives names that need no escape.
func FuzzRenames(f *testing.F) {
	for _, seed := range []string{"", "a=b", " a = b ,, c=d,", "a=b,a=b", "a=b,a=c", "a=b,b=a", "a", "a=", "=b", "a=b=c", "a=..", "a=é"} {
		f.Add(seed)
	}
	read := func(text string) (map[string]string, error) {
		e := environment{unread: map[string]string{"MAP": text}}
		renames := e.renames("MAP")
		e.checkRenames("MAP", "", renames)
		return renames, errors.Join(e.errs...)
	}
	legal := regexp.MustCompile(`^[\w.-]{1,249}=[\w.-]{1,249}$`)
	f.Fuzz(func(t *testing.T, text string) {
		renames, err := read(text)
		items := strings.Split(text, ",")
		slices.Reverse(items)
		reversed, reversedErr := read(strings.Join(items, ","))
		if (err == nil) != (reversedErr == nil) || err == nil && !maps.Equal(reversed, renames) {
			t.Fatalf("read %q, %v; in reverse %q, %v", renames, err, reversed, reversedErr)
		}
		if err != nil {
			return
		}
		want := map[string]bool{}
		for _, item := range items {
			if item = strings.Join(strings.Fields(item), ""); item != "" {
				want[item] = true
			}
		}
		got := map[string]bool{}
		for from, to := range renames {
			got[from+"="+to] = legal.MatchString(from + "=" + to)
		}
		if !maps.Equal(got, want) {
			t.Errorf("read %q", renames)
		}
	})
}

// Accepted brokers each have a host and a port, and reach librdkafka as the same
// list. No error quotes a list that may hold a password.
func FuzzBrokers(f *testing.F) {
	for _, seed := range []string{"", "a:1", " a:1 ,, [::1]:9092", "a", ":1", "a:0", "a:65536", "a:1 b:2", "SSL://a:1", "me:hunter,2@a:1"} {
		f.Add(seed)
	}
	check := func(text string) error {
		var p problems
		p.checkBrokers(splitList(text))
		return errors.Join(p.errs...)
	}
	f.Fuzz(func(t *testing.T, text string) {
		err := check(text)
		if strings.Contains(text, "@") && (err == nil || err.Error() != check("@").Error()) {
			t.Fatalf("credentials gave %v", err)
		}
		if err != nil {
			return
		}
		brokers := splitList(text)
		// librdkafka splits at spaces too.
		seen := strings.FieldsFunc(strings.Join(brokers, ","), func(r rune) bool { return r == ',' || r == ' ' })
		if len(brokers) == 0 || !slices.Equal(seen, brokers) {
			t.Errorf("accepted %q", brokers)
		}
		for _, broker := range brokers {
			host, digits, _ := net.SplitHostPort(broker)
			if port, _ := strconv.Atoi(digits); host == "" || port < 1 || port > 65535 {
				t.Errorf("accepted %q", broker)
			}
		}
	})
}
