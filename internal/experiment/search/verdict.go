package search

import (
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/load/session"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// errLost stops a trial that can no longer pass.
var errLost = errors.New("so many requests have missed the SLO that the trial is lost")

// emptyWindow is the reason of a trial that measured nothing.
const emptyWindow = "no request fell in the steady window; use a longer --duration or a higher --min-rate"

// shortDrain is that of one whose misses say nothing of the server.
const shortDrain = "it missed the SLO only for requests that the end of the drain cut in time; use a longer --drain"

// isLoss reports whether a trial was stopped for what the load did to the server.
func isLoss(err error) bool { return errors.Is(err, errLost) || errors.Is(err, session.ErrErrorRate) }

// verdictOf returns the verdict on a trial that ended with err, its reason, and
// the run's doubt if that is what leaves it without a verdict.
// Whatever the targets are, a share of the requests must succeed: latencies
// cover successes alone, so a server that sheds its load has good ones.
func verdictOf(s *summary.Summary, share float64, err error) (verdict capacity.Verdict, reason string, doubt summary.Reason) {
	late := s.Doubts.Has(summary.Lateness)
	switch {
	case err != nil && !isLoss(err):
		return capacity.None, "it did not run to its end", ""
	case late && s.Warned(summary.ClientLimited):
		return capacity.None, "client_limited: the client was the limit, not the server", summary.Lateness
	case late:
		return capacity.None, "sim_limited: this machine was the limit, not the model", summary.Lateness
	case s.Attempted.Steady == 0 && s.Cancelled.Warmup == 0 && s.Errored.Warmup == 0:
		return capacity.None, emptyWindow, ""
	case errors.Is(err, session.ErrErrorRate):
		return capacity.Fail, "ended early by --max-error-rate" + losses(s), ""
	case err != nil:
		return capacity.Fail, "ended early, as too many requests had missed the SLO" + losses(s), ""
	case s.Doubts.Has(summary.ShortDrain):
		return capacity.None, shortDrain, summary.ShortDrain
	case len(s.Missed) > 0:
		return capacity.Fail, strings.Join(s.Missed, "; ") + losses(s), ""
	case float64(s.Completed.Steady)/float64(max(1, s.Attempted.Steady)) < share:
		return capacity.Fail, fmt.Sprintf("only %d of %s succeeded%s", s.Completed.Steady, units.Counted(s.Attempted.Steady, "request"), losses(s)), ""
	case s.Warned(summary.NotSteady):
		return capacity.Fail, "not_steady: live sessions kept growing", ""
	case s.Verdict.State == summary.Inconclusive && s.Doubts.Has(summary.ShortLengths):
		return capacity.None, s.Doubts[summary.ShortLengths], summary.ShortLengths
	case s.Doubts.Has(summary.SmallSample):
		return capacity.None, s.Doubts[summary.SmallSample], summary.SmallSample
	case s.Windows.Steady.SLOAttainment == nil:
		return capacity.Pass, "steady, and every requirement holds", ""
	}
	return capacity.Pass, "steady, and " + units.Percent(*s.Windows.Steady.SLOAttainment) + " of requests met the SLO", ""
}

// losses returns a clause for each kind of miss that a lower rate may not cure.
func losses(s *summary.Summary) (clauses string) {
	if s.Warned(summary.SteadyRequestsCut) {
		clauses += "; the end of --drain cut " + units.Counted(s.Cancelled.Steady, "request")
	}
	if s.Warned(summary.RequestsFailed) {
		clauses += "; " + units.Counted(s.Errored.Steady, "request") + " failed"
	}
	return clauses
}

func turnsPerSession(spec *run.Spec) float64 {
	totals := spec.Trace.Totals()
	return float64(totals.Requests) / float64(totals.Sessions)
}

// carriedRate returns the session rate that brings a window's turns in the long
// run. It differs from the trial's by the luck of the draw, and because sessions
// that a slow server has held up send less until more of them are live.
func carriedRate(w *metrics.Summary, turnsPerSession float64) *float64 {
	return stats.Ratio(w.RequestCount+w.SkippedCount, turnsPerSession*w.WallClockS)
}

// A lossWatch ends a trial whose misses already exceed what the target allows of
// all the requests that its steady window could plausibly hold.
type lossWatch struct {
	targets          folder.Targets
	expected         float64
	attempts, misses float64
}

// newLossWatch takes the session rate that the run stands for.
func newLossWatch(spec *run.Spec, rate float64) *lossWatch {
	// Requests come in sessions, so their count varies as that of sessions does.
	sessions := rate * spec.Player.Windows.Steady.Seconds()
	return &lossWatch{targets: spec.Targets, expected: turnsPerSession(spec) * (1.5*sessions + 4*math.Sqrt(sessions))}
}

func (w *lossWatch) check(r *metrics.Record) error {
	if !w.targets.HasSLO() || r.Window != metrics.Steady || r.Status == metrics.StatusSkipped || r.Status == metrics.StatusCancelled {
		return nil
	}
	w.attempts++
	if !w.targets.SLO.Met(r) {
		w.misses++
	}
	const fewest = 20 // so that the trial's own figures show why it failed
	if w.misses >= fewest && w.misses > (1-w.targets.Attainment)*max(w.expected, 1.5*w.attempts) {
		return errLost
	}
	return nil
}
