package main

import (
	"context"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/internal/workload/describe"
)

func newTraceCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "trace",
		Short: "Describe, cap, convert and synthesize traces, and size a cache for one",
		Long: `A trace gives each request's lengths, time and prefix structure. turnload reads
its native format and those of Bailian, Mooncake, AIPerf, Weka, Dynamo, TraceLab,
Azure, BurstGPT, Vidur, RAGPulse and vllm bench serve, plain or as gzip or zstd,
from a file, a folder or "-". --map reads any other CSV or JSON Lines file.
Recordings, the log folders of Claude Code, Codex, pi and OpenCode, LiteLLM's
logs and OpenTelemetry spans are traces too.`,
		Example: `  turnload trace stats trace.jsonl
  turnload trace stats ~/.claude/projects
  turnload trace cap trace.jsonl -o capped.jsonl.zst`,
		// Without these, cobra takes a mistyped subcommand for a request for help.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(newTraceStatsCommand(), newTraceCacheCommand(), newTraceCapCommand(), newTraceConvertCommand(), newTraceSynthCommand())
	return cmd
}

// A traceOutput is the file that a trace command writes.
type traceOutput struct{ path string }

func (o *traceOutput) register(cmd *cobra.Command) {
	cmd.Flags().StringVarP(&o.path, "out", "o", "", "`file` to write, compressed if it ends in .gz or .zst; - is stdout (required)")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if o.path == "" {
			return usagef("name the file to write with -o, or -o - for stdout")
		}
		return nil
	}
}

// results returns where the command's figures go: stdout, unless the trace does.
func (o *traceOutput) results(cmd *cobra.Command) io.Writer {
	if o.path == "-" {
		return cmd.ErrOrStderr()
	}
	return cmd.OutOrStdout()
}

// save writes a trace in the native format and says what it holds.
func (o *traceOutput) save(cmd *cobra.Command, t *workload.Trace) error {
	printTraceNotes(cmd, t.Notes)
	if err := formats.Save(cmd.Context(), o.path, t); err != nil {
		return err
	}
	size := describe.SizeOf(t)
	fmt.Fprintf(o.results(cmd), "wrote %s: sessions %s, subagents %s, requests %s\n",
		o.path, countOrNone(size.Sessions), units.Count(size.Subagents), units.Count(size.Requests))
	return nil
}

func printTraceNotes(cmd *cobra.Command, notes []string) {
	for _, note := range notes {
		fmt.Fprintln(cmd.ErrOrStderr(), "note:", note)
	}
}

func countOrNone(count *int) string {
	if count == nil {
		return "none"
	}
	return units.Count(*count)
}

// traceReader reads a trace, or a part or copies of it, for a command that plays nothing.
type traceReader struct{ setup.Setup }

func (r *traceReader) register(set *pflag.FlagSet, leftOut ...string) {
	r.Setup = setup.New(setup.Reading)
	addSetupFlags(set, &r.Setup, leftOut...)
}

// open gives up when ctx ends.
func (r *traceReader) open(ctx context.Context, path string) (*workload.Trace, error) {
	if err := r.Resolve(os.Getenv); err != nil {
		return nil, usage(err)
	}
	r.Trace.Path = path
	t, err := r.OpenTrace(ctx)
	if err == nil {
		whole := t
		t, err = unlessStopped(ctx, func() (*workload.Trace, error) { return r.Edit(whole) })
	}
	return t, usage(err)
}
