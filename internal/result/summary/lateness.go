package summary

import (
	"math"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

const (
	// MaxLostLoad is the share of its load that a late client may cost a run that passes.
	MaxLostLoad = 0.05
	// LongStallS is a lateness that is more than a hiccup.
	LongStallS = 0.25
)

// LosesMuchLoad reports a share of the steady window that is large, and longer than a hiccup.
func (f *Facts) LosesMuchLoad(share float64) bool {
	return share > MaxLostLoad && share*f.Windows.Steady.WallClockS > LongStallS
}

// StalledShare estimates how much of their time sessions lost to a client that
// did not run. A stall costs a session little while it has a turn to finish, so
// each beat's lateness is weighed against the time from one turn to the next.
func (f *Facts) StalledShare() float64 {
	// However long turns are, a stall of seconds holds arrivals back and then sends them in a burst.
	const longestTurnS = 5
	turnS := min(longestTurnS, stats.Or(stats.Ratio(stats.Or(f.MeanLiveSessions, 0)*f.Windows.Steady.WallClockS, f.Windows.Steady.Turns()), longestTurnS))
	late, beats := SteadyBeats(f.Samples)
	lost := 0.0
	for _, seconds := range late {
		lost += seconds / max(seconds, turnS)
	}
	return stats.Or(stats.Ratio(lost, beats), 0)
}

// SteadyBeats returns the lateness of the steady window's late beats, and the
// number of all. A sample covers the time since the one before, so the first of
// the drain holds the window's end, and any stall that lasted beyond it.
func SteadyBeats(samples []metrics.Sample) (late []float64, beats int) {
	for _, sample := range samples {
		if sample.Window != metrics.Warmup {
			late, beats = append(late, sample.LateBeatsS...), beats+sample.Beats
		}
		if sample.Window == metrics.Drain {
			break
		}
	}
	return late, beats
}

// schedulingDelayP99 is over the beats of the steady window. A beat that was
// not late enough to be listed counts as on time.
func schedulingDelayP99(samples []metrics.Sample) float64 {
	late, beats := SteadyBeats(samples)
	rank := 0.99*float64(beats-1) - float64(beats-len(late))
	if len(late) == 0 || rank < 0 {
		return 0
	}
	return stats.Percentile(late, rank/math.Max(1, float64(len(late)-1)))
}

// DispatchLagP99 is how late the steady window's requests left, or 0.
func (f *Facts) DispatchLagP99() float64 { return stats.Or(f.Windows.Steady.DispatchLag.P99, 0) }

// DistortsTTFT reports whether a p99 of lateness is large enough to show in the latencies.
func (f *Facts) DistortsTTFT(lateness float64) bool {
	return lateness > max(0.010, stats.Or(f.Windows.Steady.TTFT.P50, 0)/10)
}

// DistortsITL reports whether it is longer than tokens are apart, which a long TTFT would hide.
func (f *Facts) DistortsITL(lateness float64) bool {
	tpot := f.Windows.Steady.TPOT.P50
	return tpot != nil && lateness > max(0.010, *tpot)
}

// CappedByRate reports requests that left late because of --max-request-rate, and not of a slow client.
func (f *Facts) CappedByRate() bool {
	lag := f.DispatchLagP99()
	return f.Run.MaxRequestRate > 0 && f.DistortsTTFT(lag) && lag > 2*f.SchedulingDelayP99
}

// Shifted returns the figures as they would be if every time were off by some seconds. It reads
// the records again: few runs need this, and a second tally would cost all of them its memory.
func (f *Facts) Shifted(by float64) (*Facts, error) {
	return Read(f.Run, func(r *metrics.Record) { shiftTimes(r, by) })
}

// shiftTimes makes a record what it may really have been. A late stamp only adds to
// a time, but it takes from the gap after it, and on the first token from TPOT.
func shiftTimes(r *metrics.Record, by float64) {
	shift := func(seconds *float64, by float64) *float64 {
		if seconds == nil {
			return nil
		}
		return new(max(0, *seconds+by))
	}
	sooner := min(by, 0)
	r.TTFTS, r.FirstAnswerS, r.LatencyS = shift(r.TTFTS, sooner), shift(r.FirstAnswerS, sooner), shift(r.LatencyS, sooner)
	r.MaxGapS = shift(r.MaxGapS, sooner)
	for i, gaps := range r.ITLMicros {
		r.ITLMicros[i][0] = max(0, gaps[0]+int64(by*1e6))
	}
	r.TPOTS = shift(r.TPOTS, by/float64(max(1, r.OutputTokens()-1)))
}
