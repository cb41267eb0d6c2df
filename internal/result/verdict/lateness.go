package verdict

import (
	"slices"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// latenessCouldDecide assumes that every record is off by the p99 of the lateness, and sees whether that changes the verdict.
func (j *judge) latenessCouldDecide() bool {
	targets, steady := j.Run.Targets, &j.Windows.Steady
	if !hasTargets(targets) || !j.summary.Warned(warning.ClientLimited) && !j.summary.Warned(warning.SimLimited) {
		return false
	}
	distrusted := func(code string) bool { return j.summary.Warned(code) && slices.Contains(targets.FailOn, code) }
	if steady.Errors[metrics.KindClientLimit] > 0 || distrusted(warning.ClientLimited) || distrusted(warning.SimLimited) {
		return true
	}
	// Short delays do not affect a target on counts. A miss under less load is still a miss, unless the target is on a rate.
	missed, stalled := len(j.summary.Missed), max(j.SchedulingDelayP99, j.DispatchLagP99()) > summary.LongStallS
	if j.clientLostLoad() && (slices.ContainsFunc(j.conditions, condition.onRates) || missed == 0 && (j.judgesSpeed() || stalled)) {
		return true
	}
	timed := slices.DeleteFunc(slices.Clone(j.conditions), func(c condition) bool { return !c.onTimes() })
	if missed > len(j.misses(figures{summary: j.summary}, timed)) {
		return false // it missed a target that lateness has no part in
	}
	late := j.SchedulingDelayP99 + j.SimLatenessP99
	if missed > 0 {
		late = -late
	}
	shifted, err := j.Shifted(late)
	if err != nil {
		return true // the records are gone, so nothing rules it out
	}
	return (len(j.misses(figures{summary: &Summary{Figures: shifted.Figures}}, timed)) == 0) != (missed == 0)
}

// clientLostLoad reports whether the server was spared much of its load while sessions waited for the client.
func (j *judge) clientLostLoad() bool {
	steady, lost := &j.Windows.Steady, j.StalledShare()
	if stats.Or(j.Pace, 0) < 1-summary.MaxLostLoad && !warning.Has(j.Run.Warnings, warning.StartedLate) {
		lag := stats.Or(steady.DispatchLag.Mean, 0)
		waiting := stats.Ratio(lag*stats.Or(steady.RequestsPerS, 0), stats.Or(j.MeanLiveSessions, 0))
		// A backlog that outgrows the window is mostly never sent, and so shows only in the lag of the rest.
		lost = max(lost, stats.Or(waiting, 0), stats.Or(stats.Ratio(lag, steady.WallClockS), 0))
	}
	return j.LosesMuchLoad(lost)
}

// describeLateness says who was late, and what to change.
func (j *judge) describeLateness() string {
	switch {
	case !j.summary.Warned(warning.ClientLimited):
		return "the simulator ran late enough to decide the verdict; free some CPU, or use --virtual"
	case j.ClientLimitErrors > 0:
		return "the client ran out of file descriptors or ports; raise ulimit -n, or spread the load with --shard"
	case j.CappedByRate():
		return "--max-request-rate held the load back; raise or drop it"
	case j.clientLostLoad():
		return "the client fell behind, so the server got less load than planned and the rates are wrong; give the client more CPU, or spread the load with --shard"
	}
	return "the client ran late enough to decide the verdict; give it more CPU, or spread the load with --shard"
}
