package grid

import (
	"cmp"
	"io"
	"math"
	"os"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// A runKey names a run. It has the cell's settings, so that a cell that has changed is played again.
type runKey struct {
	Cell     string `json:"cell"`
	Settings string `json:"settings"`
	Policy   policy `json:"policy"`
	Seed     int    `json:"seed"`
}

// A resultRow is a line of the results file. Of two with one key, the later counts.
type resultRow struct {
	runKey
	figures
	Seconds float64 `json:"seconds"`
}

// results are the figures of the runs so far.
type results struct {
	*player
	known map[runKey]figures
	file  io.Writer
}

// openResults reads and extends the file at path, unless that is empty. It forgets the runs of stale policies.
func openResults(p *player, path string, isStale func(policy) bool) *results {
	r := &results{p, make(map[runKey]figures), io.Discard}
	if path == "" {
		return r
	}
	file := testenv.Must(os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o644))
	p.Cleanup(func() { p.check(file.Close()) })
	r.file = file
	for row, err := range files.ReadJSONLines[resultRow](file, nil) {
		p.check(err)
		if !isStale(row.Policy) {
			r.known[row.runKey] = row.figures
		}
	}
	return r
}

// of returns the figures of a run. If they are not known it plays the run, if it may.
func (r *results) of(c cell, p policy, seed int, mayPlay bool) (f figures, ok bool) {
	key := runKey{c.name, c.settings(), p, seed}
	if f, ok = r.known[key]; ok || !mayPlay {
		return f, ok
	}
	start := time.Now()
	r.known[key] = r.play(c, p, seed)
	r.check(files.WriteJSONLine(r.file, resultRow{key, r.known[key], time.Since(start).Round(time.Millisecond).Seconds()}))
	return r.known[key], true
}

// hopeless is the shortfall at which a rival stops, in points of attainment summed over its seeds.
const hopeless = 10

// race gives the rivals the seeds from 1 on. Unless it is thorough, a rival stops once it is hopelessly behind
// the leader, or outside the best 8, 6 and then 4. It returns the runs of each, and the best of those that went furthest.
func race(rivals []policy, seeds int, thorough bool, figuresOf func(p policy, seed int) (figures, bool)) (runs map[policy][]figures, best policy) {
	runs = make(map[policy][]figures)
	left := slices.Clone(rivals)
	attained := func(p policy) float64 { return mean(runs[p]).Attainment }
	for seed := 1; seed <= seeds; seed++ {
		for _, p := range left {
			if f, ok := figuresOf(p, seed); ok {
				runs[p] = append(runs[p], f)
			}
		}
		if left = slices.DeleteFunc(left, func(p policy) bool { return len(runs[p]) < seed }); len(left) == 0 {
			break
		}
		slices.SortStableFunc(left, func(a, b policy) int { return cmp.Compare(attained(b), attained(a)) })
		if best = left[0]; !thorough {
			left = left[:min(len(left), max(4, 10-2*seed))]
			left = slices.DeleteFunc(left, func(p policy) bool { return (attained(best)-attained(p))*float64(seed) > hopeless })
		}
	}
	return runs, best
}

func mean(runs []figures) (m figures) {
	for _, f := range runs {
		m.Attainment += f.Attainment / float64(len(runs))
		m.HitRatio += f.HitRatio / float64(len(runs))
	}
	return m
}

// lead returns by how many points a attains more than b over the seeds that both have, and the standard error of that.
func lead(a, b []figures) (points, standardError float64) {
	n := min(len(a), len(b))
	points = mean(a[:n]).Attainment - mean(b[:n]).Attainment
	squares := 0.0
	for i := range n {
		deviation := a[i].Attainment - b[i].Attainment - points
		squares += deviation * deviation
	}
	return points, math.Sqrt(squares / float64(n*(n-1)))
}
