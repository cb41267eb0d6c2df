package capacity

import (
	"math"
	"testing"

	"github.com/turnload/turnload/internal/setup"
)

func TestNoPlanRestsOnIdleWorkers(t *testing.T) {
	trial := func(workers float64, used int, verdict Verdict) Trial {
		return Trial{Value: workers, WorkersUsed: used, Verdict: verdict, Level: -math.Log(float64(used))}
	}
	edge := []Trial{trial(15, 15, Fail), trial(20, 20, Fail), trial(25, 25, Pass), trial(30, 30, Pass)}
	for name, c := range map[string]struct {
		more    []Trial
		planned bool
	}{
		"more workers change nothing": {[]Trial{trial(100, 34, Pass)}, true},
		"one of them is noisy":        {[]Trial{trial(100, 34, Fail), trial(60, 34, Pass), trial(50, 34, Pass)}, true},
		"they mostly fail":            {[]Trial{trial(100, 34, Fail), trial(60, 34, Fail), trial(50, 34, Fail), trial(70, 34, Pass)}, false},
	} {
		s := Search{Vary: setup.VaryWorkers, Targets: setup.Targets{Attainment: 0.9}, Trials: append(c.more, edge...)}
		s.Conclude(func(float64) float64 { return 0.05 })
		s.DropUnsupportedEstimate()
		if (s.Estimate != nil) != c.planned || c.planned && *s.Estimate > 34 || *s.PassValue != 25 || *s.FailValue != 20 {
			t.Errorf("%s: an estimate of %v, and a bracket of %v to %v", name, s.Estimate, *s.FailValue, *s.PassValue)
		}
	}
}
