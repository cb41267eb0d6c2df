package main

import (
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/workload"
)

func newTraceSynthCommand() *cobra.Command {
	var (
		options synth.Options
		out     traceOutput
	)
	shape := synthShapeFlags(&options)
	cmd := &cobra.Command{
		Use:   "synth -o OUT",
		Short: "Write a synthetic agent workload",
		Long: `synth writes a synthetic workload in the native format. With no other flag it is
the built-in workload, and replays exactly as that does with the same seed.

The workload profile "agent" is small and quick. "claude-code" follows recorded
Claude Code sessions, with their long contexts, compaction and subagents. A flag
that is left out takes the profile's value; those of "agent" are shown.`,
		Example: `  turnload trace synth -o agent.jsonl --sessions 200 --turns 20
  turnload trace synth --profile claude-code --max-context 131072 -o claude.jsonl.zst`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// To the library 0 means the profile's value, which is not what a user who types it wants.
			var zero error
			shape.VisitAll(func(flag *pflag.Flag) {
				if value := flag.Value.String(); flag.Changed && (value == flag.DefValue || value[0] == '-') {
					zero = usagef("--%s must be above 0", flag.Name)
				}
			})
			if zero != nil {
				return zero
			}
			t, err := unlessStopped(cmd.Context(), func() (*workload.Trace, error) { return synth.Agents(options) })
			if err != nil {
				return usage(err)
			}
			return out.save(cmd, t)
		},
	}
	out.register(cmd)
	cmd.Flags().StringVar(&options.Profile, "profile", "agent", "`name` of the workload profile: agent or claude-code")
	cmd.Flags().Uint64Var(&options.Seed, "seed", 42, "fixes every draw")
	cmd.Flags().AddFlagSet(shape)
	return cmd
}

func synthShapeFlags(o *synth.Options) *pflag.FlagSet {
	flags := pflag.NewFlagSet("shape", pflag.ContinueOnError)
	flags.IntVar(&o.Sessions, "sessions", 0, "top-level sessions (1000)")
	flags.Float64Var(&o.Rate, "rate", 0, "sessions that start in a second, for replay (1)")
	flags.IntVar(&o.SystemPrompt, "system-prompt", 0, "`tokens` that all sessions share (2048)")
	flags.IntVar(&o.FirstMessage, "first-message", 0, "median `tokens` that a first prompt adds to those (1000)")
	flags.Float64Var(&o.Turns, "turns", 0, "mean turns in a session (7)")
	flags.IntVar(&o.MaxTurns, "max-turns", 0, "most turns in a session (40, and more as --turns grows)")
	flags.IntVar(&o.NewTokens, "new-tokens", 0, "mean `tokens` that a turn adds besides the last reply (400)")
	flags.IntVar(&o.Output, "output-tokens", 0, "mean `tokens` in a reply (60)")
	flags.DurationVar(&o.Think, "think", 0, "mean time from a reply to the next turn (1.5s)")
	flags.IntVar(&o.MaxContext, "max-context", 0, "`tokens` of prompt and reply at which a session compacts its history (30000)")
	return flags
}
