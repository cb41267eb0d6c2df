package run

import (
	"fmt"
	"slices"
	"sort"

	"github.com/turnload/turnload/internal/client"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/workload"
)

// FitContext compacts the sessions that outgrow a context limit (0 for none), unless the set-up skips their turns.
func (s *Spec) FitContext(limit int) {
	if !s.SkipOverlong {
		s.Workload = s.Workload.Compacted(limit)
	}
}

// servedModels returns where --model-map sends each of the trace's models, or nil. The first pair that matches counts.
func (s *Spec) servedModels(found client.Discovery) ([]workload.Served, error) {
	if len(s.ModelMap) == 0 {
		return nil, nil
	}
	served := make([]workload.Served, 1+len(s.Workload.Models))
	for _, pair := range slices.Backward(s.ModelMap) {
		glob, name := setup.SplitModelPair(pair)
		matches, err := s.Workload.MatchModels(glob)
		if err != nil {
			return nil, fmt.Errorf("%w: --model-map: %w", ErrRefused, err)
		}
		for model := range matches {
			if matches[model] {
				served[model] = workload.Served{Name: name, Limit: found.Limits[name]}
			}
		}
	}
	return served, nil
}

// fitServer gives the trace the models and the context limits of the server that it is about to meet.
func (s *Spec) fitServer(found client.Discovery) error {
	served, err := s.servedModels(found)
	if served != nil && s.Workload.Served == nil {
		s.Workload = s.Workload.Edit(func(t *workload.Trace) { t.Served = served })
	}
	s.FitContext(found.Config.MaxContext)
	return err
}

// checkFit refuses a run that would skip many turns, even with its sessions compacted.
func (s Spec) checkFit(contextLimit int) error {
	s.FitContext(contextLimit)
	w := s.Workload
	overlong, totals := w.Excess(contextLimit), w.Totals()
	if float64(overlong.Turns) <= setup.MaxOverlong*float64(totals.Requests) || (s.SkipOverlong && overlong.Turns < totals.Requests) {
		return nil
	}
	orSkip := ", and --skip-overlong leaves them out"
	if overlong.Turns == totals.Requests {
		orSkip = "" // nothing would be sent
	}
	fitting := 1 + sort.Search(workload.MaxTokens, func(i int) bool {
		shrunk := *w
		shrunk.Shrink = i + 1
		return shrunk.Overlong(contextLimit) == 0
	})
	return fmt.Errorf("%w: %s of %s (%s) exceed the context limit of %s tokens; --shrink %d fits them all%s",
		ErrRefused, units.Count(overlong.Turns), units.Counted(totals.Requests, "turn"), units.Percent(float64(overlong.Turns)/float64(totals.Requests)),
		units.Count(contextLimit), fitting, orSkip)
}

// checkTasks refuses a limit on the slowdown that no task could be held to.
func (s *Spec) checkTasks() error {
	w := s.Workload
	why := "no whole task of " + w.Name + " has a recorded duration"
	switch {
	case !s.Targets.JudgesTasks() || w.HasTimedTask():
		return nil
	case !w.HasTasks():
		why = w.Name + " does not tell where tasks start"
	case w.Shrink > 1 || w.MaxOutput > 0:
		why = "no whole task has a recorded duration that still holds under --shrink or --max-output"
	}
	return fmt.Errorf("%w: --slo-task-slowdown cannot be judged, as %s", ErrRefused, why)
}
