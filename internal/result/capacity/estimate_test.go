package capacity

import (
	"math"
	"slices"
	"testing"

	"github.com/turnload/turnload/internal/setup"
)

// exactTrials returns trials without noise, of a server whose edge is at 1.
func exactTrials(values ...float64) (trials []Trial) {
	for _, value := range values {
		trials = append(trials, cubic(value, 0))
	}
	return trials
}

func bothSides() []Trial { return exactTrials(0.75, 0.85, 0.95, 1.05, 1.2, 1.4) }

func expectEstimate(t *testing.T, s *Search, want, tolerance float64) {
	t.Helper()
	if math.Abs(*s.Estimate/want-1) > tolerance {
		t.Errorf("the estimate is %.3f (%.3f to %.3f), want %.3f", *s.Estimate, *s.Low, *s.High, want)
	}
}

func width(s *Search) float64 { return math.Log(*s.High / *s.Low) }

func TestWithoutAFailureNoMoreIsClaimedThanPassed(t *testing.T) {
	if s := concluded(0, exactTrials(0.3, 0.4, 0.5, 0.5, 0.5, 0.5)...); math.Abs(*s.Low-0.5) > 1e-6 {
		t.Errorf("at least %v is claimed, though 0.5 is the most that was tried, and passed with ease", *s.Low)
	}
}

func TestAValueThatAlsoFailedHasNotPassed(t *testing.T) {
	trials := []Trial{cubic(0.5, 0), cubic(1, -0.1), cubic(1, 0.1)}
	for range 2 {
		if s := concluded(0, trials...); *s.PassValue != 0.5 || *s.FailValue != 1 {
			t.Errorf("passes %v and fails %v, want 0.5 and 1", *s.PassValue, *s.FailValue)
		}
		slices.Reverse(trials)
	}
}

func TestTheStatedIntervalIsNoNarrowerThanThatOfTheEdge(t *testing.T) {
	// Verdicts alone leave the edge anywhere between two trials.
	trials := exactTrials(0.25, 0.5, 2, 4)
	for i := range trials {
		trials[i].SLOAttainment = nil
	}
	s := concluded(0, trials...)
	if *s.Low > 0.6 || *s.High < 1.5 {
		t.Errorf("the interval is %.3f to %.3f, though 0.5 passed, 2 failed, and nothing between was tried", *s.Low, *s.High)
	}
}

func TestTheIntervalWidensWithTheSwing(t *testing.T) {
	// A swing of a fifth lowers the estimate by 8%, and the interval allows for that to be wrong.
	if s := concluded(0.2, bothSides()...); *s.High < 1 {
		t.Errorf("the interval is %.3f to %.3f, and leaves out the edge at 1", *s.Low, *s.High)
	}
}

func TestFewMissesGiveAWideInterval(t *testing.T) {
	trials := bothSides()
	for i := range trials {
		trials[i].Summary.Windows.Steady.RequestCount = 100
	}
	// About 70 misses in all are known to 1/√70, which the cube root makes 4%. A 90%
	// interval is 3.3 times that, and √2 times more for misses that come in bunches.
	if got := width(concluded(0, trials...)); got < 0.185 {
		t.Errorf("the interval is %.3f wide, want at least 0.185", got)
	}
}

func TestThePaceIsThatOfThePassesNearTheEdge(t *testing.T) {
	trials := bothSides()
	for i := range trials {
		if trials[i].Pace = new(0.8); trials[i].Verdict == Fail {
			trials[i].Pace = new(0.3)
		}
	}
	light := cubic(0.2, 0)
	light.Pace = new(1.0)
	expectEstimate(t, concluded(0, append(trials, light)...), 0.8, 0.02)
}

func TestATrialThatEndedEarlyTellsOnlyItsLeastMisses(t *testing.T) {
	trials := exactTrials(0.7, 0.8, 0.9, 1.1, 1.2, 1.3, 1.4)
	for i := 3; i < len(trials); i++ {
		trials[i].EndedEarly, trials[i].SLOAttainment = true, new(0.895)
	}
	expectEstimate(t, concluded(0, trials...), 1, 0.03)
}

func TestAnotherTargetCanSetTheEdge(t *testing.T) {
	// All meet the SLO, whose edge is at 1.
	trials := exactTrials(0.6, 0.65, 0.7, 0.75, 0.8, 0.85, 0.9)
	for i := 2; i < len(trials); i++ {
		trials[i].Verdict = Fail
	}
	if s := concluded(0, trials...); *s.Estimate < 0.6 || *s.Estimate > 0.75 {
		t.Errorf("the estimate is %.3f, though 0.65 passed and all from 0.7 on failed", *s.Estimate)
	}
}

func TestTheSwingIsAskedForAtACountOfWorkers(t *testing.T) {
	s := aroundEdge(setup.VaryWorkers, 20, 15, 17, 19, 21, 23, 27)
	s.Conclude(func(workers float64) float64 {
		if workers != 20 {
			t.Errorf("the swing is asked for at %v workers, want 20", workers)
		}
		return 0.2
	})
	// That swing takes 1.04² times the workers, which is 21.6.
	expectEstimate(t, s, 22, 0)
}

func TestAQuarterOfTheWorkersUnusedIsIdle(t *testing.T) {
	for used, want := range map[int]bool{0: false, 1: true, 6: true, 7: false, 8: false} {
		if trial := (Trial{Value: 8, WorkersUsed: used}); trial.LeftIdle() != want {
			t.Errorf("with %d of 8 workers used, idle is %v", used, !want)
		}
	}
}

func TestAsManyIdleFailuresAsPassesSupportNoEstimate(t *testing.T) {
	s := Search{Vary: setup.VaryWorkers, Estimate: new(30.0), Trials: []Trial{
		{Value: 100, WorkersUsed: 34, Verdict: Fail}, {Value: 50, WorkersUsed: 34, Verdict: Fail}, {Value: 60, WorkersUsed: 34, Verdict: Pass},
		{Value: 30, WorkersUsed: 30, Verdict: Pass}, {Value: 25, WorkersUsed: 25, Verdict: Pass},
	}}
	if idle := s.FailedIdle(); idle.Value != 50 {
		t.Errorf("the smallest failure with idle workers has %v, want 50", idle.Value)
	}
	if s.DropUnsupportedEstimate(); s.Estimate != nil {
		t.Errorf("%v workers are planned, though two of the four trials with as many failed", *s.Estimate)
	}
}

func TestAStricterTargetHasALowerEdge(t *testing.T) {
	// A hundredth of the requests miss at the cube root of ln 0.99 / ln 0.9, which is 0.457.
	s := search(exactTrials(0.35, 0.4, 0.43, 0.52, 0.6, 0.7))
	s.Targets.Attainment = 0.99
	for i := 3; i < len(s.Trials); i++ {
		s.Trials[i].Verdict = Fail
	}
	s.Conclude(func(float64) float64 { return 0 })
	expectEstimate(t, s, 0.457, 0.02)
}

func TestATrialWithoutAVerdictChangesNothing(t *testing.T) {
	trials, void := bothSides(), Trial{Value: 0.95, Level: math.Log(0.95), Verdict: None, Folder: "void"}
	trials[2].Folder = "passed"
	with, without := concluded(0, append(trials, void)...), concluded(0, trials...)
	if *with.Estimate != *without.Estimate || *with.PassTrial != "passed" {
		t.Errorf("the estimate moves from %v to %v, and the trial that passed is %q", *without.Estimate, *with.Estimate, *with.PassTrial)
	}
}

func TestFewMissesLowerTheEdge(t *testing.T) {
	// The logarithm of a small count is too low on average, so the same shares stand for more misses.
	trials := bothSides()
	for i := range trials {
		trials[i].Summary.Windows.Steady.RequestCount = 50
	}
	if edge := math.Exp(search(trials).Edge().Quantile(0.5)); edge > 0.98 {
		t.Errorf("the edge is at %.3f, want it below that of large counts, which is 1", edge)
	}
}

func TestNoisyTrialsLeaveHeadroom(t *testing.T) {
	// Noise with a deviation of 0.25 raises the mean cube of the load by exp(9·0.25²/2), which 9% less load makes up for.
	var trials []Trial
	for _, value := range []float64{0.95, 1, 1.05} {
		trials = append(trials, cubic(value*0.75, 0.25), cubic(value*0.75, -0.25), cubic(value*1.3, 0.25), cubic(value*1.3, -0.25))
	}
	s := concluded(0, trials...)
	if share := *s.Estimate / math.Exp(s.Edge().Quantile(0.5)); math.Abs(share-0.91) > 0.04 {
		t.Errorf("the estimate is %.3f of the edge, want 0.91", share)
	}
}

func TestRequestsThatMissAtAnyLoadDoNotBlurTheEdge(t *testing.T) {
	light := exactTrials(0.1, 0.15, 0.2, 0.25, 0.3, 0.4)
	for i := range light {
		light[i].SLOAttainment = new(0.96)
	}
	s := concluded(0, append(light, bothSides()...)...)
	expectEstimate(t, s, 1, 0.02)
	if without := concluded(0, bothSides()...); width(s) > 1.1*width(without) {
		t.Errorf("light trials widen the interval from %.3f to %.3f", width(without), width(s))
	}
}

func TestWithoutAFailureOnlyOneWorkerIsAnEstimate(t *testing.T) {
	if s := aroundEdge(setup.VaryWorkers, 0.3, 4, 2); s.Estimate != nil || s.Low != nil || *s.High < 2 {
		t.Errorf("two workers passed and one was not tried: %v (%v to %v)", s.Estimate, s.Low, *s.High)
	}
	if s := aroundEdge(setup.VaryWorkers, 0.3, 4, 2, 1); *s.Estimate != 1 || *s.Low != 1 {
		t.Errorf("one worker passed: %v (%v to %v)", *s.Estimate, *s.Low, *s.High)
	}
}

func TestOnlyARateIsRepeatedAsARate(t *testing.T) {
	for _, vary := range []setup.Vary{setup.VaryRate, setup.VaryConcurrency, setup.VaryWorkers} {
		if s := aroundEdge(vary, 4.5, 4, 5); (s.PassRate != nil || s.FailRate != nil) != (vary == setup.VaryRate) {
			t.Errorf("a search by %s has the rates %v and %v", vary, s.PassRate, s.FailRate)
		}
	}
}
