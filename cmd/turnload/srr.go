package main

import (
	"context"
	"errors"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/workload"
)

// The session rates that a run may ask for.
const (
	lowestRate  = 1e-6
	highestRate = 1e6
)

func newSRRCommand() *cobra.Command {
	var flags srrFlags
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
		RunE: func(cmd *cobra.Command, _ []string) error {
			spec, err := flags.load(cmd.Context(), flags.workload.open, flags.checkRate())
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

// srrFlags are the flags of srr, which search and the cells of a sweep take too.
type srrFlags struct {
	loadFlags
	rate      float64
	stages    []string
	trace     string
	warmStart bool
}

func (f *srrFlags) register(set *pflag.FlagSet) {
	underHeading(set, "Load", func(set *pflag.FlagSet) {
		set.Float64Var(&f.rate, "rate", 0, "`sessions` that start in a second")
		f.window.register(set, 5*time.Minute)
		set.StringArrayVar(&f.stages, "stage", nil, "a part of the steady window, as `RATE:DURATION`, in place of --rate and --duration; repeatable")
		set.StringVar(&f.trace, "trace", "", "`path` of a trace: a file, a folder or - (default: the built-in workload)")
		set.BoolVar(&f.warmStart, "warm-start", false, "begin with the sessions that would already be under way, and prime their contexts (default: if a cold start would carry under 90% of the load)")
	})
	f.loadFlags.register(set)
}

func (f *srrFlags) checkRate() error {
	if len(f.stages) > 0 {
		return nil // load checks them
	}
	if !f.set.Changed("rate") {
		return errors.New("--rate is required: the sessions that start in a second")
	}
	return inRange(f.set, "rate", f.rate, lowestRate, highestRate)
}

// applyStages has any --stage stand in for --rate and --duration.
func (f *srrFlags) applyStages() (stages []folder.Stage, err error) {
	if len(f.stages) == 0 {
		return nil, nil
	}
	if f.set.Changed("rate") || f.set.Changed("duration") {
		return nil, errors.New("--stage gives the rates and the duration; leave out --rate and --duration")
	}
	stages, f.rate, f.window.lengths.Steady, err = parseStages(f.stages)
	return stages, err
}

// load validates the flags, and only then has open read the trace.
func (f *srrFlags) load(ctx context.Context, open func(context.Context, string) (*workload.Trace, error), own ...error) (run.Spec, error) {
	stages, stagesErr := f.applyStages()
	spec, err := f.spec([]string{folder.CommandSRR}, append(own, stagesErr, notEmpty(f.set, "trace"))...)
	if err != nil {
		return spec, err
	}
	spec.Rate, spec.Stages, spec.WarmStart = f.rate, stages, f.warmStart
	t, err := open(ctx, f.trace)
	if err != nil {
		return spec, err
	}
	return f.finish(ctx, spec, t)
}
