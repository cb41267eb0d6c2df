package verdict

import (
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/warning"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// leastShareOfMean is the share of the mean load below which a window no longer stands for its session rate.
const leastShareOfMean = 0.5

// A Reason is a kind of doubt.
type Reason string

// The reasons, in the order in which a verdict names them.
const (
	// Lateness of the client or the simulator could have turned a pass into a miss, or the reverse.
	Lateness Reason = "lateness"
	// ShortDrain cut the only requests that missed the SLO, before they broke a limit.
	ShortDrain Reason = "short_drain"
	// FarBeyondFit are prompts so much longer than an engine profile was fitted on that it cannot tell their cost.
	FarBeyondFit Reason = "far_beyond_fit"
	// LightLoad is at least a tenth below the load that was asked for, or is not steady.
	LightLoad Reason = "light_load"
	// ShortLengths are prompts or replies that the server made shorter than planned.
	ShortLengths Reason = "short_lengths"
	// CutTasks were going slower than their limit when the run ended, and would turn a pass into a miss.
	CutTasks Reason = "cut_tasks"
	// SmallSample has too few requests or tasks to show a target.
	SmallSample Reason = "small_sample"
	// LostLoad is load that a late client never sent. It decides a verdict only as Lateness.
	LostLoad Reason = "lost_load"
)

// Doubts holds a sentence for each reason to distrust a run, which ends with
// what to change. A search and a comparison weigh them by rules of their own.
type Doubts map[Reason]string

// Has reports whether a reason applies.
func (d Doubts) Has(reason Reason) bool { return d[reason] != "" }

func (j *judge) doubts() Doubts {
	d := Doubts{
		FarBeyondFit: j.Basis.WhyNoVerdict(), LightLoad: j.lightLoad(), ShortLengths: j.shortLengths(), SmallSample: j.sampleTooSmall(),
		CutTasks: j.cutTasksDecide(),
	}
	if j.latenessCouldDecide() {
		d[Lateness] = j.describeLateness()
	} else if j.drainDecides() {
		d[ShortDrain] = "the SLO was missed only for requests that the end of the drain cut before they broke a limit; use a longer --drain"
	}
	if j.summary.Warned(warning.ClientLimited) && (j.ClientLimitErrors > 0 || j.clientLostLoad()) {
		d[LostLoad] = j.describeLateness()
	}
	return d
}

func (j *judge) lateS() (late float64) {
	if j.summary.Warned(warning.ClientLimited) {
		late = j.SchedulingDelayP99
	}
	if j.summary.Warned(warning.SimLimited) {
		late += j.SimLatenessP99
	}
	return late
}

// drainDecides reports an SLO that is the only target missed, and only for the requests that the drain's end cut in time.
func (j *judge) drainDecides() bool {
	missed := len(j.summary.Missed)
	return j.summary.Warned(warning.SteadyRequestsCut) && missed > 0 && missed == len(j.misses(figures{summary: j.summary}, nil)) &&
		!slices.ContainsFunc(j.Parts(), func(p summary.Part) bool { return j.missesSLO(p, p.AttainmentUncut) || j.missedTasks(p) != nil })
}

// lightLoad says how the server got less load than was asked for, or returns "".
func (j *judge) lightLoad() string {
	steady := &j.Windows.Steady
	sent := stats.Or(stats.Ratio(steady.Turns(), steady.Turns()+steady.SkippedCount), 1)
	switch {
	case j.summary.Warned(warning.WarmupTooShort):
		return "from a cold start the run carried " + units.PercentDown(*j.OfferedLoadFraction) + " of its load; use --warm-start, or a longer --warmup"
	case j.summary.Warned(warning.ShardsIncomplete):
		return "the shards were merged by force, and do not make up the planned load; run them all again together"
	case len(j.Run.Merged) > 1 && j.Run.Simulator != nil && j.judgesSpeed():
		return "each shard had a simulator of its own, so none bore the whole load; start turnload sim, and give all shards its --endpoint"
	case j.startedIntoWindow() && j.judgesSpeed():
		return "the load began " + units.Seconds(*steady.DispatchLag.Max) + " after --start-at, well into the steady window; leave more time for loading and priming"
	case j.summary.Warned(warning.ConcurrencyNotReached):
		return "the trace has fewer sessions than --concurrency; give --duration, which plays it again"
	case j.summary.Warned(warning.NotSteady) && len(j.Stages) > 1:
		return "the server was still behind when the last stage ended; end with a longer quiet stage"
	case j.summary.Warned(warning.NotSteady):
		return "live sessions kept growing, so a longer run would do worse; lower --rate, or use a longer --warmup"
	case j.PaceIsOff() && *j.Pace < 1:
		return "turns went slower than in the trace, so the run carried " + units.PercentDown(*j.Pace) + " of its load; use a --warmup nearer to the life of a session"
	case j.shareOfMeanLoad() < leastShareOfMean:
		return "this seed gives a quiet window, with " + units.PercentDown(j.shareOfMeanLoad()) + " of the requests that the rate brings; use a longer --duration, or another --seed"
	case sent < summary.LeastOfferedLoad && !j.Run.SkipOverlong:
		return "only " + units.PercentDown(sent) + " of the turns fit the context limit; raise that, or accept it with --skip-overlong"
	}
	return ""
}

// startedIntoWindow reports a start so late that requests were held back for over a tenth of the steady window.
func (j *judge) startedIntoWindow() bool {
	steady := &j.Windows.Steady
	return warning.Has(j.Run.Warnings, warning.StartedLate) && stats.Or(steady.DispatchLag.Max, 0) > (1-summary.LeastOfferedLoad)*steady.WallClockS
}

func (j *judge) shortLengths() string {
	answers := &j.Answers
	input, output := stats.Or(stats.Ratio(answers.Input, answers.PlannedInput), 1), stats.Or(j.Windows.Steady.PlannedOutputShare, 1)
	switch {
	case answers.CutPrompts > 0 && input < summary.LeastOfferedLoad:
		return "the server counted " + units.PercentDown(input) + " of the prompt tokens that were sent; if it cuts long prompts, give --max-context"
	case output < summary.LeastOfferedLoad:
		return "the server generated " + units.PercentDown(output) + " of the planned tokens; use an --api and a --server that force the length of replies"
	}
	return ""
}

// shareOfMeanLoad returns the turns that the run's own arrivals put in the steady
// window over their mean for all seeds. It is 1 where that is not known.
func (j *judge) shareOfMeanLoad() float64 {
	if j.Pace == nil || len(j.Stages) > 1 {
		return 1
	}
	return j.longRunShare(j.Run.Ending.PlannedTurns, j.Run.Rate, j.Run.SteadyS)
}

// longRunShare returns a number of turns over those that a session rate brings in so many seconds of a long run.
func (j *judge) longRunShare(turns int, rate, seconds float64) float64 {
	perSession := stats.Or(stats.Ratio(j.Run.Trace.Requests, j.Run.Trace.Sessions), 0)
	return stats.Or(stats.Ratio(turns, j.Run.Share()*rate*perSession*seconds), 1)
}

// sampleTooSmall returns how the requests are too few to show a target on their latency, or "".
func (j *judge) sampleTooSmall() string {
	if 100*j.UnreadableRecords > j.Attempted.Steady {
		return units.Counted(j.UnreadableRecords, "record") + " could not be read; restore the file, or run again"
	}
	targets := j.Run.Targets
	for _, p := range j.Parts() {
		if targets.HasSLO() && tooFew(p, targets.Attainment) {
			return describeTooFew(p, targets.Attainment, fmt.Sprintf("a target of %.4g%%", 100*targets.Attainment))
		}
		if text := j.tooFewTasks(p); text != "" {
			return text
		}
		for _, c := range j.conditions {
			// Times cover successes alone, and the slowest requests are the ones that fail or are cut.
			lost := p.Turns() - p.SuccessCount
			switch {
			case !c.limitsLatency() || c.onTasks():
			case tooFew(p, c.share()):
				return describeTooFew(p, c.share(), c.key)
			case c.statistic() != "" && float64(p.SuccessCount) < c.share()*float64(p.Turns()):
				return fmt.Sprintf("%s leaves out the %s of %s that failed or were cut%s; use an SLO in its place, which counts them as misses, or a longer --drain for those that were cut",
					c.key, units.Count(lost), summary.CountedTurns(p.Summary), inStage(p))
			}
		}
	}
	return ""
}

// tooFew is false for a stage without arrivals, which has only what others left over.
func tooFew(p summary.Part, share float64) bool {
	return p.Turns() < summary.FewestRequests(share) && (p.Stage == 0 || p.Rate > 0)
}

func describeTooFew(p summary.Part, share float64, target string) string {
	return fmt.Sprintf("%s had %s, and it takes %s to show %s; make it longer", partName(p), summary.CountedTurns(p.Summary), units.Count(summary.FewestRequests(share)), target)
}
