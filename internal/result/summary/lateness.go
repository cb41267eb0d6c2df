package summary

import (
	"regexp"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// maxLostLoad is the share of its load that a late client may cost a run that passes.
const maxLostLoad = 0.05

// LatenessCouldDecide reports whether the run might have met its targets where
// it missed them, or the reverse, had the client and the simulator kept time.
// It reads the records again, and lets the p99 of that lateness fall on every one.
func (s *Summary) LatenessCouldDecide(run *folder.Run) (bool, error) {
	if !s.Warned(ClientLimited) && !s.Warned(SimLimited) {
		return false, nil
	}
	steady := &s.Windows.Steady
	distrusted := func(code string) bool { return s.Warned(code) && slices.Contains(run.Targets.FailOn, code) }
	if steady.Errors[metrics.KindClientLimit] > 0 || distrusted(ClientLimited) || distrusted(SimLimited) {
		return true, nil
	}
	// The time that sessions spend waiting for the client is load that the server was spared.
	// A backlog that outgrows the window is mostly never sent, and so shows only in the lag of the rest.
	lag := stats.Or(steady.DispatchLag.Mean, 0)
	spared := lag*stats.Or(steady.RequestsPerS, 0) > maxLostLoad*stats.Or(s.MeanLiveSessions, 0) || lag > maxLostLoad*steady.WallClockS
	if len(s.Missed) == 0 && spared && stats.Or(s.Pace, 0) < 1-maxLostLoad {
		return true, nil
	}

	timed := folder.Targets{SLO: run.Targets.SLO, Attainment: run.Targets.Attainment}
	onTimes := regexp.MustCompile(`\b((ttft|tpot|latency|itl|first_answer)_stats_s\.|slo_attainment|goodput_)`)
	for _, condition := range run.Targets.Require {
		if onTimes.MatchString(condition) {
			timed.Require = append(timed.Require, condition)
		}
	}
	if len(s.Missed) > len(missed(timed, s, Explained{})) {
		return false, nil // it missed a target that lateness has no part in
	}
	e := evidence{run: run}
	var err error
	e.samples, _, err = run.Samples()
	if err != nil {
		return false, err
	}
	late := e.schedulingDelayP99()
	if run.Ending != nil {
		late += stats.Or(run.Ending.SimLatenessP99S, 0)
	}
	if len(s.Missed) > 0 {
		late = -late
	}
	tally := metrics.Tally{SLO: timed.SLO}
	for record, err := range run.Records(folder.RecordsFile) {
		if err == nil { // Summarize has warned of the others
			tally.Add(shifted(record, late))
		}
	}
	other := *s
	other.Windows.Steady = tally.Summary(metrics.Steady, folder.Duration(steady.WallClockS))
	other.PerGPU = perGPU(run, &other)
	return (len(missed(timed, &other, Explained{})) == 0) != (len(s.Missed) == 0), nil
}

// shifted returns a record as it may really have been. A late stamp only adds to
// a time or to the gap before it, but on the first token it takes from TPOT.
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
		r.ITLMicros[i][0] = max(0, gaps[0]+int64(sooner*1e6))
	}
	r.TPOTS = shift(r.TPOTS, by/float64(max(1, r.OutputTokens()-1)))
	return &r
}
