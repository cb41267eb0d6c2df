package main

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/workload"
)

// shapeFlags stand in for a trace: single requests of one shape, which share nothing.
type shapeFlags struct {
	set *pflag.FlagSet
	synth.Shape
	// requests is how many the trace has, if more than one.
	requests int
}

func (f *shapeFlags) register(set *pflag.FlagSet) {
	f.set = set
	set.IntVar(&f.Input, "input-len", 0, "in place of a trace, send single requests of so many prompt `tokens` (also --isl)")
	set.IntVar(&f.Output, "output-len", 0, "and so many reply `tokens` (also --osl)")
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		return pflag.NormalizedName(cmp.Or(map[string]string{"isl": "input-len", "osl": "output-len"}[name], name))
	})
}

func (f *shapeFlags) given() bool { return f.set.Changed("input-len") || f.set.Changed("output-len") }

func (f *shapeFlags) check() error {
	if !f.given() {
		return nil
	}
	errs := []error{
		inRange(f.set, "input-len", f.Input, 1, workload.MaxTokens),
		inRange(f.set, "output-len", f.Output, 1, workload.MaxTokens),
	}
	if f.set.Changed("input-len") != f.set.Changed("output-len") {
		errs = append(errs, errors.New("give both --input-len and --output-len"))
	}
	for _, name := range []string{"trace", "from", "to", "copies"} {
		if f.set.Changed(name) {
			errs = append(errs, fmt.Errorf("--input-len and --output-len stand in for a trace, so --%s does not apply", name))
		}
	}
	return errors.Join(errs...)
}
