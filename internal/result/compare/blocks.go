package compare

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
)

const (
	// Few, long blocks keep what is correlated within one; Student's t makes up for their number.
	blockCount = 5
	// leak widens an interval for what is still correlated across the edge of two blocks.
	leak = 1.1
	// drift is the relative standard deviation allowed for a server's speed
	// from run to run, which one run cannot show.
	drift = 0.01
)

// A blockedRun is the steady window of a run, cut up in two ways.
type blockedRun struct {
	*Run
	// byPair has equally many requests in each block, and a request in the
	// same block as its twin in the other run.
	byPair [blockCount][]*analysis.Request
	// byTime has blocks of equal length, for rates.
	byTime [blockCount][]*analysis.Request
}

type blocks struct {
	a, b  blockedRun
	pairs int
}

// cutBlocks pairs the requests of two runs. Drawing a pair together takes the
// luck of the workload out of the difference, and leaves out no request.
func cutBlocks(a, b *Run) *blocks {
	type key struct {
		arrival int
		source  string
		turn    int32
	}
	type timed struct {
		*analysis.Request
		side *blockedRun
		at   float64 // a share of the steady window
	}
	cut := &blocks{a: blockedRun{Run: a}, b: blockedRun{Run: b}}
	var all []timed
	// Branches of a conversation may share a turn's number; they pair in order.
	waiting := make(map[key][]float64)
	for _, side := range []*blockedRun{&cut.a, &cut.b} {
		from, length := side.Since(side.Summary.WarmupEndUnix), max(side.steady().WallClockS, 1e-6)
		for _, r := range side.Requests {
			if !r.Steady {
				continue
			}
			at, session := min(max((r.Dispatch-from)/length, 0), 1), side.Sessions[r.Session]
			block := min(int(at*blockCount), blockCount-1)
			side.byTime[block] = append(side.byTime[block], r)
			if k := (key{session.Arrival, session.Source, r.Turn}); side == &cut.a {
				waiting[k] = append(waiting[k], at)
			} else if twins := waiting[k]; len(twins) > 0 {
				at, waiting[k] = twins[0], twins[1:]
				cut.pairs++
			}
			all = append(all, timed{r, side, at})
		}
	}
	slices.SortStableFunc(all, func(x, y timed) int { return cmp.Compare(x.at, y.at) })
	block := 0
	for i, p := range all {
		if i > 0 && p.at > all[i-1].at {
			block = i * blockCount / len(all)
		}
		p.side.byPair[block] = append(p.side.byPair[block], p.Request)
	}
	return cut
}

// A draw says how many times each block was drawn.
type draw [blockCount]int

// An estimator returns a figure of a draw, or NaN. It is nil where the data are too few.
type estimator func(*draw) float64

// margin returns half the width of the interval for b − a, or NaN.
func (c *blocks) margin(f *Figure, a, b float64) float64 {
	estimateA, estimateB := f.resample(&c.a), f.resample(&c.b)
	empty := func(block []*analysis.Request) bool { return len(block) == 0 }
	if estimateA == nil || estimateB == nil || slices.ContainsFunc(c.a.byPair[:], empty) || slices.ContainsFunc(c.b.byPair[:], empty) {
		return math.NaN()
	}
	var differences []float64
	draws := 0
	for _, w := range allDraws() {
		draws += w.ways
		if difference := f.scale(estimateB(&w.draw)) - f.scale(estimateA(&w.draw)); !math.IsNaN(difference) {
			differences = append(differences, slices.Repeat([]float64{difference}, w.ways)...)
		}
	}
	// Too many draws without a value: the figure rests on a block or two.
	if 20*len(differences) < 19*draws {
		return math.NaN()
	}
	margin := leak * critical(blockCount-1) * math.Sqrt(variance(differences)*blockCount/(blockCount-1))
	switch allowance := critical(math.Inf(1)) * drift; {
	case f.isTime:
		return math.Hypot(margin, allowance*math.Sqrt2)
	case f.isRate:
		return math.Hypot(margin, allowance*math.Hypot(a, b))
	}
	return margin
}

// A weightedDraw is a draw and the number of orders in which it can come about.
type weightedDraw struct {
	draw
	ways int
}

// allDraws lists every resample, so that the bootstrap is exact and needs no seed.
func allDraws() (all []weightedDraw) {
	var extend func(d draw, block, left, ways int)
	extend = func(d draw, block, left, ways int) {
		if block == blockCount-1 {
			d[block] = left
			all = append(all, weightedDraw{d, ways})
			return
		}
		for times := range left + 1 {
			d[block] = times
			extend(d, block+1, left-times, ways)
			ways = ways * (left - times) / (times + 1)
		}
	}
	extend(draw{}, 0, blockCount, 1)
	return all
}

// sum returns an estimator of the sum of a value over the drawn blocks.
func sum(cut *[blockCount][]*analysis.Request, value func(*analysis.Request) float64) estimator {
	var sums [blockCount]float64
	for i, block := range cut {
		for _, r := range block {
			sums[i] += value(r)
		}
	}
	return func(d *draw) (total float64) {
		for i, times := range d {
			total += float64(times) * sums[i]
		}
		return total
	}
}

func total(value func(*analysis.Request) float64) func(*blockedRun) estimator {
	return func(run *blockedRun) estimator { return sum(&run.byPair, value) }
}

func perSecond(value func(*analysis.Request) float64) func(*blockedRun) estimator {
	return func(run *blockedRun) estimator {
		return sum(&run.byTime, func(r *analysis.Request) float64 { return value(r) / run.steady().WallClockS })
	}
}

func quotient(part, whole estimator) estimator {
	return func(d *draw) float64 { return part(d) / whole(d) }
}

func attainment(run *blockedRun) estimator {
	return quotient(
		sum(&run.byPair, func(r *analysis.Request) float64 { return one(r.MetSLO) }),
		sum(&run.byPair, func(*analysis.Request) float64 { return 1 }))
}

func hitRatio(run *blockedRun) estimator {
	known := func(r *analysis.Request) float64 { return one(run.Analysis.HitKnown(r)) }
	return quotient(
		sum(&run.byPair, func(r *analysis.Request) float64 { return known(r) * float64(r.Cached) }),
		sum(&run.byPair, func(r *analysis.Request) float64 { return known(r) * float64(r.Input) }))
}

// percentile finds a draw's order statistics by bisection, so that a resample
// costs next to nothing however long the run.
func percentile(value func(*analysis.Request) float64, p float64) func(*blockedRun) estimator {
	return func(run *blockedRun) estimator {
		var sorted [blockCount][]float64
		for i, block := range run.byPair {
			sorted[i] = analysis.Values(block, value)
			slices.Sort(sorted[i])
		}
		all := slices.Concat(sorted[:]...)
		// With next to nothing beyond it, a percentile is a maximum, which no bootstrap can bound.
		if float64(len(all))*(1-p) < 1.99 {
			return nil
		}
		slices.Sort(all)
		return func(d *draw) float64 {
			upTo := func(limit float64) (count int) {
				for i, times := range d {
					count += times * sort.Search(len(sorted[i]), func(j int) bool { return sorted[i][j] > limit })
				}
				return count
			}
			count := upTo(math.Inf(1))
			if count == 0 {
				return math.NaN()
			}
			ranked := func(rank int) float64 {
				return all[sort.Search(len(all), func(i int) bool { return upTo(all[i]) > min(rank, count-1) })]
			}
			below, between := math.Modf(p * float64(count-1))
			return stats.Quantile([]float64{ranked(int(below)), ranked(int(below) + 1)}, between)
		}
	}
}
