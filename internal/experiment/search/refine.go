package search

import (
	"context"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/capacity"
)

const (
	// virtualTrials is how many trials a virtual search makes if it has no budget.
	virtualTrials = 24
	// mostTrials ends a search whatever its budget. By then more would add little.
	mostTrials = 200
	// safeBelow is how far under the edge a trial seldom fails, as a logarithm of the load.
	safeBelow = 0.4
	// mostGapTrials are made between a failure and a load with too few requests, until one passes.
	mostGapTrials = 4
)

// refine makes further trials until the interval is narrow enough, or none is left. A virtual search
// makes several at once; how many does not depend on the machine, so that a seed gives one result.
func (s *search) refine(ctx context.Context) error {
	if err := s.tryGap(ctx); err != nil {
		return err
	}
	r := &s.result
	for first := true; ; first = false {
		s.record.estimate(r)
		left := s.trialsLeft()
		if left <= 0 || r.FailValue == nil || r.Estimate == nil || *r.High <= *r.Low*(1+float64(s.Tolerance)) {
			return nil
		}
		if s.Budget > 0 {
			left = min(left, int((s.Budget-s.record.Spent)/s.base.Length()))
		}
		count := 1
		if s.base.Virtual {
			count = min(max(left/3, 1), 8)
		}
		if err := s.runTrials(ctx, s.aroundEdge(count, first)...); err != nil {
			return err
		}
	}
}

// trialsLeft leaves the budget's time aside.
func (s *search) trialsLeft() int {
	switch made := len(s.result.Trials); {
	case s.side != "":
		return s.mostTrials - made
	case s.Budget == 0:
		return virtualTrials - made
	default:
		return mostTrials - made
	}
}

// tryGap looks for a first pass between a failure and a load that had too few requests for a verdict.
func (s *search) tryGap(ctx context.Context) error {
	r := &s.result
	for tried := 0; tried < mostGapTrials && !r.AnyPassed(); tried++ {
		s.record.estimate(r)
		tooFew := r.TooFew()
		if s.trialsLeft() <= 0 || r.FailValue == nil || tooFew == nil {
			break
		}
		if err := s.runTrials(ctx, s.axis().Nearest(math.Sqrt(s.axis().Load(tooFew.Value)*s.axis().Load(*r.FailValue)))); err != nil {
			return err
		}
	}
	return nil
}

// aroundEdge returns values where the edge may be, on both sides of it so that they show the slope too.
func (s *search) aroundEdge(count int, first bool) []float64 {
	r := &s.result
	edge := r.Edge()
	centre := edge.Quantile(0.5)
	step := max(0.15, edge.Quantile(0.7)-centre)
	levels := make([]float64, count)
	for i := range levels {
		levels[i] = centre + step*[]float64{0, 1, -0.5, 0.5, -1}[(len(r.Trials)+i)%5]
	}
	// Any trial near the edge may fail by chance, and the result needs a pass below all failures.
	lightest, _ := s.loadBounds()
	switch failed := s.axis().Load(*r.FailValue); {
	case failed > lightest && !slices.ContainsFunc(r.Trials, func(t capacity.Trial) bool { return s.axis().Load(t.Value) < failed }):
		levels[0] = min(centre, math.Log(failed)) - safeBelow
	case first && !slices.ContainsFunc(r.Trials, func(t capacity.Trial) bool { return t.Level < centre-safeBelow }):
		levels[0] = centre - safeBelow
	}
	values := make([]float64, count)
	for i, level := range levels {
		values[i] = min(max(s.axis().Nearest(math.Exp(level)), s.Min), s.Max)
	}
	return values
}
