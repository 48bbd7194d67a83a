package demo

import (
	"strings"
	"testing"
)

// balanced returns the books that the script should leave.
func balanced() (books, []string) {
	b := books{}
	var ids []string
	for _, s := range script {
		e := b.of(s.key)
		e.placed, e.audited, e.mails = s.submits, s.submits, 1
		e.withdrawn, e.deposited = s.due(), s.due()
		if s.due() == 0 {
			e.deadLetters["billing"] = "declined"
		}
		ids = append(ids, s.key)
	}
	b.of(corruptID).deadLetters = map[string]string{"billing": "corrupt", "mail": "corrupt"}
	return b, ids
}

func TestCheckFindsEachFault(t *testing.T) {
	if b, ids := balanced(); b.check(ids) != nil {
		t.Fatalf("balanced books fail: %v", b.check(ids))
	}
	for want, spoil := range map[string]func(books){
		"$99.80 withdrawn":    func(b books) { b["1002"].withdrawn *= 2 },
		"$0.00 deposited":     func(b books) { b["1001"].deposited = 0 },
		"audited 0 times":     func(b books) { b["1001"].audited = 0 },
		"2 mails":             func(b books) { b["1002"].mails++ },
		"1004: dead-lettered": func(b books) { clear(b["1004"].deadLetters) },
		"corrupt record":      func(b books) { delete(b[corruptID].deadLetters, "mail") },
		"nobody placed":       func(b books) { b.of("9999").withdrawn = 1 },
	} {
		b, ids := balanced()
		spoil(b)
		if err := b.check(ids); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("check() = %v, want an error with %q", err, want)
		}
	}
}
