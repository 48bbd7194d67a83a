package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kpipe-go/kpipe/internal/deadletter"
	"github.com/kpipe-go/kpipe/internal/schema"
)

// dlt holds the flags that all dead-letter commands have.
type dlt struct {
	deadLetterTopic string
	json            bool
}

func dltCommand() *cobra.Command {
	d := &dlt{}
	command := parent("dlt", "List, show and redrive dead letters", "  kpipe dlt list orders\n  kpipe dlt redrive orders --group billing",
		d.listCommand(), d.showCommand(), d.redriveCommand())
	command.PersistentFlags().Func("dead-letter-topic", "the handler's dead_letter_topic, where this `topic` is not TOPIC.DLT", func(text string) error {
		d.deadLetterTopic = text
		return schema.CheckName(text)
	})
	command.PersistentFlags().BoolVar(&d.json, "json", false, "print JSON, one object to a line")
	return command
}

// withBox runs a command on the dead letters of topic.
func (d *dlt) withBox(ctx context.Context, topic string, run func(*deadletter.Box) error) error {
	if err := schema.CheckName(topic); err != nil {
		return fmt.Errorf("TOPIC: %w", err)
	}
	c, err := connect(ctx)
	if err != nil {
		return failed(err)
	}
	defer c.cluster.Close()
	box, err := deadletter.Open(ctx, deadletter.Source{Settings: c.settings, Cluster: c.cluster, Names: c.names, Topic: topic, DeadLetterTopic: d.deadLetterTopic})
	if err != nil {
		return failed(err)
	}
	defer box.Close()
	return failed(run(box))
}

// arguments wants exactly the named ones.
func arguments(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		if len(args) != len(names) {
			return fmt.Errorf("got %s, want %s", counted(len(args), "argument"), strings.Join(names, " and "))
		}
		return nil
	}
}

func (d *dlt) listCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list TOPIC",
		Short:   "List the dead letters of the topic that a service reads, oldest first",
		Example: "  kpipe dlt list orders --group billing --since 2h --error timeout",
		Args:    arguments("TOPIC"),
	}
	filter := addFilterFlags(command)
	command.RunE = func(command *cobra.Command, args []string) error {
		return d.withBox(command.Context(), args[0], func(box *deadletter.Box) error { return d.list(command.Context(), box, *filter) })
	}
	return command
}

func (d *dlt) list(ctx context.Context, box *deadletter.Box, filter deadletter.Filter) error {
	out := bufio.NewWriterSize(os.Stdout, 64<<10)
	rows := table{out: out}
	reading := meter{label: "Reading"}
	var progress deadletter.Progress
	if info, err := os.Stdout.Stat(); err == nil && info.Mode().IsRegular() { // rows that may reach the terminal would mix with it
		progress = reading.set
	}
	redriven := 0
	census, err := box.List(ctx, filter, progress, func(letter deadletter.Letter) error {
		if letter.Redriven {
			redriven++
		}
		if d.json {
			return writeJSON(out, summarize(letter))
		}
		return rows.add(letter)
	})
	reading.clear()
	if err := errors.Join(err, rows.flush(), out.Flush()); err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s in %s, %d already redriven.\n", counted(census.Matched, "letter"), box.Name(), redriven)
	printCensus(census)
	return nil
}

// printCensus tells of the records that did not match.
func printCensus(c deadletter.Census) {
	note(c.Unmatched, "Letters that the filters leave out", nil)
	note(c.OtherTopics, "Letters of other topics", nil)
	note(c.Unreadable.Count, "Records that lack a dead letter's headers", c.Unreadable.First)
	for _, topic := range c.Trimmed {
		fmt.Fprintf(os.Stderr, "Warning: %s has lost its oldest entries, so letters that were redriven may look as if they were not. Set its retention.ms and retention.bytes to -1.\n", topic)
	}
}

// note prints a count that is not zero.
func note(count int, what string, examples []deadletter.Place) {
	names := placeNames(examples)
	switch {
	case count == 0:
	case len(names) == 0:
		fmt.Fprintf(os.Stderr, "%s: %d\n", what, count)
	case len(names) < count:
		names = append(names, "...")
		fallthrough
	default:
		fmt.Fprintf(os.Stderr, "%s: %d (%s)\n", what, count, strings.Join(names, ", "))
	}
}

func placeNames(places []deadletter.Place) []string {
	names := make([]string, len(places))
	for i, place := range places {
		names[i] = place.String()
	}
	return names
}

func (d *dlt) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "show TOPIC LETTER",
		Short:   "Print one dead letter in full",
		Long:    "Print one dead letter in full. LETTER is as the first column of 'kpipe dlt list' names it.",
		Example: "  kpipe dlt show orders 0@12",
		Args:    arguments("TOPIC", "LETTER"),
		RunE: func(command *cobra.Command, args []string) error {
			place, err := parsePlace(args[1])
			if err != nil {
				return fmt.Errorf("LETTER: %w", err)
			}
			return d.withBox(command.Context(), args[0], func(box *deadletter.Box) error {
				letter, err := box.Show(command.Context(), place)
				if err != nil {
					return err
				}
				if d.json {
					return writeJSON(os.Stdout, detail(letter))
				}
				_, err = fmt.Print(describe(letter))
				return err
			})
		},
	}
}
