package summary

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// A State is the outcome of a run, in one word.
type State string

// The states.
const (
	Passed           State = "passed"
	Missed           State = "missed"
	Inconclusive     State = "inconclusive" // its load, its sample or its client cannot support a verdict
	Interrupted      State = "interrupted"  // by a signal or a kill
	GaveUp           State = "gave_up"      // on too many failures
	NothingSucceeded State = "nothing_succeeded"
	NoVerdict        State = "no_verdict" // it had no targets, or something else stopped it
)

// A Verdict is the outcome of a run, worded once for the terminal and every page.
type Verdict struct {
	State State  `json:"state"`
	Text  string `json:"text"`
}

// Bad reports whether the server let the run down.
func (v Verdict) Bad() bool {
	return v.State == Missed || v.State == GaveUp || v.State == NothingSucceeded
}

// Labels returns what a reader must know before any figure.
func (s *Summary) Labels() []string {
	var labels []string
	if s.Simulated {
		labels = append(labels, "simulated")
	}
	if s.TimeScale != nil {
		labels = append(labels, fmt.Sprintf("times scaled by %g", *s.TimeScale))
	}
	if s.Interrupted {
		labels = append(labels, s.stopLabel())
	}
	return labels
}

func (s *Summary) stopLabel() string {
	switch s.Stop {
	case folder.StopGaveUp:
		return "gave up"
	case folder.StopFailed:
		return "stopped early"
	}
	return "interrupted"
}

// Shortfall says why a run has not passed the targets that it was given. It is "" if it has, or had none.
func (s *Summary) Shortfall(targets folder.Targets) string {
	switch {
	case s.Verdict.State == Passed || !hasTargets(targets):
		return ""
	case s.Verdict.State != Inconclusive && len(s.Missed) > 0:
		return "target missed: " + strings.Join(s.Missed, "; ")
	}
	return strings.ToLower(s.Verdict.Text[:1]) + strings.TrimSuffix(s.Verdict.Text[1:], ".")
}

func (e *evidence) verdict(s *Summary) Verdict {
	run := e.run
	counts := fmt.Sprintf("%s of %s succeeded.", units.Count(s.Completed.Steady), units.Counted(s.Attempted.Steady, "steady request"))
	failed := s.Errored.Warmup + s.Errored.Steady + s.Errored.Drain
	switch {
	case s.Successes() == 0 && failed > 0:
		return Verdict{NothingSucceeded, fmt.Sprintf("No request succeeded, and %s failed.", units.Count(failed))}
	case s.Successes() == 0 && s.PrimingErrors > 0 && s.Stop != folder.StopInterrupted:
		return Verdict{NothingSucceeded, fmt.Sprintf("No request succeeded: priming failed for %s.", units.Counted(s.PrimingErrors, "session"))}
	case s.Interrupted:
		return stoppedVerdict(run, s, counts)
	case s.Stop == folder.StopFailed:
		return Verdict{NoVerdict, "The run reached its end, but something failed that its figures depend on. " + counts}
	case s.Attempted.Steady == 0:
		return Verdict{NothingSucceeded, "No request was sent in the steady window."}
	case s.Completed.Steady == 0:
		return Verdict{NothingSucceeded, "No request of the steady window succeeded."}
	case !hasTargets(run.Targets):
		return Verdict{NoVerdict, counts + " No targets were set."}
	case s.Doubts.Has(Lateness) || s.Doubts.Has(ShortDrain):
		return Verdict{Inconclusive, "Inconclusive: " + cmp.Or(s.Doubts[Lateness], s.Doubts[ShortDrain]) + "."}
	case len(s.Missed) > 0:
		return Verdict{Missed, "Targets missed: " + strings.Join(s.Missed, "; ") + "."}
	}
	for _, reason := range []Reason{LightLoad, ShortLengths, SmallSample} {
		if s.Doubts.Has(reason) && (reason != ShortLengths || judgesSpeed(run.Targets)) {
			return Verdict{Inconclusive, "Inconclusive: " + s.Doubts[reason] + "."}
		}
	}
	text := "All targets met" + s.scaledClock()
	if caveats := e.caveats(s); caveats != nil {
		text += ", but " + strings.Join(caveats, ", and ")
	}
	return Verdict{Passed, text + ". " + counts}
}

// caveats returns what a pass must not be quoted without.
func (e *evidence) caveats(s *Summary) (caveats []string) {
	if s.Warned(WorkerDown) {
		caveats = append(caveats, "a worker was down")
	}
	if hour, target := s.WorstHour, e.run.Targets.Attainment; hour != nil && stats.Or(hour.SLOAttainment, 1) < target {
		caveats = append(caveats, fmt.Sprintf("in hour %d only %s of requests met the SLO", hour.Number(), percentBelow(*hour.SLOAttainment, target)))
	}
	// A stage that is short beside its sessions shows a surge, and not that its rate can be kept up.
	if peak := slices.MaxFunc(s.parts(), func(a, b part) int { return cmp.Compare(a.rate, b.rate) }); peak.stage > 0 {
		if share := e.longRunShare(peak.RequestCount+peak.SkippedCount, peak.rate, peak.WallClockS); share < leastDraw {
			caveats = append(caveats, fmt.Sprintf("%s had only %s of the requests that its rate brings in the long run", peak.name(), percentDown(share)))
		}
	}
	return caveats
}

func stoppedVerdict(run *folder.Run, s *Summary, counts string) Verdict {
	v := Verdict{Interrupted, "The run was interrupted"}
	switch {
	case run.Ending == nil:
		v.Text = "The run was killed or is still going. Its records end"
	case s.Stop == folder.StopGaveUp:
		v = Verdict{GaveUp, "The run gave up"}
	case s.Stop == folder.StopFailed:
		v = Verdict{NoVerdict, "The run stopped early"}
	}
	switch ran := s.Windows.Steady.WallClockS; {
	case ran == 0:
		v.Text += " before its steady window, so there are no figures."
		return v
	case s.Windows.Drain.WallClockS > 0:
		v.Text += " in the drain"
	case run.SteadyS > 0:
		v.Text += fmt.Sprintf(" %s into a steady window of %s", Length(ran), Length(run.SteadyS))
	default:
		v.Text += fmt.Sprintf(" %s into its steady window", Length(ran))
	}
	if hasTargets(run.Targets) {
		v.Text += ", so the targets are not shown to hold"
	}
	v.Text += ". " + counts
	return v
}

func hasTargets(t folder.Targets) bool { return t.HasSLO() || len(t.Require)+len(t.FailOn) > 0 }

// scaledClock qualifies a statement about times, if they were not real ones.
func (s *Summary) scaledClock() string {
	if s.TimeScale == nil {
		return ""
	}
	return fmt.Sprintf(" with the simulator's times scaled by %g", *s.TimeScale)
}

// Length spells the length of a window or of a session.
func Length(seconds float64) string {
	if seconds < 60 {
		return units.Seconds(seconds)
	}
	return folder.Duration(min(seconds, 1e9)).Round(time.Second).String()
}

// DescribeErrors spells the errors of a window by kind, and those of HTTP by status.
func DescribeErrors(w *metrics.Summary) string {
	var statuses, kinds []string
	for _, status := range slices.Sorted(maps.Keys(w.HTTPErrors)) {
		statuses = append(statuses, fmt.Sprintf("%s with status %d", units.Count(w.HTTPErrors[status]), status))
	}
	for _, kind := range slices.Sorted(maps.Keys(w.Errors)) {
		text := units.Count(w.Errors[kind]) + " " + string(kind)
		if kind == metrics.KindHTTP && statuses != nil {
			text += " (" + strings.Join(statuses, ", ") + ")"
		}
		kinds = append(kinds, text)
	}
	return strings.Join(kinds, ", ")
}
