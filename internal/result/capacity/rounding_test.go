package capacity

import (
	"math"
	"testing"

	"github.com/turnload/turnload/internal/setup"
)

// aroundEdge returns a concluded search whose trials lie around an edge at that value of the setting.
func aroundEdge(vary setup.Vary, edge float64, values ...float64) *Search {
	s := search(nil)
	s.Vary = vary
	for _, value := range values {
		trial := cubic(setup.Axis{Vary: vary}.Load(value)/setup.Axis{Vary: vary}.Load(edge), 0)
		trial.Value, trial.Level = value, math.Log(setup.Axis{Vary: vary}.Load(value))
		s.Trials = append(s.Trials, trial)
	}
	s.Conclude(func(float64) float64 { return 0 })
	return s
}

func TestCountsAreRoundedToTheSafeSide(t *testing.T) {
	// 4.3 workers would just do, so 4 do not.
	if s := aroundEdge(setup.VaryWorkers, 4.3, 3, 4, 4, 5, 5, 6); *s.Estimate != 5 || *s.Low != 5 || *s.High != 5 {
		t.Errorf("%v workers (%v to %v), want 5 throughout", *s.Estimate, *s.Low, *s.High)
	}
	// 4.7 sessions would just do, so 5 do not.
	if s := aroundEdge(setup.VaryConcurrency, 4.7, 3, 4, 4, 5, 5, 6); *s.Estimate != 4 || *s.Low != 4 || *s.High != 4 {
		t.Errorf("%v sessions (%v to %v), want 4 throughout", *s.Estimate, *s.Low, *s.High)
	}
}

func TestAnIntervalOfWorkersStartsAtTheFewest(t *testing.T) {
	s := aroundEdge(setup.VaryWorkers, 200, 150, 170, 190, 210, 230, 270)
	if math.Abs(*s.Estimate-200) > 4 || *s.Low >= *s.Estimate || *s.High <= *s.Estimate || *s.FailValue != 190 || *s.PassValue != 210 {
		t.Errorf("%v workers (%v to %v), failing at %v and passing at %v", *s.Estimate, *s.Low, *s.High, *s.FailValue, *s.PassValue)
	}
}

func TestTheNearestCountIsAtLeastOne(t *testing.T) {
	for _, c := range []struct {
		vary       setup.Vary
		load, want float64
	}{{setup.VaryWorkers, 1 / 4.3, 4}, {setup.VaryWorkers, 1 / 4.7, 5}, {setup.VaryWorkers, 10, 1}, {setup.VaryConcurrency, 4.7, 5}, {setup.VaryConcurrency, 0.1, 1}, {setup.VaryRate, 0.1, 0.1}} {
		if got := (setup.Axis{Vary: c.vary}).Nearest(c.load); got != c.want {
			t.Errorf("the %s nearest to a load of %v is %v, want %v", c.vary, c.load, got, c.want)
		}
	}
}
