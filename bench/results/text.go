package results

import (
	"fmt"
	"io"
	"slices"
	"strings"
	"text/tabwriter"
)

// Summary is a sample on one line.
func (s Sample) Summary(kind Kind) string {
	var parts []string
	for _, f := range kind.figures() {
		parts = append(parts, number(f.of(s))+" "+f.unit)
	}
	return strings.Join(parts, ", ")
}

// Text is the report: the figures, the entrants' settings, and the targets.
func (r Results) Text() string {
	var out strings.Builder
	table := tabwriter.NewWriter(&out, 0, 0, 2, ' ', 0)
	for _, kind := range []Kind{Rate, Latency, Idle} {
		r.writeFigures(table, kind)
	}
	for _, row := range r.Rows {
		if row.Text != "" {
			fmt.Fprintf(table, "\n%s\n", row.Text)
		}
	}
	r.writeEntrants(table)
	r.writeTargets(table)
	_ = table.Flush() // a Builder does not fail
	return out.String()
}

func (r Results) writeFigures(out io.Writer, kind Kind) {
	figures := kind.figures()
	heading := "\nMEDIANS\tprogram\truns\tlowest-highest"
	for _, f := range figures {
		heading += "\t" + f.unit
	}
	heading += "\tkpipe / this\t\n"
	for _, row := range r.Rows {
		if row.Kind != kind {
			continue
		}
		subject, hasSubject := row.best(figures[0], inClass(Subject))
		for _, e := range row.Entrants {
			fmt.Fprintf(out, "%s%s\t%s\t", heading, row.Name, e.Name)
			if heading = ""; len(e.Samples) == 0 {
				fmt.Fprintf(out, "FAILED%s\n", strings.Repeat("\t", len(figures)+3))
				continue
			}
			main := e.series(figures[0])
			fmt.Fprintf(out, "%d\t%s-%s\t", len(main), number(main[0]), number(main[len(main)-1]))
			for _, f := range figures {
				fmt.Fprintf(out, "%s\t", number(e.median(f)))
			}
			if hasSubject && e.Class != Subject && main.Median() > 0 {
				fmt.Fprintf(out, "%sx", number(subject.median(figures[0])/main.Median()))
			}
			fmt.Fprintf(out, "\t%s\n", strings.Join(row.remarks(e), ", "))
		}
	}
}

func (r Row) remarks(e Entrant) (remarks []string) {
	if r.Quick {
		remarks = append(remarks, "quick")
	} else if r.Scale != 1 {
		remarks = append(remarks, fmt.Sprint("scale ", r.Scale))
	}
	if e.Brief {
		remarks = append(remarks, "brief")
	}
	if slices.ContainsFunc(e.Samples, func(s Sample) bool { return s.RanDry }) {
		remarks = append(remarks, "the backlog ran dry")
	}
	if seconds := e.median(tail); seconds > 0 {
		remarks = append(remarks, number(seconds)+" "+tail.unit)
	}
	if e.Taken.Before(r.Entrants[0].Taken) {
		remarks = append(remarks, "from an earlier run, "+e.Taken.Format("2 Jan 15:04 MST"))
	}
	return remarks
}

func (r Results) writeEntrants(out io.Writer) {
	var lines, machines []string
	for _, row := range r.Rows {
		for _, e := range row.Entrants {
			lines, machines = append(lines, e.Name+"\t"+e.About), append(machines, e.Machine)
		}
	}
	for _, group := range [][]string{lines, machines} {
		if slices.Sort(group); len(group) > 0 {
			fmt.Fprintf(out, "\n%s\n", strings.Join(slices.Compact(group), "\n"))
		}
	}
}

func (r Results) writeTargets(out io.Writer) {
	heading := "\nTARGETS\tfigure\tagainst\tkpipe\tgoal\t\n"
	for _, row := range r.Rows {
		for _, v := range row.verdicts() {
			against, value := v.against, "-"
			if v.rival != "" {
				against += " (" + v.rival + ")"
			}
			if v.judged {
				value = v.show(v.value)
			}
			fmt.Fprintf(out, "%s%s\t%s\t%s\t%s\t%s\t%s\n", heading, row.Name, v.figure.unit, against, value, v.bound(), v.mark())
			heading = ""
		}
	}
}
