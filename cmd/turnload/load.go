package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/workload"
)

func runLoad(cmd *cobra.Command, spec run.Spec, asJSON bool) error {
	// Not sooner: collecting more often would delay the client.
	spec.Server.AfterLoad = func() error {
		tightenHeap()
		return nil
	}
	result, err := run.Execute(cmd.Context(), spec, cmd.ErrOrStderr())
	if result == nil {
		return refusal(err)
	}
	return conclude(cmd, result, err, asJSON)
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
	report.PrintWarnings(cmd.ErrOrStderr(), summary)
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

// finish puts a trace into a spec, and settles what depends on the trace.
func (f *loadFlags) finish(ctx context.Context, spec run.Spec, t *workload.Trace) (run.Spec, error) {
	return unlessStopped(ctx, func() (run.Spec, error) {
		err := f.workload.apply(&spec, t)
		if err == nil && !f.set.Changed("warm-start") {
			spec.WarmStart = spec.NeedsWarmStart()
		}
		return spec, err
	})
}
