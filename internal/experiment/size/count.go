package size

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/units"
)

const (
	// A count holds if its share of misses is within the target with the probability sure, and is given up at the level doubtful.
	sure, doubtful = 0.9, 0.2
	// With under a third of the misses that the target allows, only their small number can leave a doubt, which more workers do not lift.
	ample = 3
	// More workers cannot help if gainFactor times as many leave over gainShare of the misses.
	gainFactor, gainShare = 3, 0.8
)

// ladder returns the counts that are tried, up to most. Few workers differ by one, and many by a third of the tolerance.
func ladder(most int, tolerance float64) (counts []int) {
	for n := 1; n < most; n = max(n+1, int(float64(n)*(1+tolerance/3))) {
		counts = append(counts, n)
	}
	return append(counts, most)
}

// A gauge tries a count. It returns the misses over those that the target allows, so that a count holds at 1 or less.
type gauge func(ctx context.Context, c *candidate, workers int) (excess float64, err error)

// excess is 0 only without misses, also for a target of 100%.
func (s *sizer) excess(share float64) float64 {
	const leastAllowed = 1e-9
	return share / max(1-s.question.Targets.Attainment, leastAllowed)
}

func (s *sizer) hasRoom(trials []trial) bool { return s.excess(missShare(trials, likely)) < 1.0/ample }

// typically goes by the first round, whose load is the median.
func (s *sizer) typically(ctx context.Context, c *candidate, workers int) (float64, error) {
	trials, err := s.measure(ctx, c, workers, 1)
	return s.excess(missShare(trials, likely)), err
}

// surely plays the candidate's rounds, but no more of them once a count is unlikely to hold.
func (s *sizer) surely(ctx context.Context, c *candidate, workers int) (float64, error) {
	for rounds := max(1, len(c.tried[workers])); ; rounds = min(2*rounds, c.rounds) {
		trials, err := s.measure(ctx, c, workers, rounds)
		if err != nil {
			return 0, err
		}
		if len(trials) > 1 {
			misses := func(t trial) float64 { return missShare([]trial{t}, likely) }
			c.hardestRound = slices.Index(trials, slices.MaxFunc(trials, func(a, b trial) int { return cmp.Compare(misses(a), misses(b)) }))
		}
		share := missShare(trials, likely)
		// Leaving the count out is no risk, and its other rounds would cost as much as the answer's.
		if s.excess(missShare(trials, doubtful)) > 1 {
			return s.excess(share), nil
		} else if rounds >= c.rounds {
			return s.excess(min(missShare(trials, sure), ample*share)), nil
		}
	}
}

// beside returns a gauge for variants of a candidate that has its count. It plays only a few
// rounds, and scales them as the candidate's own must be to give its share at a level.
func (s *sizer) beside(known *candidate, rounds int, level float64) gauge {
	trials, factor := known.tried[known.workers], 1.0
	rounds = min(rounds, len(trials))
	if few := missShare(trials[:rounds], likely); few > 0 {
		factor = min(max(missShare(trials, level)/few, 1.0/ample), ample)
	}
	return func(ctx context.Context, c *candidate, workers int) (float64, error) {
		trials, err := s.measure(ctx, c, workers, 1)
		if err == nil && s.excess(factor*missShare(trials, likely)) < ample {
			trials, err = s.measure(ctx, c, workers, rounds)
		}
		return s.excess(factor * missShare(trials, likely)), err
	}
}

// A query asks for the fewest workers that hold by a gauge.
type query struct {
	gauge       gauge
	start, most int
	// slack is the share by which the answer may be above that.
	slack float64
}

// A step is a rung of the ladder that has been tried.
type step struct {
	rung, workers int
	excess        float64
}

// fewest returns 0 if no count holds. It takes misses to fall as a power of the workers, and widens its steps where they do not.
func (s *sizer) fewest(ctx context.Context, c *candidate, q query) (int, error) {
	rungs := slices.DeleteFunc(slices.Clone(s.ladder), func(n int) bool { return n < c.least() || n > q.most })
	rungOf := func(workers float64) int {
		rung, _ := slices.BinarySearch(rungs, int(math.Ceil(workers)))
		return rung
	}
	failed, passed := step{rung: -1}, step{rung: len(rungs)}
	var last, earlier step
	for next, stride := rungOf(float64(q.start)), 1; passed.rung-failed.rung > 1; {
		now := step{rung: min(max(next, failed.rung+1), passed.rung-1)}
		now.workers = rungs[now.rung]
		var err error
		if now.excess, err = q.gauge(ctx, c, now.workers); err != nil {
			return 0, err
		}
		if stride *= 2; last.workers == 0 || (now.excess > 1) != (last.excess > 1) {
			stride = 1
		}
		if last = now; now.excess <= 1 {
			passed = now
		} else {
			failed = now
		}
		switch {
		case passed.workers > 0 && float64(passed.workers) <= (1+q.slack)*float64(failed.workers):
			return passed.workers, nil
		case passed.workers > 0:
		case c.leftIdle(now.workers), earlier.workers > 0 && now.workers >= gainFactor*earlier.workers && now.excess > gainShare*earlier.excess:
			return 0, nil
		case now.workers >= c.keepsUp && now.workers >= gainFactor*earlier.workers:
			earlier = now
		}
		next, stride = rungOf(crossing(failed, passed, now)), min(stride, max(1, (passed.rung-failed.rung)/2))
		if now.excess <= 1 {
			next = min(next, now.rung-stride)
		} else {
			next = max(next, now.rung+stride)
		}
	}
	return passed.workers, nil
}

// crossing guesses the workers at which the excess is 1.
func crossing(failed, passed, now step) float64 {
	if failed.workers == 0 || passed.workers == 0 {
		return float64(now.workers) * min(max(math.Pow(now.excess, 1.0/steepness), 0.5), 2)
	}
	const least = 0.01
	share := math.Log(failed.excess) / math.Log(failed.excess/max(passed.excess, least))
	return float64(failed.workers) * math.Pow(float64(passed.workers)/float64(failed.workers), share)
}

func (c *candidate) leftIdle(workers int) bool {
	trials := c.tried[workers]
	return len(trials) > 0 && capacity.LeftIdle(trials[0].WorkersUsed, float64(workers))
}

// shortfall says how the most workers that were tried fell short.
func (s *sizer) shortfall(c *candidate) string {
	counts := c.counts()
	if len(counts) == 0 {
		return "--max-workers leaves no room for its pools and their spares."
	}
	workers := counts[len(counts)-1]
	trials := c.tried[workers]
	text := fmt.Sprintf("With %s, the attainment was %s", units.Counted(workers, "worker"), units.Percent(attainment(trials)))
	if why := failure(trials); why != "" {
		text += ", and " + why
	} else if attainment(trials) >= s.question.Targets.Attainment {
		text += ", which is too close to be sure"
	}
	if c.leftIdle(workers) {
		text += fmt.Sprintf(", and more cannot help: %s used only %d", c.Policy, trials[0].WorkersUsed)
	}
	return text + "."
}
