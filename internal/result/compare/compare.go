// Package compare tells whether set-ups differ by more than noise.
//
// The turns of a run are not independent: they share sessions, queues and a
// cache. So an interval never comes from the spread of single requests. It
// comes from the spread between repeats or, with one run a side, between long
// blocks of time.
package compare

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	// confidence is the level of every interval.
	confidence = 0.95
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
	PairedRepeats Method = "paired_repeats" // each seed was run once on each side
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
}

// A Difference is B − A for one figure, each the mean over its side's runs.
// Low and High are nil if the data are too few for an interval.
type Difference struct {
	A          *float64 `json:"a"`
	B          *float64 `json:"b"`
	Difference *float64 `json:"difference"`
	Low        *float64 `json:"low"`
	High       *float64 `json:"high"`
	Verdict    Verdict  `json:"verdict"`
}

// compare returns an error if the sides did not play one workload.
func compare(a, b []*Run) (*Comparison, error) {
	if err := sameWorkload(slices.Concat(a, b)); err != nil {
		return nil, err
	}
	c := &Comparison{Metrics: make(map[string]Difference), Method: Repeats, Confidence: confidence, Notes: notes(a, b)}
	// A margin is half the width of an interval, on the figure's scale.
	margin := func(_ *Figure, as, bs []float64) float64 { return unpairedMargin(as, bs) }
	if matched, ok := matchSeeds(a, b); ok {
		b, c.Method = matched, PairedRepeats
		margin = func(_ *Figure, as, bs []float64) float64 { return pairedMargin(as, bs) }
	} else if len(a) == 1 && len(b) == 1 {
		blocks := cutBlocks(a[0], b[0])
		c.Method, c.PairedRequests = Blocks, new(blocks.pairs)
		margin = func(f *Figure, as, bs []float64) float64 { return blocks.margin(f, as[0], bs[0]) }
	}
	for _, f := range Figures() {
		as, bs := f.values(a), f.values(b)
		if f.better == 0 || len(as)+len(bs) == 0 || f.needsSLO && a[0].Targets.SLO != b[0].Targets.SLO {
			continue
		}
		d := Difference{A: mean(as), B: mean(bs), Verdict: Inconclusive}
		if d.A != nil && d.B != nil {
			d.Difference = new(*d.B - *d.A)
		}
		// A run without the figure, such as one in which nothing succeeded, is no run to leave out.
		if len(as) == len(a) && len(bs) == len(b) {
			as, bs = f.scaleAll(as), f.scaleAll(bs)
			d.setInterval(&f, *mean(bs)-*mean(as), margin(&f, as, bs))
		}
		if f.isTime && d.Verdict == flattered(a, b) {
			d.Verdict = Inconclusive
		}
		c.Metrics[f.Key] = d
	}
	return c, nil
}

// setInterval takes the centre and the margin on the figure's scale.
func (d *Difference) setInterval(f *Figure, centre, margin float64) {
	low, high := centre-margin, centre+margin
	if f.isTime {
		// The margin belongs to the mean of the logarithms. One slow run can put
		// the difference of the plain means outside, and the interval grows to hold it.
		low, high = min(*d.A*math.Expm1(low), *d.Difference), max(*d.A*math.Expm1(high), *d.Difference)
	}
	if math.IsNaN(high) || math.IsInf(high, 0) {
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
}

// Regressions describes each figure that is worse by more than a share of A.
func (c *Comparison) Regressions(limit float64) []string {
	var found []string
	for _, f := range Figures() {
		if d := c.Metrics[f.Key]; d.Verdict == Worse && math.Abs(*d.Difference) > limit*math.Abs(*d.A) {
			found = append(found, fmt.Sprintf("%s went from %s to %s", f.Key, f.Format(*d.A), f.Format(*d.B)))
		}
	}
	return found
}

// Unshown describes what keeps B from showing that it is no worse: a run that
// did not reach its end, or a time that only A has.
func (t *Table) Unshown() []string {
	var found []string
	b := &t.Cells[1]
	for _, run := range b.Runs {
		if run.Summary.Interrupted {
			found = append(found, run.Dir+" did not reach its end")
		}
	}
	for _, f := range Figures() {
		if d := b.Versus.Metrics[f.Key]; f.isTime && d.A != nil && d.B == nil {
			found = append(found, f.Key+" is unknown in B")
		}
	}
	return found
}

func sameWorkload(runs []*Run) error {
	skipped := slices.ContainsFunc(runs, func(r *Run) bool {
		return r.Summary.Skipped.Warmup+r.Summary.Skipped.Steady+r.Summary.Skipped.Drain > 0
	})
	first := runs[0].Traits()
	for _, run := range runs[1:] {
		for i, trait := range run.Traits() {
			if trait != first[i] && (trait.Scope == folder.OfWorkload || trait.Scope == folder.OfSkipping && skipped) {
				return fmt.Errorf("different workloads: the %s is %q in %s and %q in %s", trait.Name, first[i].Value, runs[0].Dir, trait.Value, run.Dir)
			}
		}
	}
	return nil
}

// lostShare returns the share of the steady requests of some runs that are in no latency.
func lostShare(runs []*Run) float64 {
	lost, sent := 0, 0
	for _, run := range runs {
		lost += run.steady().RequestCount - run.steady().SuccessCount
		sent += run.steady().RequestCount
	}
	return stats.Or(stats.Ratio(lost, sent), 0)
}

// flattered returns the verdict on times that lost requests could explain, or
// "" if there is none. The slowest requests are the ones that time out or are
// cut, and a server that sheds load is quick with the rest.
func flattered(a, b []*Run) Verdict {
	switch excess := lostShare(b) - lostShare(a); {
	case excess > maxExcessLoss:
		return Better
	case excess < -maxExcessLoss:
		return Worse
	}
	return ""
}

func notes(a, b []*Run) []string {
	notes := []string{}
	differs := func(of func(*Run) string) bool {
		return slices.ContainsFunc(slices.Concat(a, b), func(r *Run) bool { return of(r) != of(a[0]) })
	}
	if differs(func(r *Run) string { return fmt.Sprint(r.Simulated) }) {
		notes = append(notes, "Some runs are simulated and some are not.")
	}
	if differs(func(r *Run) string { return r.Settings.API }) {
		notes = append(notes, "The runs used different APIs, so their prompts differ.")
	}
	if flattered(a, b) != "" {
		notes = append(notes, fmt.Sprintf("The first side lost %s of its requests and the second %s. Latencies cover successes alone, so the side that lost more is not called quicker.",
			units.Percent(lostShare(a)), units.Percent(lostShare(b))))
	}
	if a[0].Targets.SLO != b[0].Targets.SLO {
		notes = append(notes, "The sides have different SLOs, so attainment and goodput are left out.")
	}
	if len(a) == 1 && len(b) == 1 && a[0].Seed != b[0].Seed && a[0].Command == folder.CommandSRR {
		notes = append(notes, "The seeds differ, so the runs drew different sessions, which widens the intervals.")
	}
	return notes
}

// Explain says in a sentence or two what the intervals do and do not cover.
func (c *Comparison) Explain() string {
	if c.Method == Blocks {
		return fmt.Sprintf("95%% intervals from blocks of time, with %s paired. One run a side cannot show how a server drifts between runs; "+
			"%.0f%% is allowed for that. Repeat each side three times to measure it.", units.Counted(*c.PairedRequests, "request"), 100*drift)
	}
	return "95% intervals from the spread between " + strings.ReplaceAll(string(c.Method), "_", " ") + "."
}

// Two compares the runs of B with those of A. The result has the two cells,
// and the second one's Versus.
func Two(a, b []string) (*Table, error) {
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
	if len(a) == 0 || len(b) == 0 {
		return nil, errors.New("each side needs a run")
	}
	versus, err := compare(sides[0].Runs, sides[1].Runs)
	if err != nil {
		return nil, err
	}
	sides[1].Versus = versus
	return newTable(sides), nil
}
