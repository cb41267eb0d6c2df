package report

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/metrics"
)

const (
	// A chart shows about usualBuckets at any zoom. Whatever a run's length, the
	// page holds at most finestBuckets for it, besides those that gaps add.
	usualBuckets, finestBuckets = 100, 2400
	// Before a zoom, a percentile takes about requestsPerBucket, unless that leaves too few buckets.
	requestsPerBucket, fewestBuckets = 30, 24
	maxGaps                          = 100
)

// A grid divides a run's time into buckets, each from one edge up to the next.
// Most are Width seconds long; some end early or late, at a gap or with the run.
type grid struct {
	Width float64 `json:"width"`
	Edges floats  `json:"edges"`
}

// A gap is whole seconds in which nothing was sent, answered or read.
type gap struct{ from, to float64 }

// newGrids returns grids from the coarsest to the finest. Each has all the edges of
// the one before, and a gap has a bucket of its own as soon as it is wide enough to see.
func newGrids(end float64, gaps []gap) []grid {
	widths := bucketWidths(end)
	grids, edges := make([]grid, len(widths)), []float64{0, end}
	for i, milliseconds := range widths {
		width := milliseconds / 1000
		for _, g := range gaps {
			if width > 1 && (g.to-g.from >= width/4 || i == len(widths)-1) {
				edges = append(edges, min(max(g.from, 0), end), min(max(g.to, 0), end))
			}
		}
		slices.Sort(edges)
		fixed := slices.Compact(edges)
		edges = slices.Clone(fixed)
		for step := milliseconds; step/1000 < end; step += milliseconds {
			// A sliver of a bucket would make a wild rate.
			at := step / 1000
			if next, _ := slices.BinarySearch(fixed, at); min(fixed[next]-at, at-fixed[next-1]) >= width/2 {
				edges = append(edges, at)
			}
		}
		slices.Sort(edges)
		grids[i] = grid{width, slices.Clone(edges)}
	}
	return grids
}

// bucketWidths returns round times in milliseconds, the widest first. Each is a multiple of the next.
func bucketWidths(end float64) []float64 {
	round := []float64{10, 50, 250, 1e3, 2e3, 5e3, 10e3, 15e3, 30e3, 60e3, 120e3, 300e3, 600e3, 900e3, 1800e3, 3600e3}
	for round[len(round)-1] < 1000*end {
		round = append(round, 4*round[len(round)-1])
	}
	var widths []float64
	for _, width := range round {
		if widths == nil && 1000*end/width <= finestBuckets || widths != nil && width >= 3*widths[0] && math.Mod(width, widths[0]) == 0 {
			widths = slices.Insert(widths, 0, width)
			if 1000*end/width <= fewestBuckets {
				break
			}
		}
	}
	return widths
}

// gridsFrom returns the grids from the one that comes nearest to so many buckets.
func gridsFrom(grids []grid, buckets int) []grid {
	distance := func(g grid) float64 { return math.Abs(math.Log(g.Edges[len(g.Edges)-1] / g.Width / float64(buckets))) }
	for len(grids) > 1 && distance(grids[1]) <= distance(grids[0]) {
		grids = grids[1:]
	}
	return grids
}

// intoBuckets returns the values that fall into each bucket. They are in the order of their times.
func intoBuckets[T any](g grid, values []T, at func(T) float64) [][]T {
	// Times are good to a microsecond, and one on an edge must not fall short of it.
	const slack = 5e-7
	buckets := make([][]T, len(g.Edges)-1)
	for i := range buckets {
		size := len(values)
		if i < len(buckets)-1 {
			size, _ = slices.BinarySearchFunc(values, g.Edges[i+1]-slack, func(v T, edge float64) int { return cmp.Compare(at(v), edge) })
		}
		buckets[i], values = values[:size], values[size:]
	}
	return buckets
}

// gapsIn returns the pauses among values, in the order of their times, that outlast so many usual ones, both before and after.
func gapsIn[T any](values []T, at func(T) float64, usual int) (gaps []gap) {
	for i := usual; i+1+usual < len(values); i++ {
		from, to := at(values[i]), at(values[i+1])
		if pause := to - from; pause >= 2 && pause > from-at(values[i-usual]) && pause > at(values[i+1+usual])-to {
			gaps = append(gaps, gap{math.Floor(from+1e-6) + 1, math.Floor(to)})
		}
	}
	return gaps
}

// findGaps returns a run's outages, and its longest pauses in requests, successes and readings.
func findGaps(run *analysis.Run, outages []analysis.Outage) (gaps []gap) {
	succeeded := slices.DeleteFunc(slices.Clone(run.Requests), func(r *analysis.Request) bool { return !r.OK })
	// Requests come at random, and readings by the clock.
	gaps = append(gapsIn(run.Requests, dispatch, 20), gapsIn(succeeded, dispatch, 20)...)
	gaps = append(gaps, gapsIn(run.Facts.Samples, func(s metrics.Sample) float64 { return run.Since(s.Unix) }, 3)...)
	for _, g := range run.Gauges {
		gaps = append(gaps, gapsIn(g.Readings, func(r analysis.Reading) float64 { return r.At }, 3)...)
	}
	slices.SortFunc(gaps, func(a, b gap) int { return cmp.Or(cmp.Compare(b.to-b.from, a.to-a.from), cmp.Compare(a.from, b.from)) })
	gaps = slices.Compact(gaps)
	gaps = gaps[:min(len(gaps), maxGaps)]
	for _, o := range outages {
		gaps = append(gaps, gap{math.Ceil(o.FromS), math.Floor(o.FromS + o.LengthS)})
	}
	return gaps
}
