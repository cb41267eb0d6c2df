// Command turnload generates and replays closed-loop agent load for LLM servers.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
)

func main() { os.Exit(runProcess()) }

func runProcess() int {
	ctx, stop := untilSignal()
	defer stop()
	return execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

// execute runs one command line and returns its exit status.
func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	stderr = plainWriter{stderr}
	root := newRootCommand()
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	// Whatever cobra rejects before a command starts is a wrong command line.
	status := exitUsage
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), checkRepeats(cmd, args)); err != nil {
			return err
		}
		status = exitFailed
		return nil
	}
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(stderr, "turnload:", argumentSecrets(args).Hide(err.Error()))
	if status == exitUsage {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
	}
	exit, marked := errors.AsType[*exitError](err)
	if marked && (exit.status == exitFailed || ctx.Err() == nil) {
		return exit.status
	}
	if ctx.Err() != nil {
		return exitInterrupted
	}
	return status
}

const version = "0.1.0"

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "turnload",
		Short: "Closed-loop agent load for LLM servers",
		Long: `turnload plays agent sessions against an LLM cluster: turns in strict sequence,
prompts that grow, real replies fed back. It tells how many sessions a second
the cluster holds, where cache reuse is lost, and whether a change helped.`,
		Example: `  turnload srr --rate 2 --duration 15s    # built-in workload and simulator
  turnload replay trace.jsonl --endpoint http://127.0.0.1:8000`,
		Version:       version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(
		newSRRCommand(), newReplayCommand(), newSearchCommand(), newSizeCommand(), newSweepCommand(), newMergeCommand(), newReportCommand(), newCompareCommand(),
		newTraceCommand(), newSimCommand(), newFitCommand(), newChildCommand(), newProxyCommand(), newRecordCommand(), newProbeCommand(),
	)
	return root
}
