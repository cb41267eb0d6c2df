package search

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"gonum.org/v1/gonum/stat/distuv"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// errLost stops a trial that can no longer pass.
var errLost = errors.New("so many requests have missed the SLO that the trial is lost")

// An ending says how a trial's run ended. It is "" until then, and for ever if the search was killed.
type ending string

const (
	finished      ending = "finished"
	lost          ending = "lost"
	tooManyErrors ending = "too_many_errors"
	broken        ending = "broken" // by anything but what the load did to the server
)

func endingOf(err error) ending {
	switch {
	case err == nil:
		return finished
	case errors.Is(err, session.ErrErrorRate):
		return tooManyErrors
	case errors.Is(err, errLost):
		return lost
	}
	return broken
}

// judged is a trial with its verdict, and the run's doubt if that leaves it without one.
type judged struct {
	capacity.Trial
	doubt verdict.Reason
}

// emptyWindow is a search's own doubt: the trial measured nothing.
const emptyWindow verdict.Reason = "empty_window"

// judge needs only the trial's record and its folder, so a report can do it again.
func (t trialRecord) judge(vary setup.Vary, r *verdict.Result) judged {
	s, steady := r.Summary, &r.Summary.Windows.Steady
	j := judged{Trial: capacity.Trial{
		Value: t.Value, Rate: r.Run.Rate, Seed: r.Run.Seed, Folder: t.folder(), Level: math.Log(setup.Axis{Vary: vary, Lost: r.Run.LostAtStart()}.Load(t.Value) * t.Draw),
		EndedEarly: t.Ending == lost || t.Ending == tooManyErrors, Summary: s, Findings: r.Analysis.Findings,
		Load: capacity.Load{
			CarriedRate: carriedRate(steady, float64(r.Run.Trace.Requests)/float64(r.Run.Trace.Sessions)), LiveSessions: s.MeanLiveSessions, Pace: s.Pace,
			RequestsPerS: steady.RequestsPerS, InputTokensPerS: steady.InputTokensPerS, OutputTokensPerS: steady.OutputTokensPerS,
			GoodputTokensPerS: steady.GoodputTokensPerS, SLOAttainment: steady.SLOAttainment, TaskAttainment: stats.Or(steady.Tasks, metrics.Tasks{}).Attainment,
		},
	}}
	j.Verdict, j.Reason, j.doubt = verdictOf(s, r.Run.Targets.Attainment, t.Ending)
	j.TooFew, j.Empty = j.doubt == verdict.SmallSample, j.doubt == emptyWindow
	if vary == setup.VaryWorkers {
		j.WorkersUsed = r.WorkersUsed()
	}
	if j.LeftIdle() {
		j.Level += math.Log(j.Value / float64(j.WorkersUsed))
		j.Reason += fmt.Sprintf("; %d of its workers got no request", int(j.Value)-j.WorkersUsed)
	}
	if s.Warned(warning.OffPace) {
		j.Reason += "; off_pace: it carried " + units.Percent(*s.Pace) + " of the planned requests"
	}
	return j
}

// verdictOf returns the verdict on a trial, its reason, and
// the run's doubt if that is what leaves it without a verdict.
// Whatever the targets are, a share of the requests must succeed: latencies
// cover successes alone, so a server that sheds its load has good ones.
func verdictOf(s *verdict.Summary, share float64, end ending) (_ capacity.Verdict, reason string, doubt verdict.Reason) {
	late := s.Doubts.Has(verdict.Lateness)
	switch {
	case end == broken || end == "":
		return capacity.None, "it did not run to its end", ""
	case late && s.Warned(warning.ClientLimited):
		return capacity.None, "client_limited: the client was the limit, not the server", verdict.Lateness
	case late:
		return capacity.None, "sim_limited: this machine was the limit, not the model", verdict.Lateness
	case s.Attempted.Steady == 0 && s.Cancelled.Warmup == 0 && s.Errored.Warmup == 0:
		return capacity.None, "no request fell in the steady window; use a longer --duration or a higher --min-rate", emptyWindow
	case end == tooManyErrors:
		return capacity.Fail, "ended early by --max-error-rate" + losses(s), ""
	case end == lost:
		return capacity.Fail, "ended early, as too many requests had missed the SLO" + losses(s), ""
	case s.Doubts.Has(verdict.ShortDrain):
		return capacity.None, "it missed the SLO only for requests that the end of the drain cut in time; use a longer --drain", verdict.ShortDrain
	case len(s.Missed) > 1 || len(s.Missed) == 1 && !missedByChance(s.Windows.Steady.Tasks, share):
		return capacity.Fail, strings.Join(s.Missed, "; ") + losses(s), ""
	case s.Doubts.Has(verdict.CutTasks):
		return capacity.Fail, s.Doubts[verdict.CutTasks], ""
	case float64(s.Completed.Steady)/float64(max(1, s.Windows.Steady.Turns())) < share:
		return capacity.Fail, fmt.Sprintf("only %d of %s succeeded%s", s.Completed.Steady, summary.CountedTurns(&s.Windows.Steady), losses(s)), ""
	case s.Warned(warning.NotSteady):
		return capacity.Fail, "not_steady: live sessions kept growing", ""
	case s.Doubts.Has(verdict.FarBeyondFit):
		return capacity.None, s.Doubts[verdict.FarBeyondFit], verdict.FarBeyondFit
	case s.Verdict.State == verdict.Inconclusive && s.Doubts.Has(verdict.ShortLengths):
		return capacity.None, s.Doubts[verdict.ShortLengths], verdict.ShortLengths
	case s.Doubts.Has(verdict.SmallSample):
		return capacity.None, s.Doubts[verdict.SmallSample], verdict.SmallSample
	}
	reason = "steady"
	if attainment := s.Windows.Steady.SLOAttainment; attainment != nil {
		reason += ", and " + units.Percent(*attainment) + " of " + summary.TurnNoun(s.Windows.Steady.RetryCount) + "s met the SLO"
	}
	if attainment := stats.Or(s.Windows.Steady.Tasks, metrics.Tasks{}).Attainment; attainment != nil {
		reason += ", and " + units.Percent(*attainment) + " of tasks were within the slowdown"
	}
	if reason == "steady" {
		reason += ", and every requirement holds"
	}
	if s.Windows.Steady.RetryCount > 0 {
		reason += failures(s)
	}
	return capacity.Pass, reason, ""
}

// missedByChance reports a miss among so few tasks that a load which meets the target would show it one time in ten.
// Taken for a failure, it would send the search to lighter loads, whose tasks are fewer still.
func missedByChance(tasks *metrics.Tasks, share float64) bool {
	if tasks == nil || stats.Or(tasks.Attainment, 1) >= share || tasks.JudgedCount >= summary.FewestRequests(share) {
		return false
	}
	judged := float64(tasks.JudgedCount)
	return distuv.Binomial{N: judged, P: share}.CDF(math.Round(*tasks.Attainment*judged)) > 0.1
}

// losses returns a clause for each kind of miss that a lower rate may not cure.
func losses(s *verdict.Summary) (clauses string) {
	if s.Warned(warning.SteadyRequestsCut) {
		clauses += "; the end of --drain cut " + units.Counted(s.Cancelled.Steady, "request")
	}
	if s.Warned(warning.RequestsFailed) {
		clauses += failures(s)
	}
	return clauses
}

func failures(s *verdict.Summary) string {
	clause := "; " + units.Counted(s.Errored.Steady, "request") + " failed"
	if retried := s.Windows.Steady.RetryCount; retried > 0 {
		clause += ", with " + units.Count(retried) + " sent again"
	}
	return clause
}

// carriedRate returns the session rate that brings a window's turns in the long
// run. It differs from the trial's by the variance of the draw, and because sessions
// that a slow server has held up send less until more of them are live.
func carriedRate(w *metrics.Summary, turnsPerSession float64) *float64 {
	return stats.Ratio(w.Turns()+w.SkippedCount-w.CompactionCount, turnsPerSession*w.WallClockS)
}

// A lossWatch ends a trial whose misses already exceed what the target allows of
// all the requests that its steady window could plausibly hold.
type lossWatch struct {
	targets       setup.Targets
	expected      float64
	turns, misses float64
}

// newLossWatch takes the session rate that the run stands for.
func newLossWatch(spec *run.Spec, rate float64) *lossWatch {
	// Requests come in sessions, so their count varies as that of sessions does.
	sessions := rate * spec.Windows().Steady.Seconds()
	totals := spec.Workload.Totals()
	return &lossWatch{targets: spec.Targets, expected: float64(totals.Requests) / float64(totals.Sessions) * (1.5*sessions + 4*math.Sqrt(sessions))}
}

func (w *lossWatch) check(r *metrics.Record) error {
	if !w.targets.HasSLO() || r.Window != metrics.Steady || r.Retried || r.Status == metrics.StatusSkipped || r.Status == metrics.StatusCancelled {
		return nil
	}
	w.turns++
	if !w.targets.SLO.Met(r) {
		w.misses++
	}
	const fewest = 20 // so that the trial's own figures show why it failed
	if w.misses >= fewest && w.misses > (1-w.targets.Attainment)*max(w.expected, 1.5*w.turns) {
		return errLost
	}
	return nil
}
