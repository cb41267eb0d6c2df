package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
)

func newSRRCommand() *cobra.Command {
	var load loadCommand
	cmd := &cobra.Command{
		Use:   "srr --rate R",
		Short: "Start agent sessions at a steady rate",
		Long: `srr (session request rate) starts sessions as Poisson arrivals, whatever the server
does, and plays the turns of each in strict sequence. Sessions come from --trace,
or from a built-in agent workload. Without --endpoint the server is the built-in
simulator, and the figures are labelled simulated.`,
		Example: `  turnload srr --rate 2 --duration 15s
  turnload srr --rate 0.5 --duration 10m --trace sessions/ --endpoint http://127.0.0.1:8000 --slo-ttft 2s`,
		Args: cobra.NoArgs,
		RunE: load.run,
	}
	return load.register(cmd, setup.SRR)
}

func newReplayCommand() *cobra.Command {
	var load loadCommand
	cmd := &cobra.Command{
		Use:   "replay [TRACE]",
		Short: "Play a trace's sessions at their recorded times",
		Long: `replay starts each session of a trace at its recorded time, or as soon as one of
--concurrency slots is free, and plays its turns in strict sequence. TRACE is a
file, a folder or -. With --concurrency it may be left out, for the built-in
workload. Without --duration the run lasts until every session is done.`,
		Example: `  turnload replay trace.jsonl --endpoint http://127.0.0.1:9300
  turnload replay gateway.jsonl --from 2026-12-22T09:00 --to 2026-12-22T10:00 --copies 3
  turnload replay sessions/ --concurrency 16 --duration 10m --endpoint http://127.0.0.1:8000
  turnload replay --input-len 1024 --output-len 128 --concurrency 8 --sessions 200`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 {
				load.Trace.Path = args[0]
				load.Give("trace")
			}
			return load.run(cmd, args)
		},
	}
	return load.register(cmd, setup.Replay)
}

// loadCommand is what the commands that send load share: a set-up, and how to print the result.
type loadCommand struct {
	setup.Setup
	asJSON bool
}

// register gives cmd the flags of a kind of set-up.
func (l *loadCommand) register(cmd *cobra.Command, kind setup.Command) *cobra.Command {
	l.Setup = setup.New(kind)
	addSetupFlags(cmd.Flags(), &l.Setup)
	cmd.Flags().BoolVar(&l.asJSON, "json", false, "print the result as JSON")
	setHeading(cmd.Flag("json"), "Output")
	showHeadings(cmd)
	return cmd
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
	// The other commands' flags would be a quarter of a small run's heap.
	cmd.Root().RemoveCommand(slices.DeleteFunc(slices.Clone(cmd.Root().Commands()), func(c *cobra.Command) bool { return c == cmd })...)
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
func conclude(cmd *cobra.Command, result *verdict.Result, err error, asJSON bool) error {
	summary := result.Summary
	var printErr error
	if asJSON {
		printErr = printJSON(cmd.OutOrStdout(), summary)
	} else {
		printErr = report.Print(cmd.OutOrStdout(), result)
	}
	fmt.Fprintln(cmd.ErrOrStderr())
	report.PrintWarnings(cmd.ErrOrStderr(), summary.Warnings)
	if printErr != nil {
		printErr = fmt.Errorf("the summary is in %s, but could not be printed: %w", result.Run.Dir, printErr)
	} else if err == nil {
		fmt.Fprintln(cmd.ErrOrStderr(), "Report:", result.Run.Path(folder.ReportFile))
	}
	err = cmp.Or(errors.Join(err, printErr), run.CheckSuccess(result))
	if errors.Is(err, session.ErrErrorRate) {
		return missedf("stopped by --max-error-rate: %w", err)
	}
	if shortfall := summary.Shortfall(result.Run.Targets); err == nil && shortfall != "" {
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
