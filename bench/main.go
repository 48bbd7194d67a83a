// Command bench measures kpipe and its peers on Apache Kafka. Run it on Linux,
// from its own directory, with "go run .".
//
// Each run is a child process with a fresh group and output topic, and counts
// only if its output is right. Its rate comes from the broker's append times,
// from the first tenth of the output to the last record or commit. CPU time and
// peak memory are the kernel's figures for the child, start-up included.
// The rows restore and redrive time other things; see their files.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"strings"
	"syscall"
)

type options struct {
	brokers, profiles string
	runs              int
	rows              []row
}

func main() {
	log.SetFlags(log.Ltime)
	debug.SetGCPercent(400) // loading and reading back make little but garbage
	opts, err := parseFlags()
	if err == nil {
		err = run(opts)
	}
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

func parseFlags() (options, error) {
	var opts options
	var names []string
	for _, r := range allRows() {
		names = append(names, r.name)
	}
	flag.StringVar(&opts.brokers, "brokers", "", "use this cluster's `servers` in place of one started with scripts/kafka")
	flag.StringVar(&opts.profiles, "cpuprofile", "", "write a CPU profile of each run into this `directory`; it slows the runs")
	flag.IntVar(&opts.runs, "runs", 3, "how often to take each rate and restore time")
	only := flag.String("only", "", "run the rows that match this `regexp`:\n"+strings.Join(names, "\n"))
	quick := flag.Bool("quick", false, "use a tenth of the records, to see that it works")
	flag.Parse()

	pattern, err := regexp.Compile(*only)
	if err != nil {
		return opts, fmt.Errorf("-only: %w", err)
	}
	for _, r := range allRows() {
		if *quick {
			r = r.quick()
		}
		if pattern.MatchString(r.name) {
			opts.rows = append(opts.rows, r)
		}
	}
	switch {
	case flag.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q: pick rows with -only", flag.Arg(0))
	case opts.runs < 1:
		return opts, errors.New("-runs must be 1 or more")
	case len(opts.rows) == 0:
		return opts, fmt.Errorf("-only %q matches none of: %s", *only, strings.Join(names, ", "))
	}
	return opts, nil
}

func run(opts options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "kpipe-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if opts.profiles != "" {
		if err := os.MkdirAll(opts.profiles, 0o755); err != nil {
			return err
		}
	}
	if err := build(ctx, ".", "./programs/...", dir); err != nil {
		return err
	}

	if opts.brokers == "" {
		var kafka *process
		if kafka, opts.brokers, err = startKafka(ctx, filepath.Join(dir, "kafka")); err != nil {
			return err
		}
		defer kafka.kill()
	}
	c, err := connect(ctx, strings.Split(opts.brokers, ","))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.close(ctx)) }()

	h := harness{cluster: c, binaries: dir, profiles: opts.profiles}
	var results report
	defer func() { fmt.Print(results.text()) }() // the rows before a failure are still worth printing
	for _, r := range opts.rows {
		if err := h.run(ctx, r, opts.runs, &results); err != nil {
			return fmt.Errorf("%s: %w", r.name, err)
		}
	}
	return nil
}
