package main

import (
	"errors"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

type options struct {
	brokers, profiles, out string
	runs                   int
	scale                  float64
	warmUp                 time.Duration
	quick                  bool
	rows                   []row
}

func parseFlags() (options, error) {
	var opts options
	var names []string
	for _, r := range allRows() {
		names = append(names, r.name)
	}
	flag.StringVar(&opts.brokers, "brokers", "", "use these `servers`, which must share this machine's clock, in place of one started with scripts/kafka")
	flag.StringVar(&opts.profiles, "cpuprofile", "", "write a CPU profile of each run of a Go program into this `directory`; it slows the runs")
	flag.StringVar(&opts.out, "out", "", "merge the results into this JSON `file`, and draw them all beside it as SVG")
	flag.IntVar(&opts.runs, "runs", 0, "how often to take each figure (default 3, or 1 with -quick)")
	flag.Float64Var(&opts.scale, "scale", 1, "multiply every backlog, and the length of every run, by this `factor`")
	flag.DurationVar(&opts.warmUp, "warmup", 0, "run Java for this much `longer`, if its trend or its share of JIT shows that it is not warm")
	flag.BoolVar(&opts.quick, "quick", false, "only see that it works: short runs, small backlogs, and fewer peers in most rows")
	thorough := flag.Bool("thorough", false, "give every entrant every run at full length, even one that is far behind")
	report := flag.Bool("report", false, "run nothing: print and draw what the file of -out holds")
	only := flag.String("only", "", "run the rows that match this `regexp`. \"table\" is the rows up to idle, and \"memory\" is untyped:\n"+strings.Join(names, "\n"))
	programs := flag.String("programs", "", "run the entrants that match this `regexp`, such as ^kpipe$ or -tuned")
	flag.Parse()

	rowPattern, rowErr := regexp.Compile(*only)
	entrantPattern, entrantErr := regexp.Compile(*programs)
	switch {
	case rowErr != nil:
		return opts, fmt.Errorf("-only: %w", rowErr)
	case entrantErr != nil:
		return opts, fmt.Errorf("-programs: %w", entrantErr)
	case flag.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q: pick rows with -only", flag.Arg(0))
	case opts.runs < 0:
		return opts, errors.New("-runs must be 1 or more")
	case opts.warmUp < 0 || opts.warmUp > time.Minute:
		return opts, errors.New("-warmup must be from 0 to 1m")
	case !(opts.scale >= 0.01 && opts.scale <= 100):
		return opts, errors.New("-scale must be from 0.01 to 100")
	case opts.out != "" && !strings.HasSuffix(opts.out, ".json"):
		return opts, errors.New("the file of -out must end in .json")
	case *report && opts.out == "":
		return opts, errors.New("-report needs -out")
	case *report:
		return opts, nil
	}
	if opts.runs == 0 {
		opts.runs = 3
		if opts.quick {
			opts.runs = 1
		}
	}
	if opts.rows = opts.pick(rowPattern, entrantPattern, *thorough); len(opts.rows) == 0 {
		return opts, fmt.Errorf("-only %q and -programs %q leave nothing to run; -help lists the rows", *only, *programs)
	}
	return opts, nil
}

// pick returns the rows to run, at their size and with their entrants.
func (o options) pick(rows, entrants *regexp.Regexp, thorough bool) (picked []row) {
	tried := map[string]bool{}
	for _, r := range allRows() {
		if !rows.MatchString(r.name) && !slices.ContainsFunc(r.tags, rows.MatchString) {
			continue
		}
		r.entrants = slices.DeleteFunc(slices.Clone(r.entrants), func(e entrant) bool {
			// A quick run keeps a peer that no target rests on only until it has been tried in that mode.
			key := fmt.Sprint(e.name, r.Transactional)
			spare := o.quick && !thorough && e.effort != full && e.name != kpipe.name && tried[key]
			tried[key] = true
			return spare || !entrants.MatchString(e.name)
		})
		if thorough {
			r.entrants = with(full, r.entrants...)
		}
		if !r.fixed {
			r.backlog = int64(float64(r.backlog) * o.scale)
			if o.quick {
				r.backlog /= 10
			}
		}
		if len(r.entrants) > 0 {
			picked = append(picked, r)
		}
	}
	return picked
}

// span is how long an entrant runs from its first output.
func (o options) span(r row, e entrant) time.Duration {
	span := r.span
	switch {
	case o.quick:
		return quickSpan
	case e.effort == brief:
		span = briefSpan
	case e.program.java:
		span += r.warmUp + o.warmUp
	}
	return time.Duration(float64(span) * o.scale)
}
