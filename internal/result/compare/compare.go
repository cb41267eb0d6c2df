// Package compare tells whether set-ups differ by more than noise.
//
// The turns of a run are not independent: they share sessions, queues and a
// cache. So an interval never comes from the spread of single requests. It
// comes from the spread between long blocks of time, and between repeats.
package compare

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"gonum.org/v1/gonum/stat"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	// confidence is the level of every interval.
	confidence = 0.95
	// upperQuantile is the probability below the interval's upper end.
	upperQuantile = (1 + confidence) / 2
	// maxExcessLoss is how much more of its requests a side may lose and still be called quicker.
	maxExcessLoss = 0.01
)

// A Verdict says how B stands to A.
type Verdict string

// The verdicts.
const (
	Better       Verdict = "better"
	Worse        Verdict = "worse"
	Inconclusive Verdict = "inconclusive"
)

// A Method says where the intervals come from.
type Method string

// The methods.
const (
	Blocks        Method = "block_bootstrap"
	Repeats       Method = "repeats"
	PairedRepeats Method = "paired_repeats" // runs of one seed are set against each other
)

// A Comparison sets B against A.
type Comparison struct {
	// Metrics holds, by Figure.Key, each figure that a side has.
	Metrics    map[string]Difference `json:"metrics"`
	Method     Method                `json:"method"`
	Confidence float64               `json:"confidence"`
	// PairedRequests is how many steady requests both runs had, under Blocks.
	PairedRequests *int `json:"paired_requests"`
	// Notes say what else differs between the sides.
	Notes []string `json:"notes"`

	// a and b are the runs that it rests on.
	a, b []*Run
}

// A Difference is B − A for one figure, each the mean over its side's runs, or
// over its seeds where runs are paired.
// Low and High are nil if the data are too few for an interval.
type Difference struct {
	A          *float64 `json:"a"`
	B          *float64 `json:"b"`
	Difference *float64 `json:"difference"`
	Low        *float64 `json:"low"`
	High       *float64 `json:"high"`
	Verdict    Verdict  `json:"verdict"`

	// worst is the most by which B is worse, at gateConfidence, if Low and High are known.
	worst float64
	// standsOut reports that B is worse by more than the noise within runs, ignoring the noise between runs.
	standsOut bool
}

// compare returns an error if the sides did not play one workload.
func compare(a, b []*Run) (*Comparison, error) {
	if err := sameWorkload(slices.Concat(a, b)); err != nil {
		return nil, err
	}
	c := &Comparison{Metrics: make(map[string]Difference), Method: PairedRepeats, Confidence: confidence}
	groups := groupBySeed(a, b)
	if groups == nil {
		groups, c.Method = []group{{a, b}}, Repeats
	}
	for _, g := range groups {
		c.a, c.b = append(c.a, g.a...), append(c.b, g.b...)
	}
	if len(c.a) == 1 && len(c.b) == 1 {
		c.Method = Blocks
	}
	var pairs []*blocks
	for _, g := range groups {
		for i := 0; i < min(len(g.a), len(g.b)) && c.Method != Repeats; i++ {
			pairs = append(pairs, cutBlocks(g.a[i], g.b[i]))
		}
	}
	if c.Method == Blocks {
		c.PairedRequests = new(pairs[0].pairs)
	}
	c.Notes = notes(c.a, c.b)
	if left := slices.Concat(without(a, c.a), without(b, c.b)); len(left) > 0 {
		c.Notes = append(c.Notes, fmt.Sprintf("Left out, because the other side has no run with the same seed: %s.", folders(left)))
	}
	for _, f := range Figures() {
		as, bs := f.values(c.a), f.values(c.b)
		if f.better == 0 || len(as)+len(bs) == 0 || f.needsSLO && a[0].Targets.SLO != b[0].Targets.SLO ||
			f.Key == taskAttainmentKey && a[0].Targets.TaskSlowdown != b[0].Targets.TaskSlowdown {
			continue
		}
		d := meanDifference(&f, groups)
		// There is no interval if a run lacks the figure: leaving out a run in which nothing succeeded would favour its side.
		if whole := len(as) == len(c.a) && len(bs) == len(c.b); whole && c.Method == Repeats {
			d.setInterval(&f, unpairedEstimate(f.scaled(a), f.scaled(b)))
		} else if whole {
			d.setInterval(&f, pairedEstimate(&f, groups, pairNoise(&f, pairs, *d.A, *d.B)))
		}
		if f.isTime && d.Verdict == biasedVerdict(c.a, c.b) {
			d.Verdict = Inconclusive
		}
		c.Metrics[f.Key] = d
	}
	return c, nil
}

// meanDifference gives each group the same weight, however many runs it has.
func meanDifference(f *Figure, groups []group) Difference {
	mean := func(side func(group) []*Run) *float64 {
		var means []float64
		for _, g := range groups {
			if values := f.values(side(g)); values != nil {
				means = append(means, stat.Mean(values, nil))
			}
		}
		if means == nil {
			return nil
		}
		return new(stat.Mean(means, nil))
	}
	d := Difference{A: mean(func(g group) []*Run { return g.a }), B: mean(func(g group) []*Run { return g.b }), Verdict: Inconclusive}
	if d.A != nil && d.B != nil {
		d.Difference = new(*d.B - *d.A)
	}
	return d
}

func (d *Difference) setInterval(f *Figure, e estimate) {
	margin := e.margin()
	low, high := d.bound(f, e.centre, -margin), d.bound(f, e.centre, margin)
	if !e.noise.known() || math.IsInf(high, 0) {
		return
	}
	d.Low, d.High = &low, &high
	// Figures that differ only by the rounding of floats are equal.
	if tiny := 1e-9 * math.Abs(*d.A); low > tiny || high < -tiny {
		d.Verdict = Worse
		if f.better*low > 0 {
			d.Verdict = Better
		}
	}
	d.worst = -f.better * d.bound(f, e.centre, -f.better*e.noise.margin(gateConfidence))
	d.standsOut = -f.better*e.centre > e.withinRuns.margin(upperQuantile)
}

// bound converts centre+offset from the figure's scale to a difference. It clamps
// that so that A plus the difference is not negative, nor above 1 for a share.
func (d *Difference) bound(f *Figure, centre, offset float64) float64 {
	switch bound := centre + offset; {
	// The offset belongs to the mean of the logarithms. One slow run can put
	// the difference of the plain means outside, and the interval grows to hold it.
	case f.isTime && math.Signbit(offset):
		return min(*d.A*math.Expm1(bound), *d.Difference)
	case f.isTime:
		return max(*d.A*math.Expm1(bound), *d.Difference)
	case f.IsShare:
		return min(max(bound, 0-*d.A), 1-*d.A)
	default:
		return max(bound, 0-*d.A) // not −A, which is shown as −0
	}
}

func without(runs, some []*Run) []*Run {
	return slices.DeleteFunc(slices.Clone(runs), func(run *Run) bool { return slices.Contains(some, run) })
}

// folders names the first few of some runs.
func folders(runs []*Run) string {
	const most = 3
	var dirs []string
	for _, run := range runs[:min(most, len(runs))] {
		dirs = append(dirs, run.Dir)
	}
	if len(runs) > most {
		dirs = append(dirs, fmt.Sprintf("and %d more", len(runs)-most))
	}
	return strings.Join(dirs, ", ")
}

func sameWorkload(runs []*Run) error {
	skipped := slices.ContainsFunc(runs, func(r *Run) bool {
		return r.Summary.Skipped.Warmup+r.Summary.Skipped.Steady+r.Summary.Skipped.Drain > 0
	})
	first := runs[0].Traits()
	for _, run := range runs[1:] {
		for i, trait := range run.Traits() {
			if trait != first[i] && (trait.Match == setup.MatchWorkload || trait.Match == setup.MatchSkipping && skipped) {
				return fmt.Errorf("different workloads: %s is %q in %s and %q in %s", trait.Name, first[i].Value, runs[0].Dir, trait.Value, run.Dir)
			}
		}
	}
	return nil
}

// lostShare returns the share of the steady turns that did not succeed, and so are in no latency figure.
func lostShare(runs []*Run) float64 {
	lost, sent := 0, 0
	for _, run := range runs {
		lost += run.steady().Turns() - run.steady().SuccessCount
		sent += run.steady().Turns()
	}
	return stats.Or(stats.Ratio(lost, sent), 0)
}

// biasedVerdict returns the verdict on latencies that failed or cancelled requests could
// explain, or "". The slowest requests are the ones that time out or are
// cut, and a server that sheds load is quick with the rest.
func biasedVerdict(a, b []*Run) Verdict {
	switch excess := lostShare(b) - lostShare(a); {
	case excess > maxExcessLoss:
		return Better
	case excess < -maxExcessLoss:
		return Worse
	}
	return ""
}

func notes(a, b []*Run) []string {
	notes, all := []string{}, slices.Concat(a, b)
	if slices.ContainsFunc(all, func(r *Run) bool { return r.Summary.Simulated != a[0].Summary.Simulated }) {
		notes = append(notes, "Some runs are simulated and some are not.")
	}
	if slices.ContainsFunc(all, func(r *Run) bool { return r.API != a[0].API }) {
		notes = append(notes, "The runs used different APIs, so their prompts differ.")
	}
	if slices.ContainsFunc(all, func(r *Run) bool { return r.Retries != a[0].Retries }) {
		notes = append(notes, "The runs differ in --retries. Errors count attempts, and a turn that was sent again is timed from its first.")
	}
	if biasedVerdict(a, b) != "" {
		notes = append(notes, fmt.Sprintf("The first side lost %s of its requests and the second %s. Latencies cover successes alone, so the side that lost more is not called quicker.",
			units.Percent(lostShare(a)), units.Percent(lostShare(b))))
	}
	if a[0].Targets.SLO != b[0].Targets.SLO {
		notes = append(notes, "The sides have different SLOs, so attainment and goodput are left out.")
	}
	if a[0].Targets.TaskSlowdown != b[0].Targets.TaskSlowdown {
		notes = append(notes, "The sides have different limits on the slowdown, so task attainment is left out.")
	}
	if a[0].MaxContext != b[0].MaxContext && a[0].Compacted+b[0].Compacted > 0 {
		notes = append(notes, "The sides compacted their sessions to different context limits, so their prompts differ.")
	}
	if a[0].IsRealTraffic() {
		notes = append(notes, "Both sides are real traffic, so a difference may come from the load as well as from the server.")
	}
	if groupBySeed(a, b) == nil && a[0].Command == setup.SRR {
		notes = append(notes, "The seeds differ, so the runs drew different sessions, which widens the intervals.")
	}
	return notes
}

// Explain says in a sentence or two what the intervals do and do not cover.
func (c *Comparison) Explain() string {
	switch c.Method {
	case Blocks:
		return fmt.Sprintf("95%% intervals from blocks of time, with %s paired. One run a side cannot show how a server drifts between runs; "+
			"%.0f%% is allowed for that. Repeat each side three times to measure it.", units.Counted(*c.PairedRequests, "request"), 100*drift)
	case PairedRepeats:
		return "95% intervals from the spread between blocks of time and between repeats, paired by seed."
	}
	return "95% intervals from the spread between repeats."
}

// Two compares the runs of B with those of A. The result has the two cells,
// and the second one's Versus.
func Two(a, b []string) (*Table, error) {
	if len(a) == 0 || len(b) == 0 {
		return nil, errors.New("each side needs a run")
	}
	sides := make([]Side, 2)
	for i, cell := range []Cell{{Name: "A", Dirs: a}, {Name: "B", Dirs: b}} {
		side, err := load(cell)
		if err != nil {
			return nil, err
		}
		sides[i] = side
		for _, run := range side.Runs {
			if run.Summary.Attempted.Steady == 0 {
				return nil, fmt.Errorf("%s has no request in its steady window", run.Dir)
			}
		}
	}
	versus, err := compare(sides[0].Runs, sides[1].Runs)
	if err != nil {
		return nil, err
	}
	sides[1].Versus = versus
	return newTable(sides), nil
}
