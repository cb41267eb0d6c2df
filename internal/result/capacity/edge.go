package capacity

import (
	"cmp"
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
)

// An Edge is what all trials together say of the level at which a typical window
// just meets its targets. A level is the logarithm of the load.
//
// The share of requests that miss the SLO is taken to grow as a power of the load,
// until it nears 1, and each trial to be off by some noise in its level. Neither the
// power nor the noise is known, so the Edge is a posterior over a grid of all three.
type Edge struct {
	points []point
	// allowed is the share of requests that may miss.
	allowed float64
	pace    float64
}

type point struct{ level, power, noise, weight float64 }

const (
	levelSteps = 300
	// z90 is the 95th percentile of the normal distribution.
	z90 = 1.645
)

// A reading is a trial as the fit sees it. excess is how far its misses are above
// the allowed ones on the linear scale, and is exact, or only an upper or lower bound.
type reading struct {
	level, excess float64
	bound         int     // -1 for at most, 0 for exactly, 1 for at least
	variance      float64 // of excess, from the counts alone
}

// linear maps a share of misses to the scale on which it is linear in the level (complementary log-log).
func linear(missed float64) float64 { return math.Log(-math.Log1p(-missed)) }

// Edge returns nil if no trial has a verdict.
func (s *Search) Edge() *Edge {
	trials := slices.DeleteFunc(slices.Clone(s.Trials), func(t Trial) bool { return t.Verdict == None })
	if len(trials) == 0 {
		return nil
	}
	e := &Edge{allowed: min(max(1-s.Targets.Attainment, 0.001), 0.5)}
	readings := e.read(trials, e.allowed == 1-s.Targets.Attainment)
	byLevel := func(a, b reading) int { return cmp.Compare(a.level, b.level) }
	from, to := slices.MinFunc(readings, byLevel).level-1, slices.MaxFunc(readings, byLevel).level+1
	for _, power := range []float64{1, 1.4, 2, 2.8, 4, 5.6, 8, 12, 20, 40} {
		for _, noise := range []float64{0.015, 0.03, 0.05, 0.08, 0.12, 0.18, 0.27, 0.4} {
			// The prior on the noise is log-normal: 0.1, give or take a factor of e.
			prior := math.Exp(-math.Pow(math.Log(noise/0.1), 2) / 2)
			for step := range levelSteps {
				p := point{from + (to-from)*float64(step)/levelSteps, power, noise, prior}
				for _, r := range readings {
					p.weight *= r.likelihood(p)
				}
				e.points = append(e.points, p)
			}
		}
	}
	heaviest := slices.MaxFunc(e.points, func(a, b point) int { return cmp.Compare(a.weight, b.weight) }).weight
	e.points = slices.DeleteFunc(e.points, func(p point) bool { return p.weight < 1e-4*heaviest })
	e.pace = paceNear(trials, e.Quantile(0.5))
	return e
}

func (e *Edge) read(trials []Trial, graded bool) (readings []reading) {
	highestPass, lowestFail := math.Inf(-1), math.Inf(1)
	for _, t := range trials {
		if t.Verdict == Pass {
			highestPass = max(highestPass, t.Level)
		} else {
			lowestFail = min(lowestFail, t.Level)
		}
	}
	for _, t := range trials {
		r := reading{level: t.Level, bound: 1}
		if t.Verdict == Pass {
			r.bound = -1
		}
		// Without an SLO, or where another target failed the trial, only the verdict counts.
		if missed, of := t.missedShare(); graded && of > 0 && (t.Verdict == Pass) == (missed <= e.allowed) {
			counted := min(max(missed, e.allowed/3), 0.7)
			if t.EndedEarly {
				counted = min(counted, 1.5*e.allowed)
			}
			r.excess = linear(counted) - linear(e.allowed)
			// Misses come in bursts, which doubles their variance.
			r.variance = 2 / max(1, counted*float64(of))
			// Far from the edge the line does not hold: some requests miss at any load.
			if counted == missed && !t.EndedEarly && t.Level > highestPass-0.5 && t.Level < lowestFail+0.5 {
				r.bound = 0
			}
		}
		readings = append(readings, r)
	}
	return readings
}

// missedShare returns the share of the turns or of the tasks that missed, whichever is higher,
// and how many that is a share of. That is 0 if neither has a target.
func (t *Trial) missedShare() (missed float64, of int) {
	if t.SLOAttainment != nil {
		missed, of = 1-*t.SLOAttainment, t.Summary.Windows.Steady.Turns()
	}
	if t.TaskAttainment != nil && (of == 0 || 1-*t.TaskAttainment > missed) {
		missed, of = 1-*t.TaskAttainment, t.Summary.Windows.Steady.Tasks.JudgedCount
	}
	return missed, of
}

// likelihood takes the noise to be logistic, so that one odd trial does not decide.
func (r reading) likelihood(p point) float64 {
	scale := math.Sqrt(p.noise*p.noise+r.variance/(p.power*p.power)) * math.Sqrt(3) / math.Pi
	// The logarithm of a noisy count is too low by half its variance.
	atMost := 1 / (1 + math.Exp((r.level-p.level-(r.excess+r.variance/2)/p.power)/scale))
	// The floor keeps a product of hundreds of trials from vanishing everywhere.
	const floor = 1e-4
	switch r.bound {
	case -1:
		return floor + atMost
	case 1:
		return floor + 1 - atMost
	}
	return floor + atMost*(1-atMost)/(scale*p.power)
}

// paceNear returns the mean logarithm of the pace of the trials around a level.
func paceNear(trials []Trial, level float64) float64 {
	sum, weights := 0.0, 1e-9
	for _, t := range trials {
		if t.Pace != nil && *t.Pace > 0 && t.Verdict == Pass {
			weight := math.Exp(-math.Abs(t.Level-level) / 0.2)
			sum += weight * math.Log(*t.Pace)
			weights += weight
		}
	}
	return sum / weights
}

// Quantile returns the level that the edge is below with the given probability.
func (e *Edge) Quantile(probability float64) float64 {
	return quantile(e.points, probability)
}

func quantile(points []point, probability float64) float64 {
	var levels, weights []float64
	for _, p := range points {
		levels, weights = append(levels, p.level), append(weights, p.weight)
	}
	stat.SortWeighted(levels, weights)
	return stat.Quantile(probability, stat.Empirical, levels, weights)
}

// LongRun returns the level that the server holds in the long run, with a 90% interval.
// swing is the relative standard deviation of the load from window to window.
//
// That level is below the edge: busy windows miss more than quiet ones make up for,
// and hold more of the requests. The trials' pace corrects it further: a slow server
// has more live sessions in the long run than a warm start gives it.
func (e *Edge) LongRun(swing float64) (low, estimate, high float64) {
	spread := math.Log1p(swing * swing)
	points := slices.Clone(e.points)
	var shift float64
	for i, p := range points {
		if i == 0 || p.power != e.points[i-1].power || p.noise != e.points[i-1].noise {
			shift = e.pace + e.headroom(p, spread)
		}
		points[i].level += shift
	}
	low, estimate, high = quantile(points, 0.05), quantile(points, 0.5), quantile(points, 0.95)
	// No short trial shows how long an overload lasts, so the shift is itself unsure.
	unsure := z90 * math.Hypot(0.02, 0.4*math.Sqrt(spread))
	return estimate - math.Hypot(estimate-low, unsure), estimate, estimate + math.Hypot(high-estimate, unsure)
}

// headroom returns the mean level, relative to the edge, at which exactly the allowed
// share of all requests miss. The windows' loads are log-normal, spread is the variance
// of their logarithm, and each window is weighted by its requests.
func (e *Edge) headroom(p point, spread float64) float64 {
	deviation := math.Sqrt(spread + p.noise*p.noise)
	var windows [200]float64
	for i := range windows {
		z := math.Sqrt2 * math.Erfinv(float64(2*i+1)/float64(len(windows))-1)
		windows[i] = math.Exp(linear(e.allowed) + p.power*(spread/2+deviation*z))
	}
	missed := func(offset float64) (share float64) {
		factor := math.Exp(p.power * offset)
		for _, window := range windows {
			share -= math.Expm1(-window*factor) / float64(len(windows))
		}
		return share
	}
	low, high := -5.0, 1.0
	for range 14 {
		if middle := (low + high) / 2; missed(middle) > e.allowed {
			high = middle
		} else {
			low = middle
		}
	}
	return low
}
