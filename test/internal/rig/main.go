// Package rig runs kpipe from the outside, as a user does, with franz-go as an
// independent writer and reader.
//
// Tests run on the embedded broker, or on the cluster in KPIPE_TEST_BROKERS.
// KPIPE_TEST_KAFKA adds librdkafka settings to every Config, as name=value
// pairs between commas; group.protocol=consumer among them selects KIP-848.
// KPIPE_TEST_STATIC=true makes every instance and worker a static member.
package rig

import (
	"cmp"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"testing"

	"github.com/kpipe-go/kpipe/runtime/kpipetest/broker"
)

// cluster is set by Main, before any test runs.
var cluster struct {
	brokers  []string
	settings map[string]string
	static   bool
}

// Main is a test package's TestMain. In a process made by [Pipeline.Spawn] it
// runs a worker with one of handlers, in place of the tests.
func Main(m *testing.M, handlers map[string]Handler) {
	var err error
	if len(os.Args) == 4 && os.Args[1] == workerCommand {
		err = runWorker(os.Args[2], handlers[os.Args[3]])
	} else {
		err = runTests(m)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runTests(m *testing.M) (err error) {
	// m.Run parses the command line afterwards, so -parallel still wins.
	if err := flag.Set("test.parallel", strconv.Itoa(testsPerCore*runtime.GOMAXPROCS(0))); err != nil {
		return err
	}
	cluster.settings = map[string]string{}
	for _, pair := range list("KPIPE_TEST_KAFKA") {
		name, value, ok := strings.Cut(pair, "=")
		if !ok {
			return fmt.Errorf("KPIPE_TEST_KAFKA: %q: want name=value", pair)
		}
		cluster.settings[name] = value
	}
	if cluster.static, err = strconv.ParseBool(cmp.Or(os.Getenv("KPIPE_TEST_STATIC"), "false")); err != nil {
		return fmt.Errorf("KPIPE_TEST_STATIC: %w", err)
	}
	if cluster.brokers = list("KPIPE_TEST_BROKERS"); len(cluster.brokers) == 0 {
		embedded, err := broker.Start()
		if err != nil {
			return err
		}
		defer embedded.Close()
		cluster.brokers = embedded.Addrs()
	}
	m.Run() // Its result becomes the exit code when TestMain returns.
	return nil
}

func list(variable string) []string {
	return strings.FieldsFunc(os.Getenv(variable), func(r rune) bool { return r == ',' || r == ' ' })
}

// NeedKafka skips a test that the embedded broker cannot run.
func NeedKafka(t *testing.T, why string) {
	t.Helper()
	if len(list("KPIPE_TEST_BROKERS")) == 0 {
		t.Skipf("%s; set KPIPE_TEST_BROKERS to an Apache Kafka, such as that of scripts/kafka", why)
	}
}

// ClassicGroups reports whether consumers use the classic group protocol. Under
// the other, session.timeout.ms, heartbeat.interval.ms and
// partition.assignment.strategy may not be set.
func ClassicGroups() bool { return cluster.settings["group.protocol"] != "consumer" }

// StaticMembers reports whether each instance and worker gets a group.instance.id.
func StaticMembers() bool { return cluster.static }
