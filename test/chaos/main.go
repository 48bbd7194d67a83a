// Command chaos runs a bank through kpipe on three Apache Kafka brokers, while
// it kills, freezes and cuts off workers and brokers. It then checks each mode's
// promise against what Kafka holds. It needs Java 17 and Maven, and uses only loopback.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"maps"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/kpipe-go/kpipe/internal/testbed"
	"github.com/kpipe-go/kpipe/test/chaos/check"
)

var allModes = []check.Mode{check.Transactional, check.Idempotent, check.AtLeastOnce}

// A scenario returns what it measured, and an error for anything wrong.
type scenario func(context.Context, *world) (string, error)

var scenarios = map[string]scenario{"faults": runFaults, "pauses": runPauses, "soak": runSoak}

type options struct {
	scenario        scenario
	modes           []check.Mode
	seed            uint64
	records, faults int
	duration        time.Duration
}

func (o options) rate() float64 { return float64(o.records) / o.duration.Seconds() }

// world is what a run's pipelines share.
type world struct {
	options
	interrupted context.Context
	dir, worker string
	cluster     *testbed.Cluster
	client      *kgo.Client
	admin       *kadm.Client
}

func main() {
	log.SetFlags(log.Ltime)
	opts, err := parseFlags()
	if err == nil {
		err = run(opts)
	}
	if err != nil {
		log.Fatal("chaos: ", err)
	}
}

func parseFlags() (opts options, err error) {
	flag.Uint64Var(&opts.seed, "seed", 1, "fixes the records and the order of the faults, though not their timing")
	flag.IntVar(&opts.records, "records", 100_000, "how many transfers must pass through each mode during the faults, at least")
	flag.IntVar(&opts.faults, "faults", 30, "how many faults must land on each mode, at least")
	flag.DurationVar(&opts.duration, "duration", 90*time.Second, "the time to publish them in; a run goes on until it has enough of both")
	modes := flag.String("modes", "transactional,idempotent,at-least-once", "the modes to run, side by side")
	name := flag.String("scenario", "faults", "faults;\npauses, which times how long output stops after a deploy and after a kill; or\n"+
		"soak, which checks that goroutines, descriptors and memory stay flat, and needs a duration of 20m")
	flag.Parse()

	for mode := range strings.SplitSeq(*modes, ",") {
		if !slices.Contains(allModes, check.Mode(mode)) || slices.Contains(opts.modes, check.Mode(mode)) {
			return opts, fmt.Errorf("-modes has %q: want any of %v, once each", mode, allModes)
		}
		opts.modes = append(opts.modes, check.Mode(mode))
	}
	switch opts.scenario = scenarios[*name]; {
	case flag.NArg() > 0:
		return opts, fmt.Errorf("unexpected argument %q: see -help", flag.Arg(0))
	case opts.scenario == nil:
		return opts, fmt.Errorf("-scenario %q: want one of %v", *name, slices.Sorted(maps.Keys(scenarios)))
	case opts.records < 1000 || opts.faults < 1 || opts.duration < 10*time.Second:
		return opts, errors.New("want at least 1000 records, 1 fault and a duration of 10s")
	}
	return opts, nil
}

func run(opts options) (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	w := &world{options: opts, interrupted: ctx}
	if w.dir, err = os.MkdirTemp("", "kpipe-chaos-"); err != nil {
		return err
	}
	defer func() {
		if err != nil && ctx.Err() == nil {
			err = fmt.Errorf("%w\nThe workers' logs and the brokers' data are kept in %s", err, w.dir)
		} else {
			err = errors.Join(err, os.RemoveAll(w.dir))
		}
	}()

	log.Print("building the worker, and starting three brokers in ", w.dir)
	root, err := testbed.Root(ctx)
	if err != nil {
		return err
	}
	w.worker = filepath.Join(w.dir, "worker")
	if err := testbed.Build(ctx, root, "./test/chaos/worker", w.worker); err != nil {
		return err
	}
	if w.cluster, err = testbed.StartCluster(ctx, w.dir, brokers); err != nil {
		return err
	}
	defer w.cluster.Close()
	w.client, err = kgo.NewClient(kgo.SeedBrokers(w.cluster.Addrs()...), kgo.MetadataMinAge(250*time.Millisecond))
	if err != nil {
		return err
	}
	defer w.client.Close()
	w.admin = kadm.NewClient(w.client)

	findings, err := opts.scenario(ctx, w)
	fmt.Print(findings)
	return cmp.Or(context.Cause(ctx), err)
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// await reports whether done came true within patience. It asks a hundred times at most in a second.
func await(ctx context.Context, patience time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); {
		if time.Now().After(deadline) || !sleep(ctx, 10*time.Millisecond) {
			return false
		}
	}
	return true
}
