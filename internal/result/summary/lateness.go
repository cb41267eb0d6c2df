package summary

import (
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

const (
	// maxLostLoad is the share of its load that a late client may cost a run that passes.
	maxLostLoad = 0.05
	// longStallS is a lateness that is more than a hiccup.
	longStallS = 0.25
)

// latenessCouldDecide lets the p99 of the lateness fall on every record, and sees whether that turns the verdict.
func (e *evidence) latenessCouldDecide(s *Summary) bool {
	targets, steady := e.run.Targets, &s.Windows.Steady
	if !hasTargets(targets) || !s.Warned(ClientLimited) && !s.Warned(SimLimited) {
		return false
	}
	distrusted := func(code string) bool { return s.Warned(code) && slices.Contains(targets.FailOn, code) }
	if steady.Errors[metrics.KindClientLimit] > 0 || distrusted(ClientLimited) || distrusted(SimLimited) {
		return true
	}
	timed := folder.Targets{SLO: targets.SLO, Attainment: targets.Attainment, Require: requires(targets, onTimes)}
	// Hiccups do not bear on counts. And a miss under less load stands, unless it is the load that was judged.
	stalled := max(e.schedulingDelayP99(), stats.Or(steady.DispatchLag.P99, 0)) > longStallS
	if e.clientLostLoad(s) && (requires(targets, onRates) != nil || len(s.Missed) == 0 && (judgesSpeed(targets) || stalled)) {
		return true
	}
	if len(s.Missed) > len(missed(timed, s, Explained{})) {
		return false // it missed a target that lateness has no part in
	}
	late := e.schedulingDelayP99()
	if e.run.Ending != nil {
		late += stats.Or(e.run.Ending.SimLatenessP99S, 0)
	}
	if len(s.Missed) > 0 {
		late = -late
	}
	return (len(missed(timed, e.shiftedSummary(s, late), Explained{})) == 0) != (len(s.Missed) == 0)
}

// clientLostLoad reports whether the server was spared much of its load while sessions waited for the client.
func (e *evidence) clientLostLoad(s *Summary) bool {
	steady, lost := &s.Windows.Steady, e.stalledShare(s)
	if stats.Or(s.Pace, 0) < 1-maxLostLoad && !has(e.run.Warnings, StartedLate) {
		lag := stats.Or(steady.DispatchLag.Mean, 0)
		waiting := stats.Ratio(lag*stats.Or(steady.RequestsPerS, 0), stats.Or(s.MeanLiveSessions, 0))
		// A backlog that outgrows the window is mostly never sent, and so shows only in the lag of the rest.
		lost = max(lost, stats.Or(waiting, 0), stats.Or(stats.Ratio(lag, steady.WallClockS), 0))
	}
	return tooMuchLost(lost, s)
}

// tooMuchLost reports a share of the steady window that is large, and longer than a hiccup.
func tooMuchLost(share float64, s *Summary) bool {
	return share > maxLostLoad && share*s.Windows.Steady.WallClockS > longStallS
}

// stalledShare estimates how much of their time sessions lost to a client that
// did not run. A stall costs a session little while it has a turn to finish, so
// each pulse's lateness is weighed against the time from one turn to the next.
func (e *evidence) stalledShare(s *Summary) float64 {
	// However long turns are, a stall of seconds holds arrivals back and then sends them in a burst.
	const longestTurnS = 5
	turnS := min(longestTurnS, stats.Or(stats.Ratio(stats.Or(s.MeanLiveSessions, 0)*s.Windows.Steady.WallClockS, s.Attempted.Steady), longestTurnS))
	late, pulses := SteadyBeats(e.samples)
	lost := 0.0
	for _, seconds := range late {
		lost += seconds / max(seconds, turnS)
	}
	return stats.Or(stats.Ratio(lost, pulses), 0)
}

// lateParty says who was late, and what to change.
func (e *evidence) lateParty(s *Summary) string {
	switch {
	case !s.Warned(ClientLimited):
		return "the simulator ran late enough to decide the verdict; free some CPU, or use --virtual"
	case e.clientLimits > 0:
		return "the client ran out of file descriptors or ports; raise ulimit -n, or spread the load with --shard"
	case e.cappedByRate(s):
		return "--max-request-rate held the load back; raise or drop it"
	case e.clientLostLoad(s):
		return "the client fell behind, so the server got less load than planned and the rates are wrong; give the client more CPU, or spread the load with --shard"
	}
	return "the client ran late enough to decide the verdict; give it more CPU, or spread the load with --shard"
}

// shiftedSummary sums the records up with their times shifted.
func (e *evidence) shiftedSummary(s *Summary, by float64) *Summary {
	if e.onTime[by] == nil {
		e.onTime = map[float64]*Summary{by: e.summaryIf(s, func(r metrics.Record) *metrics.Record { return shifted(r, by) })}
	}
	return e.onTime[by]
}

// summaryIf reads the records again, and sums them up as they would be after a change. That returns nil to leave one out.
func (e *evidence) summaryIf(s *Summary, change func(metrics.Record) *metrics.Record) *Summary {
	tally, stages := metrics.Tally{SLO: e.run.Targets.SLO}, newStageTally(e.run)
	for record, err := range e.run.Records(folder.RecordsFile) {
		if err != nil {
			continue // Summarize has warned of it
		}
		if changed := change(record); changed != nil {
			tally.Add(changed)
			stages.add(changed)
		}
	}
	other := *s
	other.Windows.Steady = tally.Summary(metrics.Steady, folder.Duration(s.Windows.Steady.WallClockS))
	other.Stages = stages.stages(s.RunEndUnix)
	other.PerGPU = perGPU(e.run, &other)
	return &other
}

// shifted returns a record as it may really have been. A late stamp only adds to
// a time, but it takes from the gap after it, and on the first token from TPOT.
func shifted(r metrics.Record, by float64) *metrics.Record {
	shift := func(seconds *float64, by float64) *float64 {
		if seconds == nil {
			return nil
		}
		return new(max(0, *seconds+by))
	}
	sooner := min(by, 0)
	r.TTFTS, r.FirstAnswerS, r.LatencyS = shift(r.TTFTS, sooner), shift(r.FirstAnswerS, sooner), shift(r.LatencyS, sooner)
	r.MaxGapS, r.ITLMicros = shift(r.MaxGapS, sooner), slices.Clone(r.ITLMicros)
	for i, gaps := range r.ITLMicros {
		r.ITLMicros[i][0] = max(0, gaps[0]+int64(by*1e6))
	}
	r.TPOTS = shift(r.TPOTS, by/float64(max(1, r.OutputTokens()-1)))
	return &r
}
