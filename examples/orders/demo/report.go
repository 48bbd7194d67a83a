package demo

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/tabwriter"
)

// report is what a run prints.
type report struct {
	services []service
	orderIDs []string
	books    books
	requests int64
	balanced bool
}

func (r report) String() string {
	var out strings.Builder
	section := func(title string, rows []string) {
		fmt.Fprintf(&out, "\n%s\n\n", title)
		table := tabwriter.NewWriter(&out, 0, 0, 3, ' ', 0)
		for _, row := range rows {
			fmt.Fprintf(table, "  %s\n", row)
		}
		_ = table.Flush() // a Builder does not fail
	}
	section("Each service's mode follows from the schema", r.modes())
	section("What became of each order, read back from Kafka", r.orders())
	section("Dead letters, in "+placedTopic+".DLT", r.deadLetters())
	section("The books", r.totals())
	if r.balanced {
		out.WriteString("\nThe money adds up: nothing was lost, and nobody paid twice.\n")
	}
	return out.String()
}

func (r report) modes() (rows []string) {
	for _, s := range slices.SortedFunc(slices.Values(r.services), func(a, b service) int { return cmp.Compare(a.Name, b.Name) }) {
		rows = append(rows, strings.TrimPrefix(s.Name, "orders.v1.")+"\t"+s.Mode+"\t"+s.Reason)
	}
	return rows
}

func (r report) orders() []string {
	rows := []string{"ORDER\tSTORY\tPRICE\tRECORDS\tMAILS\tBILLING"}
	for i, s := range script {
		e := r.books.of(r.orderIDs[i])
		billing := "charged " + money(e.withdrawn)
		if _, dead := e.deadLetters["billing"]; dead {
			billing = "dead-lettered"
		} else if e.attempt != "1" {
			billing += " on attempt " + e.attempt
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%7s\t%d\t%d\t%s",
			r.orderIDs[i], s.story, money(s.order.Cents), e.placed, e.mails, billing))
	}
	return rows
}

func (r report) deadLetters() []string {
	rows := []string{"RECORD\tGROUP\tREASON"}
	for _, id := range append(slices.Clone(r.orderIDs), corruptID) {
		letters := r.books.of(id).deadLetters
		for _, group := range slices.Sorted(maps.Keys(letters)) {
			// A reason may hold any character: keep it to one line of plain spaces.
			reason := strings.Join(strings.Fields(letters[group]), " ")
			rows = append(rows, cmp.Or(id, "corrupt")+"\t"+group+"\t"+reason)
		}
	}
	return rows
}

func (r report) totals() []string {
	var due, withdrawn, deposited int64
	for _, s := range script {
		due += s.due()
	}
	for _, e := range r.books {
		withdrawn += e.withdrawn
		deposited += e.deposited
	}
	return []string{
		"Ordered with a good card\t" + money(due),
		"Withdrawn from customers\t" + money(withdrawn),
		"Deposited with the shop\t" + money(deposited),
		fmt.Sprintf("Requests that analytics counted\t%d", r.requests),
	}
}

func money(cents int64) string { return fmt.Sprintf("$%d.%02d", cents/100, cents%100) }
