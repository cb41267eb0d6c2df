package compare

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat"
	"gonum.org/v1/gonum/stat/distuv"
)

// A noise is the variance of an estimate, with the degrees of freedom that it rests
// on. The variance is NaN where the data are too few.
type noise struct{ variance, freedom float64 }

func (n noise) known() bool { return !math.IsNaN(n.variance) && !math.IsInf(n.variance, 0) }

func (n noise) times(factor float64) noise { return noise{factor * n.variance, n.freedom} }

// plus adds an independent noise, by Satterthwaite's rule.
func (n noise) plus(other noise) noise {
	switch {
	case other.variance == 0:
		return n
	case n.variance == 0:
		return other
	}
	sum := n.variance + other.variance
	return noise{sum, sum * sum / (n.variance*n.variance/n.freedom + other.variance*other.variance/other.freedom)}
}

// margin returns a quantile of the estimate's error, by Student's t.
func (n noise) margin(probability float64) float64 {
	if !n.known() || n.variance == 0 {
		return n.variance
	}
	const asNormal = 1e4
	return distuv.StudentsT{Sigma: math.Sqrt(n.variance), Nu: min(n.freedom, asNormal)}.Quantile(probability)
}

// A group is runs of both sides that are set against each other.
type group struct{ a, b []*Run }

// groupBySeed returns a group for each seed that both sides have. The choice of
// sessions, which is most of the noise, then cancels out of the difference. With
// under half the seeds of either side in common, it returns none.
func groupBySeed(a, b []*Run) (groups []group) {
	seedsA, seedsB := seedsOf(a), seedsOf(b)
	for _, seed := range seedsA {
		if slices.Contains(seedsB, seed) {
			other := func(r *Run) bool { return r.Seed != seed }
			groups = append(groups, group{slices.DeleteFunc(slices.Clone(a), other), slices.DeleteFunc(slices.Clone(b), other)})
		}
	}
	if 2*len(groups) < min(len(seedsA), len(seedsB)) {
		return nil
	}
	return groups
}

func seedsOf(runs []*Run) (seeds []int64) {
	for _, run := range runs {
		seeds = append(seeds, run.Seed)
	}
	slices.Sort(seeds)
	return slices.Compact(seeds)
}

// An estimate is B − A for one figure, on its scale.
type estimate struct {
	centre float64
	noise  noise
	// withinRuns is the part of the noise that blocks of time show. It only shrinks with more runs.
	withinRuns noise
	// betweenRuns is the noise by the spread of the runs alone, or 0 if they are too few to tell it.
	betweenRuns noise
}

// margin returns half the width of the interval. It takes the wider of two estimates,
// because repeats that agree by chance would hide a server's drift.
func (e estimate) margin() float64 {
	return max(e.noise.margin(upperQuantile), e.betweenRuns.margin(upperQuantile))
}

// pairedEstimate is the mean of the groups' differences. pair is the noise that
// blocks of time give the difference of two runs. A few runs say little of
// their own spread, so that counts only where it is more than the blocks explain.
func pairedEstimate(f *Figure, groups []group, pair noise) estimate {
	var differences, shares []float64
	squares, freedom := 0.0, float64(len(groups)-1)
	for _, g := range groups {
		as, bs := f.scaled(g.a), f.scaled(g.b)
		differences = append(differences, stat.Mean(bs, nil)-stat.Mean(as, nil))
		shares = append(shares, (1/float64(len(as))+1/float64(len(bs)))/2) // of a single pair's variance
		squares += 2 * (sumOfSquares(as) + sumOfSquares(bs))
		freedom += float64(len(as) + len(bs) - 2)
	}
	centre := stat.Mean(differences, nil)
	for i, difference := range differences {
		squares += (difference - centre) * (difference - centre) / shares[i]
	}
	total := pair
	if freedom > 0 && !pair.known() {
		total = noise{squares / freedom, freedom}
	} else if freedom > 0 {
		total = pair.plus(noise{max(0, squares/freedom-pair.variance), freedom})
	}
	share := stat.Mean(shares, nil) / float64(len(groups))
	e := estimate{centre: centre, noise: total.times(share), withinRuns: pair.times(share)}
	if freedom > 1 { // with 1, Student's t is 12.7, and a second seed would undo what the first has shown
		e.betweenRuns = noise{share * squares / freedom, freedom}
	}
	return e
}

// unpairedEstimate is Welch's. A side with one run is taken to vary as the other does.
func unpairedEstimate(as, bs []float64) estimate {
	e := estimate{centre: stat.Mean(bs, nil) - stat.Mean(as, nil), withinRuns: noise{variance: math.NaN()}}
	ofOneRun := func(values []float64) noise { return noise{stat.Variance(values, nil), float64(len(values) - 1)} }
	if len(as) < len(bs) {
		as, bs = bs, as
	}
	if na, nb := float64(len(as)), float64(len(bs)); nb == 1 {
		e.noise = ofOneRun(as).times(1/na + 1)
	} else {
		e.noise = ofOneRun(as).times(1 / na).plus(ofOneRun(bs).times(1 / nb))
	}
	return e
}

func sumOfSquares(values []float64) float64 {
	return stat.PopVariance(values, nil) * float64(len(values))
}
