package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
	"github.com/turnload/turnload/trace"
)

// partFlags read a trace, or a part or copies of it, for a command that plays nothing.
type partFlags struct {
	readFlags
	span   spanFlags
	copies int
}

func (f *partFlags) register(set *pflag.FlagSet) {
	f.span.register(set)
	set.IntVar(&f.copies, "copies", 1, "use `N` independent copies of the trace, at slightly shifted times")
	f.readFlags.register(set)
}

func (f *partFlags) open(ctx context.Context, path string) (*trace.Trace, error) {
	if err := inRange(f.flags, "copies", f.copies, 1, maxCopiedTurns); err != nil {
		return nil, usage(err)
	}
	whole, err := f.readFlags.open(ctx, path)
	if err != nil {
		return nil, err
	}
	part, err := f.span.apply(new(run.Spec), workload.Reveal(whole))
	if err != nil {
		return nil, usage(err)
	}
	t := workload.Hide[trace.Trace](part)
	if f.copies > 1 {
		one := t
		t, err = unlessStopped(ctx, func() (*trace.Trace, error) { return copiesOf(one, f.copies) })
	}
	if err != nil {
		return nil, usage(err)
	}
	workload.Reveal(t).Edited = false // a file can hold whole sessions with their recorded lengths and waits
	return t, nil
}

// maxCopiedTurns bounds what --copies makes. A turn takes some hundred bytes.
const maxCopiedTurns = 10_000_000

func copiesOf(t *trace.Trace, count int) (*trace.Trace, error) {
	one := workload.Reveal(t)
	if turns := one.Totals().Requests; turns > maxCopiedTurns/count {
		return nil, fmt.Errorf("--copies %d of %s would be over %s; take a part, with --from and --to",
			count, units.Counted(turns, "request"), units.Count(maxCopiedTurns))
	}
	all := one.Copies(count)
	all.Notes = append(slices.Clone(all.Notes),
		fmt.Sprintf("%d copies, spread over %v, which share only the system prompt", count, one.CopyShift().Round(time.Millisecond)))
	return workload.Hide[trace.Trace](all), nil
}
