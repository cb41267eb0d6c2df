package main

import (
	"context"
	"errors"
	"math"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/workload"
)

// workloadFlags say how a trace is read and played.
type workloadFlags struct {
	set                  *pflag.FlagSet
	read                 readFlags
	period               workload.Period
	cutsSessions         bool
	shape                shapeFlags
	copies               int // a flag of replay alone
	transform            workload.Transform
	thinkScale           float64
	seed                 int64
	salt                 string
	maxRequestRate       float64
	noFeed, skipOverlong bool
}

func (f *workloadFlags) register(set *pflag.FlagSet) {
	f.set = set
	x := &f.transform
	set.Int64Var(&f.seed, "seed", 42, "fixes the arrival times and the draws")
	set.StringVar(&f.salt, "salt", "", "fixes the tokens and the ids (default: new each run, so that no run warms the next)")
	set.Float64Var(&f.thinkScale, "think-scale", 1, "multiply every wait between turns; 0 sends turns back to back")
	set.DurationVar(&x.MaxThink, "max-think", 0, "cap every wait between turns (default: no cap)")
	set.IntVar(&x.MaxTurns, "max-turns", 0, "play only the first `N` turns of each session")
	set.IntVar(&x.Shrink, "shrink", 1, "divide all lengths by `N`, keeping the prefix structure")
	set.IntVar(&x.MaxOutput, "max-output", 0, "cap replies at `N` tokens; 1 measures prefill alone")
	set.IntVar(&x.SharedPrefix, "shared-prefix", 0, "make the first `N` tokens common to all prompts")
	set.BoolVar(&f.noFeed, "no-feed-replies", false, "build prompts from the hash ids alone, without the server's real replies")
	set.BoolVar(&f.skipOverlong, "skip-overlong", false, "run even if over 5% of the turns exceed the context limit")
	set.Float64Var(&f.maxRequestRate, "max-request-rate", 0, "safety cap on requests a second (default: no cap)")
	registerPeriod(set, &f.period)
	f.shape.register(set)
	f.read.register(set)
	blockSize := set.Lookup("block-size")
	set.Var(blockSize.Value, "trace-block-size", blockSize.Usage)
	blockSize.Usage = "short for --trace-block-size or, without a trace, for --engine-block-size: so many `tokens`"
}

func (f *workloadFlags) check() error {
	x := f.transform
	_, readErr := f.read.options()
	return errors.Join(
		readErr,
		f.shape.check(),
		inRange(f.set, "copies", f.copies, 1, workload.MaxCopiedTurns),
		notEmpty(f.set, "salt"),
		inRange(f.set, "think-scale", f.thinkScale, 0, 1e6),
		inRange(f.set, "max-think", x.MaxThink, 0, longestTime),
		inRange(f.set, "max-turns", x.MaxTurns, 1, math.MaxInt32),
		inRange(f.set, "shrink", x.Shrink, 1, workload.MaxTokens),
		inRange(f.set, "max-output", x.MaxOutput, 1, workload.MaxTokens),
		inRange(f.set, "shared-prefix", x.SharedPrefix, 0, workload.MaxTokens),
		inRange(f.set, "max-request-rate", f.maxRequestRate, 0.001, 1e9),
	)
}

// open loads a trace, or makes the built-in workload if path is empty.
func (f *workloadFlags) open(ctx context.Context, path string) (*workload.Trace, error) {
	if path == "" {
		return synth.BuiltIn()
	}
	return f.read.open(ctx, path)
}

// apply puts a trace, transformed, and the way to play it into a spec.
func (f *workloadFlags) apply(spec *run.Spec, t *workload.Trace) (err error) {
	spec.Transform = f.transform
	spec.Transform.ThinkScale = new(f.thinkScale)
	if f.set.Changed("max-think") && f.transform.MaxThink == 0 {
		spec.Transform.ThinkScale = new(0.0) // to a Transform, 0 is no cap
	}
	spec.Seed, spec.SkipOverlong = f.seed, f.skipOverlong
	spec.Player.Salt, spec.Player.NoFeedReplies, spec.Player.MaxRequestRate = f.salt, f.noFeed, f.maxRequestRate
	if f.shape.given() {
		t, err = f.shape.Trace(context.Background(), f.shape.requests)
	}
	if err == nil {
		t, err = f.period.Cut(t, f.cutsSessions)
	}
	if err == nil {
		t, err = spec.Transform.Apply(t)
	}
	if err == nil {
		t, err = t.Copies(f.copies)
	}
	if err != nil {
		return usage(err)
	}
	spec.Trace, spec.From, spec.To = t, t.From, t.To
	if f.copies > 1 {
		spec.Copies = f.copies
	}
	f.growPool(spec)
	return nil
}
