// Command bench measures kpipe and its peers on Apache Kafka. Run it on Linux,
// from its own directory, with "go run .". It needs a JDK and Maven.
//
// Each run is a child process with a fresh group and output topic, and counts
// only if what it wrote and committed is right. It is stopped some seconds after
// its first output. Its rate is that of the second half of its output, by the
// broker's append times, and its CPU time is the kernel's figure for that same
// stretch. Peak memory covers its whole life. The rows that time other things
// say so in their files.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strings"
	"syscall"
	"time"

	"github.com/kpipe-go/kpipe/bench/results"
	"github.com/kpipe-go/kpipe/internal/testbed"
)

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

func run(opts options) error {
	var all, fresh results.Results
	if opts.out != "" {
		var err error
		if all, err = results.Load(opts.out); err != nil && (len(opts.rows) == 0 || !errors.Is(err, os.ErrNotExist)) {
			return err
		}
	}
	if len(opts.rows) == 0 {
		fmt.Print(all.Text())
		return all.Save(opts.out)
	}
	err := measure(opts, func(r results.Row) error {
		fresh.Merge(all.Merge(r))
		if opts.out == "" {
			return nil
		}
		return all.Save(opts.out)
	})
	fmt.Print(fresh.Text()) // the rows before a failure are still worth printing
	return err
}

// measure hands each row to keep as soon as it is done.
func measure(opts options, keep func(results.Row) error) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	h := harness{options: opts}
	if h.scratch, err = os.MkdirTemp("", "kpipe-bench-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(h.scratch)) }()
	if opts.profiles != "" {
		if err := os.MkdirAll(opts.profiles, 0o755); err != nil {
			return err
		}
	}
	if err := h.build(ctx); err != nil {
		return err
	}

	brokers := strings.Split(opts.brokers, ",")
	if opts.brokers == "" {
		log.Print("starting Apache Kafka")
		// A deleted topic gives its disk back at once.
		kafka, err := testbed.StartCluster(ctx, filepath.Join(h.scratch, "kafka"), 1, "log.segment.delete.delay.ms=0")
		if err != nil {
			return err
		}
		defer kafka.Close()
		brokers = kafka.Addrs()
	}
	if h.cluster, err = connect(ctx, brokers); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.cluster.close(ctx)) }()
	h.backlogs = &backlogs{cluster: h.cluster, loaded: map[backlogKey]*input{}}

	for i, r := range opts.rows {
		began := time.Now()
		result, rowErr := h.run(ctx, r)
		if ctx.Err() != nil {
			return errors.Join(err, context.Cause(ctx))
		}
		log.Printf("%s took %.0f s", r.name, time.Since(began).Seconds())
		if rowErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", r.name, rowErr))
		}
		err = errors.Join(err, keep(result), h.backlogs.keepFor(ctx, opts.rows[i+1:]))
	}
	return err
}

// build builds the programs that the rows run.
func (h *harness) build(ctx context.Context) (err error) {
	built := map[program]bool{}
	for _, r := range h.rows {
		for _, e := range r.entrants {
			switch p := e.program; {
			case !p.java && !built[p]:
				log.Print("building ", p.name)
				built[p], err = true, testbed.Build(ctx, ".", "./programs/"+p.name, h.scratch)
			case p.java && h.java.home == "":
				if h.java, err = findJDK(); err == nil {
					err = h.java.build(ctx)
				}
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// machine says what a program runs on.
func (h harness) machine(p program) string {
	platform := runtime.Version()
	if p.java {
		platform = "Java " + h.java.version + " " + strings.Join(jvmFlags, " ")
	}
	return fmt.Sprintf("%s, %s/%s, %d cores", platform, runtime.GOOS, runtime.GOARCH, runtime.NumCPU())
}
