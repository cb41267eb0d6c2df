package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/setup"
)

// loadCommand is what the commands that send load share: a set-up, and how to print the result.
type loadCommand struct {
	setup.Setup
	asJSON bool
}

func newLoadCommand(command setup.Command) *loadCommand {
	return &loadCommand{Setup: setup.New(command)}
}

func (l *loadCommand) register(cmd *cobra.Command) {
	addSetupFlags(cmd.Flags(), &l.Setup)
	cmd.Flags().BoolVar(&l.asJSON, "json", false, "print the result as JSON")
	setHeading(cmd.Flag("json"), "Output")
	showHeadings(cmd)
}

// spec checks the set-up, and only then reads its trace.
func (l *loadCommand) spec(ctx context.Context) (run.Spec, error) {
	if err := run.Resolve(&l.Setup, os.Getenv); err != nil {
		return run.Spec{}, usage(err)
	}
	spec, err := unlessStopped(ctx, func() (run.Spec, error) { return new(run.Traces).Load(ctx, l.Setup) })
	spec.Version = version
	return spec, usage(err)
}

func (l *loadCommand) run(cmd *cobra.Command, _ []string) error {
	spec, err := l.spec(cmd.Context())
	if err != nil {
		return err
	}
	// Not sooner: collecting more often would delay the client.
	spec.AfterLoad = func() error {
		tightenHeap()
		return nil
	}
	result, err := run.Execute(cmd.Context(), spec, cmd.ErrOrStderr())
	if result == nil {
		return refusal(err)
	}
	return conclude(cmd, result, err, l.asJSON)
}

// conclude prints a run that ended with err, and returns what decides the exit status.
func conclude(cmd *cobra.Command, result *run.Result, err error, asJSON bool) error {
	summary := result.Summary
	var printErr error
	if asJSON {
		printErr = printJSON(cmd.OutOrStdout(), summary)
	} else {
		printErr = report.Print(cmd.OutOrStdout(), result.Result)
	}
	fmt.Fprintln(cmd.ErrOrStderr())
	report.PrintWarnings(cmd.ErrOrStderr(), summary.Warnings)
	if printErr != nil {
		printErr = fmt.Errorf("the summary is in %s, but could not be printed: %w", result.Dir, printErr)
	} else if err == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "Report:", result.Path(folder.ReportFile))
	}
	err = cmp.Or(errors.Join(err, printErr), result.Unsuccessful())
	if errors.Is(err, session.ErrErrorRate) {
		return missedf("stopped by --max-error-rate: %w", err)
	}
	if shortfall := summary.Shortfall(result.Targets); err == nil && shortfall != "" {
		return missedf("%s", shortfall)
	}
	return err
}

// refusal gives the status of bad input to a run that its flags or its trace rule out.
func refusal(err error) error {
	if errors.Is(err, run.ErrRefused) || errors.Is(err, folder.ErrTaken) {
		return usage(err)
	}
	return err
}
