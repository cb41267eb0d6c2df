package capacity

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// cubic returns a trial of a server on which a tenth of the requests miss at a
// load of 1, and misses grow as the cube of the load. noise moves its real level.
func cubic(value, noise float64) Trial {
	missed := -math.Expm1(math.Log(0.9) * math.Pow(value*math.Exp(noise), 3))
	trial := Trial{Value: value, Level: math.Log(value), Verdict: Pass, Load: Load{SLOAttainment: new(1 - missed)}, Summary: &verdict.Summary{}}
	trial.Summary.Windows.Steady.RequestCount = 100_000
	if missed > 0.1 {
		trial.Verdict = Fail
	}
	return trial
}

func search(trials []Trial) *Search {
	return &Search{Vary: setup.VaryRate, Targets: setup.Targets{SLO: metrics.SLO{TTFTS: 1}, Attainment: 0.9}, Trials: trials}
}

func concluded(swing float64, trials ...Trial) *Search {
	s := search(trials)
	s.Conclude(func(float64) float64 { return swing })
	return s
}

func TestTheEdgeIsInItsIntervalNineTimesInTen(t *testing.T) {
	testenv.Long(t)
	random, held := rand.New(rand.NewPCG(1, 2)), 0
	const searches = 60
	for range searches {
		var trials []Trial
		for _, value := range []float64{0.4, 0.8, 1.6, 0.9, 1.2, 1, 0.85, 1.1} {
			trials = append(trials, cubic(value, 0.15*random.NormFloat64()))
		}
		if edge := search(trials).Edge(); edge.Quantile(0.05) < 0 && 0 < edge.Quantile(0.95) {
			held++
		}
	}
	if held < 0.8*searches || held == searches {
		t.Errorf("%d of %d intervals hold the edge", held, searches)
	}
}

func TestSwingsAndASlowPaceLowerTheEstimate(t *testing.T) {
	trials := []Trial{cubic(0.75, 0), cubic(0.85, 0), cubic(0.95, 0), cubic(1.05, 0), cubic(1.2, 0), cubic(1.4, 0)}
	near := func(what string, s *Search, want float64) {
		if math.Abs(*s.Estimate/want-1) > 0.02 || *s.Low >= *s.Estimate || *s.High <= *s.Estimate {
			t.Errorf("%s: %.3f (%.3f to %.3f), want %.3f", what, *s.Estimate, *s.Low, *s.High, want)
		}
	}
	near("a steady load", concluded(0, trials...), 1)
	// For a log-normal u of mean 1, E[u·u³] is (1 + swing²)⁶, which a cube root makes up for.
	near("a swing of a fifth", concluded(0.2, trials...), math.Pow(1.04, -2))
	for i := range trials {
		trials[i].Pace = new(0.8)
	}
	near("sessions slowed by a fifth", concluded(0, trials...), 0.8)
}

func TestTheBracketEndsAtTheFirstFailure(t *testing.T) {
	s := concluded(0, cubic(0.5, 0), cubic(0.9, 0.3), cubic(1.1, -0.3), cubic(0.7, 0), Trial{Value: 0.8, Verdict: None})
	if *s.PassRate != 0.7 || *s.FailRate != 0.9 || s.SLOAttainment != s.Trials[3].SLOAttainment {
		t.Errorf("passes %v and fails %v", *s.PassRate, *s.FailRate)
	}
	if s = concluded(0, cubic(0.5, 0)); s.Estimate != nil || s.High != nil || *s.Low > 0.5001 {
		t.Errorf("with no failure: %+v", s)
	}
	if s = concluded(0, cubic(2, 0)); s.Estimate != nil || s.Low != nil || s.High != nil {
		t.Errorf("with no pass: %+v", s)
	}
}

func TestRetriesDoNotMakeATrialsSampleLarger(t *testing.T) {
	trial := cubic(1, 0)
	trial.Summary.Windows.Steady.RetryCount = 60_000
	if _, of := trial.missedShare(); of != 40_000 {
		t.Errorf("the share is of %d, want the 40,000 turns", of)
	}
}
