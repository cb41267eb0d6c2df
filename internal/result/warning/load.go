package warning

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

func (f *facts) notSteady() string {
	if f.Run.Command != setup.SRR || len(f.Samples) == 0 || f.Windows.Steady.WallClockS == 0 {
		return ""
	}
	first, last := f.LiveNear(f.WarmupEndUnix), f.LiveNear(f.SteadyEndUnix)
	explained := f.Run.Share() * (f.Run.ExpectedLiveAtEnd - f.Run.ExpectedLiveAtStart)
	if !f.Interrupted && f.Run.Ending.PlannedGrowth != nil {
		explained = float64(*f.Run.Ending.PlannedGrowth) // which leaves out the variance of the arrivals
	}
	explained = max(0, explained) // a server that is faster than the trace has fewer sessions to lose
	if float64(last-first) <= explained+3*math.Sqrt(float64(first+last)) || f.rampLevelledOff() {
		return ""
	}
	advice := "The server is falling behind, and a longer run would show worse latencies. Lower --rate, or use a longer --warmup if its replies only take longer than the trace's."
	if f.CappedByRate() {
		advice = "Sessions were waiting for --max-request-rate."
	} else if len(f.Stages) > 1 {
		advice = "The server was still behind at the end. To see whether it catches up, end with a longer quiet stage."
	}
	return fmt.Sprintf("Live sessions grew from %s to %s through the steady window, of which the trace's timing explains %s. %s",
		units.Count(first), units.Count(last), units.Count(int(math.Round(explained))), advice)
}

// rampLevelledOff reports a last stage that is busier than the first, and in whose
// second half live sessions no longer grew. A server that is slower than the trace's
// timing takes on more of them for a higher rate, and may still keep up.
func (f *facts) rampLevelledOff() bool {
	stages := f.Run.Stages
	if len(stages) < 2 || stages[len(stages)-1].Rate <= stages[0].Rate {
		return false
	}
	halfway, last := f.LiveNear(f.SteadyEndUnix-stages[len(stages)-1].DurationS/2), f.LiveNear(f.SteadyEndUnix)
	return float64(last-halfway) <= 2*math.Sqrt(float64(halfway+last))
}

// offPace finds a server that is slower or faster than the trace's timing, in a
// run that is short beside its sessions. In the long run the number of live
// sessions makes up for that; until then the request rate is not the session rate's.
func (f *facts) offPace() string {
	// A turn that fails takes another time than the trace gives it.
	if 10*f.Errored.Steady > f.Attempted.Steady {
		return ""
	}
	if !f.PaceIsOff() || f.notSteady() != "" || f.clientLimited() != "" || Has(f.Run.Warnings, StartedLate) {
		return ""
	}
	pace := *f.Pace
	if cold := stats.Or(f.OfferedLoadFraction, 1); pace > 1 && cold < summary.LeastOfferedLoad && pace*cold <= 1 {
		return "" // the cold start takes more load away than the pace adds
	}
	speed, figures := "slower", "make the server look faster than it is"
	if pace > 1 {
		speed, figures = "faster", "make the server look slower than it is"
	}
	return fmt.Sprintf("Turns went %s than in the trace, so the steady window got %s of its planned requests, as %.3g sessions/s would bring, and the figures %s. Use a --warmup nearer to the life of a session.",
		speed, units.PercentDown(pace), pace*f.Run.Rate, figures)
}

func (f *facts) warmupTooShort() string {
	outweighed := stats.Or(f.Pace, 0) > 1 && f.offPace() != ""
	if stats.Or(f.OfferedLoadFraction, 1) >= summary.LeastOfferedLoad || f.Completed.Steady == 0 || outweighed {
		return ""
	}
	return fmt.Sprintf("The steady window carries only %.0f%% of the requests that this session rate brings in the long run, so the server looks faster than it is. Use --warm-start, or a longer --warmup.",
		math.Floor(100**f.OfferedLoadFraction))
}

func (f *facts) turnsSkipped() string {
	skipped := f.Skipped.Warmup + f.Skipped.Steady + f.Skipped.Drain
	if skipped == 0 {
		return ""
	}
	var lost, sent int64
	for _, w := range []*metrics.Summary{&f.Windows.Warmup, &f.Windows.Steady, &f.Windows.Drain} {
		lost, sent = lost+w.SkippedInputTokens, sent+w.TotalInputTokens
	}
	advice := "Use --shrink, or a server with a longer context."
	if f.Run.SkipOverlong {
		advice = "Without --skip-overlong, sessions are compacted to fit."
	}
	return fmt.Sprintf("The context limit of %s tokens made the run skip %s with %s of the input tokens, so the load lacks its longest prompts. %s",
		units.Count(f.Run.MaxContext), requests(skipped), units.Maybe(units.Percent, stats.Ratio(lost, lost+sent)), advice)
}

func (f *facts) repliesNotFed() string {
	if f.RepliesMissing == 0 {
		return ""
	}
	return fmt.Sprintf("The server gave no usable token ids, so %s went out with a stand-in for the previous reply, which the server had to prefill. Check --server, use --api chat, or accept it with --no-feed-replies.",
		requests(f.RepliesMissing))
}
