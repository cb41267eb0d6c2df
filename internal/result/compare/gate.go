package compare

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	// gateConfidence is how sure a gate must be that a figure is within its limit.
	gateConfidence = 0.9
	// fewestSuccesses leaves two requests beyond a p90.
	fewestSuccesses = 20
)

// A GateState is the outcome of a gate, in one word.
type GateState string

// The states.
const (
	GatePassed       GateState = "passed"
	GateRegressed    GateState = "regressed"
	GateInconclusive GateState = "inconclusive"
)

// A Gate says whether B is shown to be no worse than A by more than a limit.
type Gate struct {
	State GateState `json:"state"`
	// Text is one sentence. If the gate is inconclusive, it ends with what to change.
	Text string `json:"text"`
}

// ApplyGate sets the Gate of a result of Two. The limit is a share of A.
func (t *Table) ApplyGate(limit float64) {
	t.Gate = t.Cells[1].Versus.gate(t.Cells[1].Runs, limit)
}

// gate takes all the runs of B, also those that the comparison left out.
func (c *Comparison) gate(b []*Run, limit float64) *Gate {
	allowed := fmt.Sprintf("%.6g%%", 100*limit)
	if worse := c.regressions(limit); worse != nil {
		return &Gate{GateRegressed, fmt.Sprintf("B is worse by more than %s: %s.", allowed, strings.Join(worse, "; "))}
	}
	if doubt := cmp.Or(c.unusableRun(b, limit), c.missingFigure(), c.unboundedFigure(limit)); doubt != "" {
		return &Gate{GateInconclusive, fmt.Sprintf("B is not shown to be within %s of A: %s.", allowed, doubt)}
	}
	return &Gate{GatePassed, fmt.Sprintf("B is within %s of A.", allowed)}
}

// beyond reports whether a loss is more than limit times A, allowing for the rounding of floats.
func (d *Difference) beyond(limit, loss float64) bool { return loss > (limit+1e-9)**d.A }

func (d *Difference) describe(f *Figure) string {
	return fmt.Sprintf("%s went from %s to %s", f.Key, f.Format(*d.A), f.Format(*d.B))
}

func (c *Comparison) regressions(limit float64) (found []string) {
	for _, f := range Figures() {
		if d := c.Metrics[f.Key]; d.Verdict == Worse && d.beyond(limit, math.Abs(*d.Difference)) {
			found = append(found, d.describe(&f))
		}
	}
	return found
}

// unusableRun returns why a run says nothing of its set-up, or "". A baseline counts
// too: one that is slow for a wrong reason hides a regression.
func (c *Comparison) unusableRun(b []*Run, limit float64) string {
	for _, run := range slices.Concat(b, c.a) {
		switch s := run.Summary; {
		case run.doubt() != "":
			return run.doubt()
		case s.Completed.Steady < fewestSuccesses:
			return fmt.Sprintf("%s has only %d of the %d successes that a p90 needs; use a longer --duration", run.Dir, s.Completed.Steady, fewestSuccesses)
		case s.LateS > limit*stats.Or(run.steady().TTFT.P50, 0):
			return fmt.Sprintf("in %s this machine ran up to %s late, which is more than the limit allows of the TTFT; free some CPU", run.Dir, units.Seconds(s.LateS))
		}
	}
	if left := without(b, c.b); len(left) > 0 {
		return fmt.Sprintf("no run of A has the seed of %s; run A with --seed %d", left[0].Dir, left[0].Seed)
	}
	if biasedVerdict(c.a, c.b) == Better {
		return fmt.Sprintf("its latencies leave out the %s of its requests that failed or were cut, against %s in A; fix the errors, or use a longer --drain",
			units.Percent(lostShare(c.b)), units.Percent(lostShare(c.a)))
	}
	return ""
}

// missingFigure names a run that lacks a time which another has, or any figure that A has.
func (c *Comparison) missingFigure() string {
	runs := slices.Concat(c.b, c.a)
	for _, f := range Figures() {
		d, compared := c.Metrics[f.Key]
		if i := slices.IndexFunc(runs, func(r *Run) bool { return f.of(r) == nil }); compared && i >= 0 && (f.isTime && !f.ofTasks || d.A != nil) {
			return fmt.Sprintf("%s has no %s; fix what its report warns of, and run it again", runs[i].Dir, f.Key)
		}
	}
	return ""
}

// unboundedFigure describes the figure that may be furthest beyond the limit, or returns "".
func (c *Comparison) unboundedFigure(limit float64) (doubt string) {
	remedy := "add seeds on both sides"
	if groupBySeed(c.a, c.b) == nil {
		remedy = "run both sides on the same seeds"
	}
	furthest := 0.0
	for _, f := range Figures() {
		switch d := c.Metrics[f.Key]; {
		case d.Difference == nil:
		// Seeds that disagree on the size of a loss widen its interval, which must not hide it.
		case d.beyond(limit, -f.better**d.Difference) && d.standsOut:
			return fmt.Sprintf("%s, though the runs disagree on how much; take it for a regression, or %s", d.describe(&f), remedy)
		case f.isRare:
		case d.beyond(limit, -f.better**d.Difference):
			doubt, furthest = fmt.Sprintf("%s, which may be noise; %s", d.describe(&f), remedy), math.Inf(1)
		case math.IsInf(furthest, 1): // what follows is a lesser doubt than the one found
		case d.Low == nil:
			doubt, furthest = fmt.Sprintf("the runs have too few data to bound %s; use a longer --duration, or %s", f.Key, remedy), math.Inf(1)
		case d.beyond(limit, d.worst) && d.worst / *d.A > furthest:
			furthest = d.worst / *d.A
			doubt = fmt.Sprintf("the noise leaves room for %s to be %.0f%% worse; %s, or allow that much", f.Key, math.Ceil(100*furthest), remedy)
		}
	}
	return doubt
}
