package summary

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// This file says why a run that met its targets has not shown that they hold.
// Each reason ends with what to change.

const (
	// usualTarget is the share of requests that a target speaks of if it does not say.
	usualTarget = 0.9
	// leastDraw is the share of its mean load under which a seed's window stands for another rate.
	leastDraw = 0.5
)

// A Reason is a kind of doubt.
type Reason string

// The reasons, in the order in which a verdict names them.
const (
	// Lateness of the client or the simulator could have turned a pass into a miss, or the reverse.
	Lateness Reason = "lateness"
	// ShortDrain cut the only requests that missed the SLO, before they broke a limit.
	ShortDrain Reason = "short_drain"
	// LightLoad is a tenth or more below what was asked for, by the way that the run was set up.
	LightLoad Reason = "light_load"
	// ShortLengths are prompts or replies that the server made shorter than planned.
	ShortLengths Reason = "short_lengths"
	// SmallSample has too few requests to show a target.
	SmallSample Reason = "small_sample"
	// LostLoad is load that a late client never sent. It decides a verdict only as Lateness.
	LostLoad Reason = "lost_load"
)

// Doubts holds a sentence for each reason to distrust a run, which ends with
// what to change. A search and a comparison weigh them by rules of their own.
type Doubts map[Reason]string

// Has reports whether a reason applies.
func (d Doubts) Has(reason Reason) bool { return d[reason] != "" }

func (e *evidence) doubts(s *Summary) Doubts {
	d := Doubts{LightLoad: e.lightLoad(s), ShortLengths: e.shortLengths(s), SmallSample: e.sampleTooSmall(s)}
	if e.latenessCouldDecide(s) {
		d[Lateness] = e.lateParty(s)
	} else if e.drainDecides(s) {
		d[ShortDrain] = "the SLO was missed only for requests that the end of the drain cut before they broke a limit; use a longer --drain"
	}
	if s.Warned(ClientLimited) && (e.clientLimits > 0 || e.clientLostLoad(s)) {
		d[LostLoad] = e.lateParty(s)
	}
	return d
}

func (e *evidence) lateS(s *Summary) (late float64) {
	if s.Warned(ClientLimited) {
		late = e.schedulingDelayP99()
	}
	if s.Warned(SimLimited) && e.run.Ending != nil {
		late += stats.Or(e.run.Ending.SimLatenessP99S, 0)
	}
	return late
}

func percentDown(share float64) string { return fmt.Sprintf("%.0f%%", math.Floor(100*share)) }

// lightLoad returns how the server was spared a tenth or more of the load that was asked for, or "".
func (e *evidence) lightLoad(s *Summary) string {
	steady := &s.Windows.Steady
	sent := stats.Or(stats.Ratio(steady.RequestCount, steady.RequestCount+steady.SkippedCount), 1)
	switch {
	case s.Warned(WarmupTooShort):
		return "from a cold start the run carried " + percentDown(*s.OfferedLoadFraction) + " of its load; use --warm-start, or a longer --warmup"
	case s.Warned(ShardsIncomplete):
		return "the shards were merged by force, and do not make up the planned load; run them all again together"
	case len(e.run.Merged) > 1 && e.run.Settings.Simulator != nil && judgesSpeed(e.run.Targets):
		return "each shard had a simulator of its own, so none bore the whole load; start turnload sim, and give all shards its --endpoint"
	case e.startedIntoWindow(s) && judgesSpeed(e.run.Targets):
		return "the load began " + units.Seconds(*steady.DispatchLag.Max) + " after --start-at, well into the steady window; leave more time for loading and priming"
	case s.Warned(ConcurrencyNotReached):
		return "the trace has fewer sessions than --concurrency; give --duration, which plays it again"
	case s.Warned(NotSteady) && len(s.Stages) > 1:
		return "the server was still behind when the last stage ended; end with a longer quiet stage"
	case s.Warned(NotSteady):
		return "live sessions kept growing, so a longer run would do worse; lower --rate, or use a longer --warmup"
	case e.paceIsOff(s) && *s.Pace < 1:
		return "turns went slower than in the trace, so the run carried " + percentDown(*s.Pace) + " of its load; use a --warmup nearer to the life of a session"
	case e.drawnShare(s) < leastDraw:
		return "this seed drew a quiet window, with " + percentDown(e.drawnShare(s)) + " of the requests that the rate brings; use a longer --duration, or another --seed"
	case sent < LeastOfferedLoad && !e.run.Settings.SkipOverlong:
		return "only " + percentDown(sent) + " of the turns fit the context limit; raise that, or accept it with --skip-overlong"
	}
	return ""
}

// startedIntoWindow reports a start so late that requests were held back for over a tenth of the steady window.
func (e *evidence) startedIntoWindow(s *Summary) bool {
	steady := &s.Windows.Steady
	return has(e.run.Warnings, StartedLate) && stats.Or(steady.DispatchLag.Max, 0) > (1-LeastOfferedLoad)*steady.WallClockS
}

func (e *evidence) shortLengths(s *Summary) string {
	answers := &e.answers
	input, output := stats.Or(stats.Ratio(answers.input, answers.plannedInput), 1), stats.Or(s.Windows.Steady.PlannedOutputShare, 1)
	switch {
	case answers.cutPrompts > 0 && input < LeastOfferedLoad:
		return "the server counted " + percentDown(input) + " of the prompt tokens that were sent; if it cuts long prompts, give --max-context"
	case output < LeastOfferedLoad:
		return "the server generated " + percentDown(output) + " of the planned tokens; use an --api and a --server that force the length of replies"
	}
	return ""
}

// drawnShare returns the turns that the run's own arrivals put in the steady
// window over their mean for all seeds. It is 1 where that is not known.
func (e *evidence) drawnShare(s *Summary) float64 {
	if s.Pace == nil || len(s.Stages) > 1 {
		return 1
	}
	return e.longRunShare(e.run.Ending.PlannedTurns, e.run.Settings.Rate, e.run.SteadyS)
}

// longRunShare returns a number of turns over those that a session rate brings in so many seconds of a long run.
func (e *evidence) longRunShare(turns int, rate, seconds float64) float64 {
	perSession := stats.Or(stats.Ratio(e.run.Trace.Requests, e.run.Trace.Sessions), 0)
	return stats.Or(stats.Ratio(turns, e.run.Share()*rate*perSession*seconds), 1)
}

// sampleTooSmall returns how the requests are too few to show a target on their latency, or "".
func (e *evidence) sampleTooSmall(s *Summary) string {
	if 100*e.unreadable > s.Attempted.Steady {
		return units.Counted(e.unreadable, "record") + " could not be read; restore the file, or run again"
	}
	targets := e.run.Targets
	for _, p := range s.parts() {
		if targets.HasSLO() && p.tooFew(targets.Attainment) {
			return p.describeTooFew(targets.Attainment, fmt.Sprintf("a target of %.4g%%", 100*targets.Attainment))
		}
		for _, c := range conditions(targets) {
			// Times cover successes alone, and the slowest requests are the ones that fail or are cut.
			lost := p.RequestCount - p.SuccessCount
			switch name, _ := c.requestTime(); {
			case !c.limitsLatency():
			case p.tooFew(c.share()):
				return p.describeTooFew(c.share(), c.key)
			case name != "" && float64(p.SuccessCount) < c.share()*float64(p.RequestCount):
				return fmt.Sprintf("%s leaves out the %d of %s that failed or were cut%s; use an SLO in its place, which counts them as misses, or a longer --drain for those that were cut",
					c.key, lost, requests(p.RequestCount), p.inStage())
			}
		}
	}
	return ""
}

// tooFew is false for a stage without arrivals, which has only what others left over.
func (p part) tooFew(share float64) bool {
	return p.RequestCount < fewestRequests(share) && (p.stage == 0 || p.rate > 0)
}

func (p part) describeTooFew(share float64, target string) string {
	return fmt.Sprintf("%s had %s, and it takes %s to show %s; make it longer", p.name(), requests(p.RequestCount), units.Count(fewestRequests(share)), target)
}

// fewestRequests returns how many requests, all of them within a limit, show with
// 90% confidence that a share of all requests would be. No number shows that of
// every request, so that target is taken to be about the run's own.
func fewestRequests(share float64) int {
	if share >= 1 {
		share = usualTarget
	}
	return int(math.Ceil(math.Log(0.1) / math.Log(max(0, share))))
}
