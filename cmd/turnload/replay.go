package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
)

func newReplayCommand() *cobra.Command {
	var (
		flags       loadFlags
		dispatch    string
		concurrency int
	)
	x := &flags.workload.transform
	cmd := &cobra.Command{
		Use:   "replay TRACE",
		Short: "Play a trace's sessions at their recorded times",
		Long: `replay starts each session of a trace at its recorded time, or as soon as one of
--concurrency places is free, and plays its turns in strict sequence. TRACE is a
file, a folder or -. Without --duration the run lasts until every session is done.`,
		Example: `  turnload replay trace.jsonl --endpoint http://127.0.0.1:9300
  turnload replay sessions/ --concurrency 16 --max-think 10s --duration 10m --endpoint http://127.0.0.1:8000`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			mode := session.Dispatch(strings.ToLower(dispatch))
			var dispatchErr error
			if mode != session.DispatchThink && mode != session.DispatchTimestamp {
				dispatchErr = fmt.Errorf("--dispatch must be think or timestamp, not %q", dispatch)
			}
			spec, err := flags.spec([]string{folder.CommandReplay, args[0]}, dispatchErr,
				inRange(flags.set, "speed", x.Speed, 1e-6, 1e12),
				inRange(flags.set, "concurrency", concurrency, 1, session.MaxConcurrency),
				inRange(flags.set, "sessions", x.Sessions, 1, math.MaxInt32))
			if err != nil {
				return err
			}
			spec.Player.Dispatch, spec.Player.Concurrency = mode, concurrency
			t, err := flags.workload.read.open(cmd.Context(), args[0])
			if err == nil {
				err = flags.workload.apply(&spec, t)
			}
			if err != nil {
				return err
			}
			return runLoad(cmd, spec, flags.asJSON)
		},
	}
	underHeading(cmd.Flags(), "Load", func(set *pflag.FlagSet) {
		set.StringVar(&dispatch, "dispatch", string(session.DispatchThink), "think waits the recorded time after each turn; timestamp holds turns to their recorded times")
		set.Float64Var(&x.Speed, "speed", 1, "divide all recorded times by this")
		set.IntVar(&concurrency, "concurrency", 0, "keep `N` sessions going, whatever their recorded starts")
		set.IntVar(&x.Sessions, "sessions", 0, "play only the first `N` sessions")
		flags.window.register(set, 0)
	})
	flags.register(cmd.Flags())
	underHeading(cmd.Flags(), "More than one machine", flags.shard.register)
	showHeadings(cmd)
	return cmd
}
