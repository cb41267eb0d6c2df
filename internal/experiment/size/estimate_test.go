package size

import (
	"math"
	"math/rand/v2"
	"testing"
)

func TestABoundHoldsTheLongRunShareAsOftenAsItSays(t *testing.T) {
	const truth, repeats = 0.08, 4000
	random := rand.New(rand.NewPCG(1, 2))
	for _, spread := range []float64{0.15, 0.35, 0.5} {
		for _, count := range []int{4, 8, 16} {
			held := 0
			for range repeats {
				rounds := make([]tally, count)
				for i := range rounds {
					all := 20_000 * (0.8 + 0.4*random.Float64())
					rounds[i] = tally{all, all * truth * math.Exp(spread*random.NormFloat64()-spread*spread/2)}
				}
				if bound(rounds, sure) >= truth {
					held++
				}
			}
			// Skewed rounds cost some points. These are random, where a search spreads its own evenly.
			if share := float64(held) / repeats; share < sure-spread/5 || spread >= usualSpread && share > 0.95 {
				t.Errorf("with %d rounds that spread by %v, the bound holds %.1f%% of the time", count, spread, 100*share)
			}
		}
	}
}

func TestWhatATrialStandsFor(t *testing.T) {
	for name, c := range map[string]struct {
		trial      trial
		share, met float64
	}{
		"as it was":          {trial{Requests: tally{1000, 50}, Pace: 1.2}, 0.05, 0.95},
		"its tasks":          {trial{Requests: tally{1000, 50}, Tasks: tally{100, 20}, Pace: 1}, 0.2, 0.8},
		"held up":            {trial{Requests: tally{1000, 10}, Pace: 0.5}, 0.08, 0.99},
		"a failed condition": {trial{Requests: tally{1000, 0}, Pace: 1, Failure: "x"}, 1, 1},
		"nothing sent":       {trial{Pace: 0}, 0, 1},
	} {
		trials := []trial{c.trial}
		if share, met := missShare(trials, likely), attainment(trials); math.Abs(share-c.share) > 1e-9 || math.Abs(met-c.met) > 1e-9 {
			t.Errorf("%s: %v miss and %v attained, want %v and %v", name, share, met, c.share, c.met)
		}
	}
}
