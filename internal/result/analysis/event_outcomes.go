package analysis

import (
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
)

// An Outcome says how an event ended.
type Outcome string

// The outcomes. The last three say why the run does not tell.
const (
	Recovered    Outcome = "recovered"
	NotRecovered Outcome = "not_recovered"
	// RetryStorm is NotRecovered long after all workers were back, with much of the load being retries.
	RetryStorm Outcome = "retry_storm"
	// Unclear is a cluster that was neither as before nor much worse, or one that was not watched for long enough.
	Unclear Outcome = "unclear"
	// NoBaseline is one that had too few turns before the event, and Unsteady one that was getting worse even then.
	NoBaseline Outcome = "no_baseline"
	Unsteady   Outcome = "unsteady"
)

const (
	// troubledShare of the turns, three times what a healthy cluster may have, are slow in one that is not.
	troubledShare = 0.3
	// stormShare of the requests are retries in a storm.
	stormShare = 0.25
)

// A pace holds the TTFT and the TPOT that nine in ten of some turns kept, and the slowness that they did.
type pace struct{ ttft, tpot, usualSlowness float64 }

func paceOf(turns []*Request) pace {
	p := pace{ttft: stats.Or(p90(turns, TTFT), math.NaN()), tpot: stats.Or(p90(turns, TPOT), math.NaN())}
	var all []float64
	for _, r := range turns {
		all = append(all, p.slowness(r))
	}
	slices.Sort(all)
	p.usualSlowness = all[len(all)*9/10]
	return p
}

// slowness returns the larger of a turn's TTFT and TPOT, as a multiple of the pace's.
func (p pace) slowness(r *Request) float64 {
	if r.Failed {
		return math.Inf(1)
	}
	// One that was cut before its first token had waited so long.
	waited := stats.Or(stats.Known(TTFT(r)), r.Finish-r.turnStart())
	return max(orZero(waited/p.ttft), orZero(r.TPOT/p.tpot))
}

func (p pace) slowShare(turns []*Request) float64 {
	slow := stats.Count(turns, func(r *Request) bool { return summary.IsSlow(p.slowness(r), p.usualSlowness) })
	return stats.Or(stats.Ratio(slow, len(turns)), 0)
}

// usualPace returns that of the turns before an event, or the outcome that says why they have none.
func usualPace(turns []*Request) (pace, Outcome) {
	if len(turns) < summary.FewestCalm {
		return pace{}, NoBaseline
	}
	usual, third := paceOf(turns), len(turns)/3
	worsened := third >= summary.FewestCalm && paceOf(turns[:third]).slowShare(turns[2*third:]) > 2*troubledShare
	if worsened || math.IsInf(usual.usualSlowness, 1) {
		return pace{}, Unsteady
	}
	return usual, ""
}

// judge sets an event's outcome, from the requests that followed it and the last of those.
func (w *watch) judge(e *Event, following, last []*Request) {
	usual, missing := usualPace(only(w.usual, endsTurn))
	lastTurns := only(last, endsTurn)
	if e.Outcome = missing; missing != "" {
		return
	}
	e.RecoveryS = w.recovery(only(following, endsTurn), usual)
	if len(lastTurns) >= summary.FewestCalm {
		e.SlowShareAtEnd = new(usual.slowShare(lastTurns))
	}
	switch {
	case e.RecoveryS != nil:
		e.Outcome = Recovered
	case !e.EndsInTrouble():
		e.Outcome = Unclear
	case e.AtEnd.RetryShare() >= stormShare && w.to-w.wholeAt >= w.wholeAt-w.from:
		e.Outcome = RetryStorm // any backlog has had as long to clear as it had to grow
	default:
		e.Outcome = NotRecovered
	}
}

// recovery returns when turns were as usual again. It looks no further than it
// must, since any load wanders, and a slow hour later on is not the event's doing.
func (w *watch) recovery(turns []*Request, usual pace) *float64 {
	const leastTurns = 10 * summary.FewestCalm
	for horizon := max(1, 2*(w.wholeAt-w.from)); ; horizon *= 2 {
		isAll := w.from+horizon >= w.to
		var timed []summary.TimedRequest
		for _, r := range turns {
			if at := max(0, r.turnStart()-w.from); at < horizon || isAll {
				timed = append(timed, summary.TimedRequest{At: at, TTFT: usual.slowness(r)})
			}
		}
		if recovery := summary.Recovery(timed, usual.usualSlowness); recovery != nil && (isAll || len(timed) >= leastTurns) {
			return new(toMillisecond(*recovery))
		}
		if isAll {
			return nil
		}
	}
}
