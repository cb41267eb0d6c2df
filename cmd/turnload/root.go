package main

import "github.com/spf13/cobra"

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
	// Load.
	root.AddCommand(newSRRCommand(), newReplayCommand(), newSearchCommand(), newSweepCommand(), newMergeCommand())

	// Results.
	root.AddCommand(newReportCommand(), newCompareCommand())

	// Traces.
	root.AddCommand(newTraceCommand())

	// Simulator.
	root.AddCommand(newSimCommand(), newFitCommand(), newChildCommand())

	// Proxy.
	root.AddCommand(newProxyCommand(), newRecordCommand())

	// Probe.
	root.AddCommand(newProbeCommand())

	return root
}
