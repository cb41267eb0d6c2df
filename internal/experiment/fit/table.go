package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
)

const (
	// A published TTFT depends on how the benchmark ramps up and on the engine's flags, which no table states.
	publishedTTFTWeight = 0.1

	fewestPoints    = 3
	mostPoints      = 500
	mostConcurrency = 4096
	longestLength   = 1 << 20
)

// A point is one row of a table. A latency of 0 is unknown.
type point struct {
	input, output, concurrency int
	ttft, tpot                 float64 // in seconds
	heldOut                    bool
}

// FromTable reads published mean latencies from a CSV file. It takes the rows in which
// each column that where names, as KEY=VALUE, has one of the values given for it.
func FromTable(path string, where []string) (*Measurement, error) {
	t, err := readTable(path, where)
	var points []point
	if err == nil {
		points, err = t.points()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	m := measurePoints(points)
	m.Source = units.Counted(len(points), "row") + " of " + filepath.Base(path)
	if len(where) > 0 {
		m.Source += " where " + strings.Join(where, ",")
	}
	for _, column := range []string{"tp", "tp_size", "tensor_parallel_size"} {
		if size, err := t.number(t.rows[0], column); err == nil && size >= 1 && size <= 1024 && len(t.values(column)) == 1 {
			m.tensorParallel = int(size)
		}
	}
	if mixed := t.setUpColumns(); mixed != "" {
		m.Notes = append(m.Notes, "The rows are fitted as one worker, though they differ in "+mixed+". --where picks one set-up.")
	}
	return m, nil
}

// points returns the table's rows, which must be of one set-up.
func (t *table) points() (points []point, err error) {
	seen, repeated := make(map[[3]int]bool), false
	for _, r := range t.rows {
		p, err := t.point(r)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", r.line, err)
		}
		shape := [3]int{p.input, p.output, p.concurrency}
		repeated = repeated || seen[shape]
		seen[shape] = true
		points = append(points, p)
	}
	switch mixed := t.setUpColumns(); {
	case repeated && mixed != "":
		return nil, errors.New("the rows are of several set-ups, which differ in " + mixed + "; pick one with --where KEY=VALUE,...")
	case len(points) > mostPoints:
		return nil, fmt.Errorf("a fit takes up to %d rows, not %s; pick some with --where", mostPoints, units.Count(len(points)))
	case len(points) < fewestPoints:
		return nil, fmt.Errorf("a fit needs at least %d rows, and there are %d", fewestPoints, len(points))
	}
	return points, nil
}

var (
	ambiguousPoint = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	summaryLabel   = regexp.MustCompile(`(?i)^((grand |sub)?totals?|sum):?$`)
)

func (t *table) point(r row) (point, error) {
	if i := slices.IndexFunc(r.cells, summaryLabel.MatchString); i >= 0 {
		return point{}, fmt.Errorf("%q marks a summary of other rows; delete it", r.cells[i])
	}
	var errs []error
	count := func(column string, most int) int {
		value, err := t.number(r, column)
		if cell := t.cell(r, column); ambiguousPoint.MatchString(cell) {
			err = fmt.Errorf("%s is %q, whose point may mark thousands or decimals; write it without", column, cell)
		}
		if err == nil && !(value >= 1 && value <= float64(most)) {
			err = fmt.Errorf("%s must be from 1 to %s, not %v", column, units.Count(most), value)
		}
		errs = append(errs, err)
		return int(math.Round(value))
	}
	seconds := func(column string) float64 {
		if t.cell(r, column) == "" {
			return 0
		}
		value, err := t.number(r, column)
		if err == nil && !(value >= 0.001 && value <= 1e8) {
			err = fmt.Errorf("%s must be a time in milliseconds, or empty if it is unknown, not %v", column, value)
		}
		errs = append(errs, err)
		return value / 1000
	}
	p := point{count("isl", longestLength), count("osl", longestLength), count("concurrency", mostConcurrency), seconds("ttft_ms"), seconds("tpot_ms"), false}
	if p.output == 1 {
		p.tpot = 0
	}
	if err := cmp.Or(errs...); err != nil {
		return p, err
	}
	if p.ttft == 0 && p.tpot == 0 {
		return p, errors.New("it has neither ttft_ms nor tpot_ms")
	}
	return p, nil
}

// measurePoints holds out the highest concurrency, since predictions mostly reach beyond a table.
func measurePoints(points []point) *Measurement {
	m := &Measurement{points: points, wholeWorker: true}
	for _, p := range points {
		m.concurrency = max(m.concurrency, p.concurrency)
	}
	varies := slices.ContainsFunc(points, func(p point) bool { return p.concurrency != m.concurrency })
	m.Check = fmt.Sprintf("the median error of the rows at concurrency %d, by a fit of the other rows", m.concurrency)
	if !varies {
		m.Check = "the median error of every third row, by a fit of the other rows"
		m.Notes = append(m.Notes, "All rows have one concurrency, so the error says nothing about others.")
	}
	for i := range points {
		points[i].heldOut = varies && points[i].concurrency == m.concurrency || !varies && i%3 == 2
	}
	m.Loads = loadsOf(points, routine{rounds: 1})
	return m
}

// A routine is how the benchmarks of a table are taken to have sent their requests.
type routine struct {
	// Each slot sent so many requests, one after another.
	rounds int
	// uneven replies differ a little in length, so that the slots do not stay in step.
	uneven bool
}

// loadsOf returns the points as benchmarks.
func loadsOf(points []point, r routine) (loads []*Load) {
	for _, p := range points {
		load := new(Load)
		for i := range r.rounds * p.concurrency {
			output := p.output
			if r.uneven {
				output = spread(float64(output), float64(i)*math.Sqrt2)
			}
			load.add(Request{After: max(none, i-p.concurrency), Base: none, Prompt: p.input, Output: output})
		}
		load.Observations = []Observation{{Last: len(load.Requests) - 1, TTFT: p.ttft, TPOT: p.tpot, HeldOut: p.heldOut}}
		loads = append(loads, load)
	}
	return loads
}

// spread returns a length within a tenth of a mean. At the multiples of an irrational number they lie evenly, and at 0 is the mean.
func spread(mean, place float64) int {
	_, share := math.Modf(place + 0.5)
	return max(1, int(math.Round(mean*(0.9+0.2*share))))
}

// fitTable finds, along with the costs, two things that a table does not state: the routine of its
// benchmark, by which it sets m.Loads, and the token budget. All slots start at once, so with
// few rounds or a large budget more of the prefills fall into the TTFT, and less into the TPOT.
func (p *problem) fitTable(ctx context.Context, config engine.Config, m *Measurement, known *setup.Setup) solution {
	budgets := []int{config.MaxBatchedTokens}
	if !known.IsGiven(budgetKey) {
		budgets = append(budgets, max(1, config.MaxBatchedTokens/4))
	}
	config = p.start(config).config
	// Few rounds and a small budget also stand in for whatever else breaks up a wave of prefills. So each must divide the loss by this.
	const unusual, usualRounds = 3, 10
	best, bestScore := solution{}, math.Inf(1)
	for _, r := range []routine{{usualRounds, false}, {usualRounds, true}, {3, false}, {3, true}, {1, false}} {
		loads := m.place(loadsOf(m.points, r), known.Cluster.Simulator)
		if checkRoom(config, loads) != nil {
			continue
		}
		p.loads = observedIn(loads, false)
		for _, config.MaxBatchedTokens = range budgets {
			price := 1.0
			if config.MaxBatchedTokens != budgets[0] {
				price *= unusual
			}
			if r.rounds != usualRounds {
				price *= unusual
			}
			// A first step does most of the work, and shows whether more can pay.
			s := p.improve(ctx, p.evaluate(config), 1)
			if price*s.loss < 2*bestScore {
				s = p.improve(ctx, s, 2)
			}
			if price*s.loss < bestScore {
				best, bestScore, m.Loads, m.routine = s, price*s.loss, loads, r
			}
		}
	}
	p.loads = observedIn(m.Loads, false)
	best = p.improve(ctx, best, mostSteps)
	if m.concurrency > config.MaxSeqs && !known.IsGiven(seqsKey) {
		best = p.choose(ctx, best, []change{func(c *engine.Config) { c.MaxSeqs = m.concurrency }})
	}
	return best
}
