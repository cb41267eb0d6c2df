package verdict

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/units"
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

func (j *judge) verdict() Verdict {
	run := j.Run
	successes := j.describeSuccesses()
	failed := j.Errored.Warmup + j.Errored.Steady + j.Errored.Drain
	switch {
	case j.Successes() == 0 && failed > 0:
		return Verdict{NothingSucceeded, fmt.Sprintf("No request succeeded, and %s failed.", units.Count(failed))}
	case j.Successes() == 0 && j.PrimingErrors > 0 && j.Stop != folder.StopInterrupted:
		return Verdict{NothingSucceeded, fmt.Sprintf("No request succeeded: priming failed for %s.", units.Counted(j.PrimingErrors, "session"))}
	case j.Interrupted:
		return j.stoppedVerdict(successes)
	case j.Stop == folder.StopFailed:
		return Verdict{NoVerdict, "The run reached its end, but something failed that its figures depend on. " + successes}
	case j.Attempted.Steady == 0:
		return Verdict{NothingSucceeded, "No request was sent in the steady window."}
	case j.Completed.Steady == 0:
		return Verdict{NothingSucceeded, "No request of the steady window succeeded."}
	case !hasTargets(run.Targets):
		return Verdict{NoVerdict, successes + " No targets were set."}
	case j.summary.Doubts.Has(Lateness) || j.summary.Doubts.Has(ShortDrain):
		return Verdict{Inconclusive, "Inconclusive: " + cmp.Or(j.summary.Doubts[Lateness], j.summary.Doubts[ShortDrain]) + "."}
	case len(j.summary.Missed) > 0:
		return Verdict{Missed, "Targets missed: " + strings.Join(j.summary.Missed, "; ") + "."}
	}
	for _, reason := range []Reason{FarBeyondFit, LightLoad, ShortLengths, CutTasks, SmallSample} {
		if j.summary.Doubts.Has(reason) && (reason != ShortLengths && reason != FarBeyondFit || j.judgesSpeed()) {
			return Verdict{Inconclusive, "Inconclusive: " + j.summary.Doubts[reason] + "."}
		}
	}
	text := "All targets met" + j.summary.scaledClock()
	if caveats := j.caveats(); caveats != nil {
		text += ", but " + strings.Join(caveats, ", and ")
	}
	return Verdict{Passed, text + ". " + successes}
}

func (j *judge) describeSuccesses() string {
	text := fmt.Sprintf("%s of %s succeeded", units.Count(j.Completed.Steady), units.Counted(j.Attempted.Steady, "steady request"))
	if steady := &j.Windows.Steady; steady.RetryCount > 0 {
		text += fmt.Sprintf(", and with retries %s of %s", units.Count(steady.SuccessCount), summary.CountedTurns(steady))
	}
	return text + "."
}

// caveats returns what a pass must not be quoted without.
func (j *judge) caveats() (caveats []string) {
	if j.Basis.Label() != "" && j.judgesSpeed() {
		caveats = append(caveats, "a real worker may be slower than this one")
	}
	if j.summary.Warned(warning.WorkerDown) {
		caveats = append(caveats, "a worker was down")
	}
	if caveat := j.unjudgedTasks(); caveat != "" {
		caveats = append(caveats, caveat)
	}
	if share, what := j.WorstHour.Missed(j.Run.Targets.Attainment); what != "" {
		caveats = append(caveats, fmt.Sprintf("in %s only %s %s", j.WorstHour.Name(), percentBelow(share, j.Run.Targets.Attainment), what))
	}
	// A stage that is short beside its sessions shows a surge, and not that its rate can be kept up.
	if peak := slices.MaxFunc(j.Parts(), func(a, b summary.Part) int { return cmp.Compare(a.Rate, b.Rate) }); peak.Stage > 0 {
		if share := j.longRunShare(peak.Turns()+peak.SkippedCount, peak.Rate, peak.WallClockS); share < leastShareOfMean {
			caveats = append(caveats, fmt.Sprintf("%s had only %s of the requests that its rate brings in the long run", partName(peak), units.PercentDown(share)))
		}
	}
	return caveats
}

func (j *judge) stoppedVerdict(successes string) Verdict {
	run := j.Run
	v := Verdict{Interrupted, "The run was interrupted"}
	switch {
	case run.Ending == nil:
		v.Text = "The run was killed or is still going. Its records end"
	case j.Stop == folder.StopGaveUp:
		v = Verdict{GaveUp, "The run gave up"}
	case j.Stop == folder.StopFailed:
		v = Verdict{NoVerdict, "The run stopped early"}
	}
	switch ran := j.Windows.Steady.WallClockS; {
	case ran == 0:
		v.Text += " before its steady window, so there are no figures."
		return v
	case j.Windows.Drain.WallClockS > 0:
		v.Text += " in the drain"
	case run.SteadyS > 0:
		v.Text += fmt.Sprintf(" %s into a steady window of %s", units.Length(ran), units.Length(run.SteadyS))
	default:
		v.Text += fmt.Sprintf(" %s into its steady window", units.Length(ran))
	}
	if hasTargets(run.Targets) {
		v.Text += ", so the targets are not shown to hold"
	}
	v.Text += ". " + successes
	return v
}

func hasTargets(t setup.Targets) bool {
	return t.HasSLO() || t.JudgesTasks() || len(t.Require)+len(t.FailOn) > 0
}
