package run

import (
	"context"
	"errors"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/workload"
)

// Resolve resolves the set-up of a run. To the faults in that it adds those of its targets and its folder.
func Resolve(s *setup.Setup, getenv func(string) string) error {
	err := errors.Join(s.Resolve(getenv), verdict.CheckTargets(s.Targets))
	if s.Out != "" {
		err = errors.Join(err, folder.CheckFree(s.Out))
	}
	return err
}

// Traces loads the traces of runs. Those that read or play one alike share it, so that
// the memory of a sweep does not grow with its cells. The zero value is ready.
type Traces struct{ loaded []loadedTrace }

type loadedTrace struct {
	setup         setup.Setup
	whole, played *workload.Trace
}

// Load loads the trace of a resolved set-up, and settles what depends on it.
func (t *Traces) Load(ctx context.Context, s setup.Setup) (_ Spec, err error) {
	var loaded loadedTrace
	for _, earlier := range t.loaded {
		if s.OpensAs(&earlier.setup) {
			loaded.whole = earlier.whole
			if s.EditsAs(&earlier.setup) {
				loaded.played, s.UsersDay = earlier.played, earlier.setup.UsersDay
			}
		}
	}
	if loaded.whole == nil {
		loaded.whole, err = s.OpenTrace(ctx)
	}
	if err == nil && loaded.played == nil {
		loaded.played, err = s.Edit(loaded.whole)
	}
	if err != nil {
		return Spec{}, err
	}
	loaded.setup = s
	t.loaded = append(t.loaded, loaded)

	spec := Spec{Setup: s, Workload: loaded.played}
	spec.UseTrace(spec.Workload)
	if !spec.IsGiven("warm-start") {
		spec.WarmStart = spec.needsWarmStart()
	}
	return spec, nil
}
