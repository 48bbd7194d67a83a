// Command kpipe looks after the topics of kpipe services.
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/kpipe-go/kpipe/internal/admin"
	"github.com/kpipe-go/kpipe/internal/kafka"
	"github.com/kpipe-go/kpipe/internal/schema"
	"github.com/kpipe-go/kpipe/runtime/kpipekafka"
)

// The exit codes, beside 0.
const (
	exitFailed      = 1
	exitUsage       = 2
	exitUnconfirmed = 3
	exitInterrupted = 130
)

// exitError is an error with its exit code. Cobra's own errors have none, and are all about usage.
type exitError struct {
	code int
	error
}

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	context.AfterFunc(ctx, stop) // a second signal ends the process at once

	root := parent("kpipe", "Look after the topics of kpipe services", "  KPIPE_BROKERS=localhost:9092 kpipe dlt list orders", dltCommand())
	root.Long = root.Short + `.

It reads the same KPIPE_* variables as a service, and takes topics and groups as
the schema spells them.

Exit codes: 0 done, 1 failed, 2 wrong usage, 3 not confirmed, 130 interrupted.`
	root.SilenceErrors, root.SilenceUsage = true, true
	command, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	if ctx.Err() != nil {
		fmt.Fprintln(os.Stderr, "kpipe: interrupted")
		return exitInterrupted
	}
	fmt.Fprintln(os.Stderr, "kpipe:", printableLines(err.Error(), "  "))
	if exit, ok := errors.AsType[exitError](err); ok {
		return exit.code
	}
	fmt.Fprintf(os.Stderr, "See '%s --help'.\n", command.CommandPath())
	return exitUsage
}

// parent returns a command that only holds others.
func parent(use, short, example string, children ...*cobra.Command) *cobra.Command {
	command := &cobra.Command{
		Use: use, Short: short, Example: example,
		Args: cobra.NoArgs, // or a misspelt child would print help and succeed
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(children...)
	return command
}

// failed gives an error its exit code, unless it has one.
func failed(err error) error {
	if _, coded := errors.AsType[exitError](err); err == nil || coded {
		return err
	}
	return exitError{exitFailed, err}
}

// connection is the cluster that the environment names.
type connection struct {
	settings *kafka.Settings
	cluster  *admin.Cluster
	names    schema.Names
}

func connect(ctx context.Context) (connection, error) {
	c, err := kpipekafka.ConfigFromEnv()
	if err != nil {
		return connection{}, exitError{exitUsage, err}
	}
	log := slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	settings, cluster, err := admin.Target{Brokers: c.Brokers, Kafka: c.Kafka, CreateTopics: string(c.CreateTopics), Partitions: c.Partitions, Log: log}.Dial(ctx)
	return connection{settings, cluster, schema.Names{Prefix: c.Prefix, Topics: c.TopicMap, Groups: c.GroupMap}}, err
}
