package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/workload"
)

func newReplayCommand() *cobra.Command {
	var flags replayFlags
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
		Args: func(cmd *cobra.Command, args []string) error {
			switch shaped := flags.workload.shape.given(); {
			case shaped && len(args) > 0:
				return errors.New("--input-len and --output-len stand in for a trace; give one or the other")
			case len(args) == 0 && !shaped && !cmd.Flags().Changed("concurrency"):
				return errors.New("name a trace, or give --concurrency to play the built-in workload")
			}
			return cobra.MaximumNArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			spec, err := flags.load(cmd.Context(), args)
			if err != nil {
				return err
			}
			return runLoad(cmd, spec, flags.asJSON)
		},
	}
	flags.register(cmd.Flags())
	underHeading(cmd.Flags(), "More than one machine", flags.shard.register)
	showHeadings(cmd)
	return cmd
}

type replayFlags struct {
	loadFlags
	dispatch    string
	concurrency int
	warmStart   bool
}

func (f *replayFlags) register(set *pflag.FlagSet) {
	x := &f.workload.transform
	underHeading(set, "Load", func(set *pflag.FlagSet) {
		set.StringVar(&f.dispatch, "dispatch", string(session.DispatchThink), "think waits the recorded time after each turn; timestamp holds turns to their recorded times")
		set.Float64Var(&x.Speed, "speed", 1, "divide all recorded times by this")
		set.IntVar(&f.workload.copies, "copies", 1, "play `N` independent copies of the trace, at slightly shifted times")
		set.IntVar(&f.concurrency, "concurrency", 0, "keep `N` sessions going, whatever their recorded starts")
		set.BoolVar(&f.warmStart, "warm-start", false, "with --concurrency, begin the first sessions part of the way through, and prime their contexts (default: if a cold start would leave the prompts of --duration short)")
		set.IntVar(&x.Sessions, "sessions", 0, "play only the first `N` sessions; with --input-len, send N requests (default: 10 a slot)")
		f.window.register(set, 0)
	})
	f.loadFlags.register(set)
}

func (f *replayFlags) check(mode session.Dispatch) error {
	x, shaped := &f.workload.transform, f.workload.shape.given()
	errs := []error{
		inRange(f.set, "speed", x.Speed, 1e-6, 1e12),
		inRange(f.set, "concurrency", f.concurrency, 1, session.MaxConcurrency),
		inRange(f.set, "sessions", x.Sessions, 1, math.MaxInt32),
	}
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	refuse(mode != session.DispatchThink && mode != session.DispatchTimestamp, "--dispatch must be think or timestamp, not %q", f.dispatch)
	refuse(f.warmStart && f.concurrency == 0, "--warm-start needs --concurrency; at recorded times, --from joins the sessions that are under way")
	refuse(shaped && f.concurrency == 0, "--input-len and --output-len give no times; add --concurrency, or use 'turnload srr --rate'")
	refuse(shaped && x.Sessions > synth.MaxShapeRequests, "with --input-len, --sessions must be at most %d; --duration has no such limit", synth.MaxShapeRequests)
	return errors.Join(errs...)
}

// load validates the flags, and only then reads the trace, which args name if they are not empty.
func (f *replayFlags) load(ctx context.Context, args []string) (run.Spec, error) {
	mode := session.Dispatch(strings.ToLower(f.dispatch))
	spec, err := f.spec(append([]string{folder.CommandReplay}, args...), f.check(mode))
	if err != nil {
		return spec, err
	}
	spec.Player.Dispatch, spec.Player.Concurrency, spec.WarmStart = mode, f.concurrency, f.warmStart
	f.workload.cutsSessions = f.concurrency == 0
	f.workload.shape.requests = cmp.Or(f.workload.transform.Sessions, min(10*f.concurrency, synth.MaxShapeRequests))
	var t *workload.Trace
	if len(args) > 0 {
		t, err = f.workload.read.open(ctx, args[0])
	} else if !f.workload.shape.given() {
		t, err = f.workload.open(ctx, "")
	}
	if err != nil {
		return spec, err
	}
	return f.finish(ctx, spec, t)
}
