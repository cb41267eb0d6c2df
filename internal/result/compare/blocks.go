package compare

import (
	"cmp"
	"math"
	"slices"
	"sort"
	"unique"

	"gonum.org/v1/gonum/stat"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
)

const (
	// Few, long blocks keep what is correlated within one; Student's t makes up for their number.
	blockCount = 5
	// edgeCorrection widens an interval for the correlation between neighbouring blocks.
	edgeCorrection = 1.1
	// drift is the relative standard deviation allowed for a server's speed
	// from run to run, which one run cannot show.
	drift = 0.01
)

// A request is what the bootstrap needs of a turn in the steady window. It is a
// fraction of an analysis.Request, so that every repeat can keep its own.
type request struct {
	twin twinKey
	// at is its first dispatch, as a share of the window.
	at float32
	// These are NaN unless it succeeded.
	ttft, tpot, latency float32
	// input and cached are 0 unless its hit is known.
	input, cached, output int32
	ok, metSLO            bool
	failedAttempts        int16
	// task is nil unless it starts one.
	task *task
}

// A twinKey identifies a turn across two runs of one seed, whose requests for it are twins.
type twinKey struct {
	source        unique.Handle[string]
	arrival, turn int32
}

func steadyRequests(run *analysis.Run, explained *analysis.Analysis) []request {
	requests := make([]request, 0, run.Facts.Windows.Steady.Turns())
	from, length := run.Since(run.Facts.WarmupEndUnix), max(run.Facts.Windows.Steady.WallClockS, 1e-6)
	tasks := tasksByStart(run)
	earlier := make(map[int32][]*analysis.Request) // the attempts at a session's open turn
	for _, r := range run.Requests {
		if !r.Steady {
			continue
		}
		if r.Retried {
			earlier[r.Session] = append(earlier[r.Session], r)
			continue
		}
		dispatch, failures := r.Dispatch, len(earlier[r.Session])
		if failures > 0 {
			dispatch = earlier[r.Session][0].Dispatch
			delete(earlier, r.Session)
		}
		if r.Failed {
			failures++
		}
		session, unknown := run.Sessions[r.Session], float32(math.NaN())
		kept := request{
			twin: twinKey{unique.Make(session.Source), int32(session.Arrival), r.Turn}, at: float32(min(max((dispatch-from)/length, 0), 1)),
			ttft: unknown, tpot: unknown, latency: unknown, output: r.Output, ok: r.OK, failedAttempts: int16(failures), metSLO: r.MetSLO,
		}
		start := taskStart{session.Arrival, dispatch}
		kept.task = tasks[start]
		delete(tasks, start) // a side call may leave in the same instant
		if r.OK {
			kept.ttft, kept.tpot, kept.latency = float32(analysis.TTFT(r)), float32(r.TPOT), float32(analysis.Latency(r))
		}
		if explained.HitKnown(r) {
			kept.input, kept.cached = r.Input, r.Cached
		}
		requests = append(requests, kept)
	}
	return requests
}

// A blockedRun is the steady window of a run, cut up in two ways.
type blockedRun struct {
	*Run
	// byPair has equally many requests in each block, and a request in the
	// same block as its twin in the other run.
	byPair [blockCount][]*request
	// byTime has blocks of equal length, for rates.
	byTime [blockCount][]*request
}

type blocks struct {
	a, b  blockedRun
	pairs int
}

// cutBlocks pairs the requests of two runs. Drawing a pair together takes the
// workload's variance out of the difference. Requests without a twin are kept too.
func cutBlocks(a, b *Run) *blocks {
	type timed struct {
		*request
		side *blockedRun
		at   float32
	}
	cut := &blocks{a: blockedRun{Run: a}, b: blockedRun{Run: b}}
	var all []timed
	// Branches of a conversation may share a turn's number; they pair in order.
	waiting := make(map[twinKey][]float32)
	for _, side := range []*blockedRun{&cut.a, &cut.b} {
		for i := range side.requests {
			r := &side.requests[i]
			at, block := r.at, min(int(r.at*blockCount), blockCount-1)
			side.byTime[block] = append(side.byTime[block], r)
			if side == &cut.a {
				waiting[r.twin] = append(waiting[r.twin], at)
			} else if twins := waiting[r.twin]; len(twins) > 0 {
				at, waiting[r.twin] = twins[0], twins[1:]
				cut.pairs++
			}
			all = append(all, timed{r, side, at})
		}
	}
	slices.SortFunc(all, func(x, y timed) int { return cmp.Compare(x.at, y.at) })
	block := 0
	for i, p := range all {
		if i > 0 && p.at > all[i-1].at {
			block = i * blockCount / len(all)
		}
		p.side.byPair[block] = append(p.side.byPair[block], p.request)
	}
	return cut
}

// A draw says how many times each block was drawn.
type draw [blockCount]int

// An estimator computes a figure from the drawn blocks, or NaN. It is nil where the data are too few.
type estimator func(*draw) float64

// variance returns that of b − a from block to block, or NaN.
func (c *blocks) variance(f *Figure) float64 {
	estimateA, estimateB := f.resample(&c.a), f.resample(&c.b)
	empty := func(block []*request) bool { return len(block) == 0 }
	if estimateA == nil || estimateB == nil || slices.ContainsFunc(c.a.byPair[:], empty) || slices.ContainsFunc(c.b.byPair[:], empty) {
		return math.NaN()
	}
	var differences, weights []float64
	draws, valued := 0, 0
	for _, w := range allDraws() {
		draws += w.ways
		if difference := f.scale(estimateB(&w.draw)) - f.scale(estimateA(&w.draw)); !math.IsNaN(difference) {
			differences, weights, valued = append(differences, difference), append(weights, float64(w.ways)), valued+w.ways
		}
	}
	// Too many draws without a value: the figure rests on a block or two.
	if 20*valued < 19*draws {
		return math.NaN()
	}
	return edgeCorrection * edgeCorrection * max(0, stat.Variance(differences, weights)) * blockCount / (blockCount - 1)
}

// pairNoise returns the noise in the difference of two runs, averaged over pairs of
// runs, plus an allowance for drift. a and b are the figure's values on each side.
func pairNoise(f *Figure, pairs []*blocks, a, b float64) noise {
	var variances []float64
	for _, pair := range pairs {
		variances = append(variances, pair.variance(f))
	}
	n := noise{stat.Mean(variances, nil), float64(len(pairs) * (blockCount - 1))}
	switch allowance := (noise{drift * drift, math.Inf(1)}); {
	case f.isTime:
		return n.plus(allowance.times(2))
	case f.isRate:
		return n.plus(allowance.times(a*a + b*b))
	}
	return n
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
func sum(cut *[blockCount][]*request, value func(*request) float64) estimator {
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

func total(value func(*request) float64) func(*blockedRun) estimator {
	return func(run *blockedRun) estimator { return sum(&run.byPair, value) }
}

func perSecond(value func(*request) float64) func(*blockedRun) estimator {
	return func(run *blockedRun) estimator {
		return sum(&run.byTime, func(r *request) float64 { return value(r) / run.steady().WallClockS })
	}
}

func ratio(part, whole func(*request) float64) func(*blockedRun) estimator {
	return func(run *blockedRun) estimator {
		parts, wholes := sum(&run.byPair, part), sum(&run.byPair, whole)
		return func(d *draw) float64 { return parts(d) / wholes(d) }
	}
}

// percentile finds a draw's order statistics by bisection, so that a resample
// costs next to nothing however long the run.
func percentile(value func(*request) float32, p float64) func(*blockedRun) estimator {
	return func(run *blockedRun) estimator {
		type sample struct {
			seconds float32
			block   int8
		}
		var all []sample
		for i, block := range run.byPair {
			for _, r := range block {
				if seconds := value(r); !math.IsNaN(float64(seconds)) {
					all = append(all, sample{seconds, int8(i)})
				}
			}
		}
		// With next to nothing beyond it, a percentile is a maximum, which no bootstrap can bound.
		if float64(len(all))*(1-p) < 1.99 {
			return nil
		}
		slices.SortFunc(all, func(x, y sample) int { return cmp.Compare(x.seconds, y.seconds) })
		// counts[i] says how many of all[:i+1] are in each block.
		counts := make([][blockCount]int32, len(all))
		for i, s := range all {
			counts[i] = counts[max(0, i-1)]
			counts[i][s.block]++
		}
		return func(d *draw) float64 {
			upTo := func(i int) (count int) {
				for block, times := range d {
					count += times * int(counts[i][block])
				}
				return count
			}
			count := upTo(len(all) - 1)
			if count == 0 {
				return math.NaN()
			}
			ranked := func(rank int) float64 {
				return float64(all[sort.Search(len(all), func(i int) bool { return upTo(i) > min(rank, count-1) })].seconds)
			}
			below, between := math.Modf(p * float64(count-1))
			return stats.Quantile([]float64{ranked(int(below)), ranked(int(below) + 1)}, between)
		}
	}
}
