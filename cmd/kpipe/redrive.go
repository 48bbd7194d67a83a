package main

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/kpipe-go/kpipe/internal/deadletter"
)

type redrive struct {
	*dlt
	filter      *deadletter.Filter
	perSecond   float64
	dryRun, yes bool
}

func (d *dlt) redriveCommand() *cobra.Command {
	r := &redrive{dlt: d}
	command := &cobra.Command{
		Use:   "redrive TOPIC",
		Short: "Send dead letters back to the group that failed on them",
		Long: `Send dead letters back to the group that failed on them, and to no other.

Each letter goes once, however often this runs or is killed. --group may be left
out when the matching letters all belong to one group.`,
		Example: "  kpipe dlt redrive orders --group billing --since 2h --dry-run\n  kpipe dlt redrive orders --group billing --since 2h --rate 100 --yes",
		Args:    arguments("TOPIC"),
		RunE: func(command *cobra.Command, args []string) error {
			return d.withBox(command.Context(), args[0], func(box *deadletter.Box) error { return r.run(command.Context(), box) })
		},
	}
	r.filter = addFilterFlags(command)
	command.Flags().Func("rate", "send at most this `number` of letters a second", func(text string) (err error) {
		if r.perSecond, err = strconv.ParseFloat(text, 64); err != nil || math.IsNaN(r.perSecond) || r.perSecond <= 0 {
			return errors.New("want a number above zero, such as 100 or 0.5")
		}
		return nil
	})
	command.Flags().BoolVar(&r.dryRun, "dry-run", false, "say what would be sent, and change nothing")
	command.Flags().BoolVarP(&r.yes, "yes", "y", false, "do not ask")
	return command
}

func (r *redrive) run(ctx context.Context, box *deadletter.Box) error {
	reading := meter{label: "Reading"}
	plan, err := box.Plan(ctx, *r.filter, reading.set)
	reading.clear()
	if _, several := errors.AsType[*deadletter.SeveralGroupsError](err); several {
		return exitError{exitUsage, fmt.Errorf("%w. Choose one with --group", err)}
	} else if err != nil {
		return err
	}
	defer plan.Close()

	printCensus(plan.Census)
	printLeftOut(plan.Report, deadletter.Report{})
	if r.dryRun || plan.Waiting == 0 {
		return r.printResult(plan.Report)
	}
	if !r.yes {
		fmt.Fprintf(os.Stderr, "This sends %s from %s back to group %s, through %s.\n", counted(plan.Waiting, "letter"), box.Name(), plan.Group, plan.RedriveTopic)
		if err := confirm(ctx, "Go on?"); err != nil {
			return err
		}
	}
	planned, sending := plan.Report, meter{label: "Sending"}
	err = plan.Send(ctx, r.perSecond, sending.set)
	sending.clear()
	printLeftOut(plan.Report, planned)
	return errors.Join(err, r.printResult(plan.Report))
}

// printLeftOut tells of the matching letters that were left out after an earlier report.
func printLeftOut(now, before deadletter.Report) {
	note(now.Already-before.Already, "Letters that are already redriven", nil)
	note(now.Copies-before.Copies, "Further letters of a record that is sent once", nil)
	note(now.Replaced.Count-before.Replaced.Count, "Letters whose key has a later record", now.Replaced.First[len(before.Replaced.First):])
}

func (r *redrive) printResult(report deadletter.Report) error {
	if r.json {
		return writeJSON(os.Stdout, resultJSON{
			DryRun: r.dryRun, Group: report.Group, RedriveTopic: report.RedriveTopic,
			Matched: report.Matched, Sent: report.Sent, Waiting: report.Waiting, Already: report.Already, Copies: report.Copies,
			Replaced: report.Replaced.Count, FirstReplaced: placeNames(report.Replaced.First),
			Unmatched: report.Unmatched, OtherTopics: report.OtherTopics,
			Unreadable: report.Unreadable.Count, FirstUnreadable: placeNames(report.Unreadable.First),
		})
	}
	text := fmt.Sprintf("Sent %s to group %s.", counted(report.Sent, "letter"), report.Group)
	switch {
	case report.Sent+report.Waiting == 0:
		text = "There is nothing to send."
	case r.dryRun:
		text = fmt.Sprintf("Would send %s to group %s, through %s.", counted(report.Waiting, "letter"), report.Group, report.RedriveTopic)
	case report.Waiting > 0:
		text += fmt.Sprintf(" Still to send: %d.", report.Waiting)
	}
	_, err := fmt.Println(text)
	return err
}

type resultJSON struct {
	DryRun          bool     `json:"dry_run"`
	Group           string   `json:"group"`
	RedriveTopic    string   `json:"redrive_topic"`
	Matched         int      `json:"matched"`
	Sent            int      `json:"sent"`
	Waiting         int      `json:"waiting"`
	Already         int      `json:"already_redriven"`
	Copies          int      `json:"copies"`
	Replaced        int      `json:"replaced"`
	FirstReplaced   []string `json:"first_replaced"`
	Unmatched       int      `json:"unmatched"`
	OtherTopics     int      `json:"other_topics"`
	Unreadable      int      `json:"unreadable"`
	FirstUnreadable []string `json:"first_unreadable"`
}
