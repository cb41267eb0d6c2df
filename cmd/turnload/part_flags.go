package main

import (
	"context"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/workload"
)

// partFlags read a trace, or a part or copies of it, for a command that plays nothing.
type partFlags struct {
	readFlags
	period workload.Period
	copies int
}

func (f *partFlags) register(set *pflag.FlagSet) {
	registerPeriod(set, &f.period)
	set.IntVar(&f.copies, "copies", 1, "use `N` independent copies of the trace, at slightly shifted times")
	f.readFlags.register(set)
}

func (f *partFlags) open(ctx context.Context, path string) (*workload.Trace, error) {
	if err := inRange(f.flags, "copies", f.copies, 1, workload.MaxCopiedTurns); err != nil {
		return nil, usage(err)
	}
	t, err := f.readFlags.open(ctx, path)
	if err != nil {
		return nil, err
	}
	if t, err = f.period.Cut(t, false); err != nil {
		return nil, usage(err)
	}
	t, err = unlessStopped(ctx, func() (*workload.Trace, error) { return t.Copies(f.copies) })
	return t, usage(err)
}

func registerPeriod(set *pflag.FlagSet, p *workload.Period) {
	set.Var(&p.From, "from", "use the trace from this `time`: a date such as 2026-12-22T09:00 (UTC unless it has a zone), or a duration from its start")
	set.Var(&p.To, "to", "and up to this `time`")
}
