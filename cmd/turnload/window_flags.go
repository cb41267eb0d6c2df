package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/turnload/turnload/metrics"
)

// windowFlags give the lengths of a run's phases.
type windowFlags struct {
	set     *pflag.FlagSet
	lengths metrics.Windows
}

// register takes the default of --duration; at 0 a run lasts until its sessions are done.
func (f *windowFlags) register(set *pflag.FlagSet, duration time.Duration) {
	f.set = set
	set.DurationVar(&f.lengths.Steady, "duration", duration, "length of the steady window, which the figures cover")
	set.DurationVar(&f.lengths.Warmup, "warmup", 0, "load before it (default: a fifth of --duration, at most 1m)")
	set.DurationVar(&f.lengths.Drain, "drain", 0, "time after it for live sessions to go on (default: as for --warmup)")
}

func (f *windowFlags) windows() (metrics.Windows, error) {
	w := f.lengths
	usual := min(w.Steady/5, time.Minute).Truncate(time.Millisecond)
	if !f.set.Changed("warmup") {
		w.Warmup = usual
	}
	if !f.set.Changed("drain") {
		w.Drain = usual
	}
	var drainErr error
	if w.Steady == 0 && w.Drain > 0 && !f.set.Changed("duration") {
		drainErr = errors.New("--drain needs --duration; without it a replay lasts until every session is done")
	}
	return w, errors.Join(
		drainErr,
		inRange(f.set, "duration", w.Steady, time.Millisecond, longestTime),
		inRange(f.set, "warmup", w.Warmup, 0, longestTime),
		inRange(f.set, "drain", w.Drain, 0, longestTime),
	)
}
