package main

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload/describe"
)

func newTraceCapCommand() *cobra.Command {
	var (
		read     traceReader
		out      traceOutput
		maxTurns int
		asJSON   bool
	)
	cmd := &cobra.Command{
		Use:   "cap TRACE -o OUT",
		Short: "Keep the first turns of each session",
		Long: `cap keeps each session's first turns, and the subagents that those launch, so that
a few long sessions no longer carry most of the load. Native, Bailian and Mooncake
rows are written unchanged and in their order; other formats come out native.
OUT appears whole or not at all, and may be TRACE.`,
		Example: "  turnload trace cap trace.jsonl -o capped.jsonl.zst --max-turns 8",
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if maxTurns < 1 {
				return usagef("--max-turns must be at least 1, not %d", maxTurns)
			}
			if err := read.Resolve(os.Getenv); err != nil {
				return usage(err)
			}
			result, err := formats.Cap(cmd.Context(), out.path, args[0], maxTurns, read.Trace.Reading)
			if errors.Is(err, files.ErrWrite) {
				return err
			} else if err != nil {
				return usage(err)
			}
			printTraceNotes(cmd, result.Notes)
			if asJSON {
				return printJSON(out.results(cmd), result)
			}
			printCapResult(out.results(cmd), result.Before, result.After)
			return nil
		},
	}
	out.register(cmd)
	cmd.Flags().IntVar(&maxTurns, "max-turns", 8, "`turns` to keep of each session")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the counts as JSON")
	read.register(cmd.Flags(), "from", "to", "copies", "only-model", "users", "trace-users")
	return cmd
}

func printCapResult(w io.Writer, before, after describe.Size) {
	table := units.Table{Columns: []units.Column{{Width: 14, Text: true}, {Gap: 1, Width: 16}}}
	counts := func(name string, before, after int64) { table.Add(name, units.Count(before), units.Count(after)) }
	table.Add("", "before", "after")
	table.Add("sessions", countOrNone(before.Sessions), countOrNone(after.Sessions))
	if before.Subagents > 0 {
		counts("subagents", int64(before.Subagents), int64(after.Subagents))
	}
	counts("requests", int64(before.Requests), int64(after.Requests))
	counts("input tokens", before.InputTokens, after.InputTokens)
	counts("output tokens", before.OutputTokens, after.OutputTokens)
	fmt.Fprint(w, &table)
}
