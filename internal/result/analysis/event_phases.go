package analysis

import (
	"math"
	"slices"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/stats"
)

// A Phase describes the requests that ended in a time before or after an event.
type Phase struct {
	FromS   float64 `json:"from_s"`
	LengthS float64 `json:"length_s"`
	// These count attempts. The other figures are of turns.
	Requests       int `json:"requests"`
	FailedRequests int `json:"failed_requests"`
	Retries        int `json:"retries"`

	TTFTP90S      *float64 `json:"ttft_p90_s"`
	TPOTP90S      *float64 `json:"tpot_p90_s"`
	HitRatio      *float64 `json:"prefix_cache_hit_ratio"`
	SLOAttainment *float64 `json:"slo_attainment"`
}

// RetryShare returns the share of the requests that repeated one which had failed.
func (p *Phase) RetryShare() float64 { return stats.Or(stats.Ratio(p.Retries, p.Requests), 0) }

// A watch is the time in which all that happens is put down to one event.
type watch struct {
	// The span ends at next, the time of the next event, or earlier with the load.
	span
	next float64
	// wholeAt is when the cluster had as many workers as before, which may be never.
	wholeAt float64
	// usual are the requests of the time before, which no event had disturbed.
	before span
	usual  []*Request
}

// weighEvents holds what followed each event against the time before the first.
func (a *analyzer) weighEvents() {
	isDisturbed := false
	for i, e := range a.Events {
		w := a.newWatch(i)
		// Once the arrivals stop, any cluster recovers.
		isUnderLoad := func(r *Request) bool { return w.from < w.to && r.Dispatch < w.to }
		end := span{w.to - max(0, w.to-w.from)/4, w.to}
		last := only(a.endedIn(span{end.from, w.next}), isUnderLoad)
		e.Before, e.AtEnd, e.CutShort = a.describePhase(w.before, w.usual), a.describePhase(end, last), w.to == w.next
		if e.Action == cluster.Add {
			continue
		}
		w.judge(e, only(a.endedIn(span{w.from, w.next}), isUnderLoad), last)
		e.WithEarlier, isDisturbed = isDisturbed, e.Outcome != Recovered || w.wholeAt > w.to
		counted := span{e.AtS, min(w.next, a.Since(a.Facts.RunEndUnix)+2*clockSlack)}
		if e.RecoveryS != nil {
			// The last slow turns have yet to end, and a worker that is back has yet to fill its cache.
			counted.to = min(counted.to, e.AtS+1.25*max(w.wholeAt-e.AtS, *e.RecoveryS))
		}
		requests := a.endedIn(counted)
		e.During = a.describePhase(counted, requests)
		a.countFailures(&e.Cost, requests, w.usual)
		if e.Outcome != NoBaseline && e.Outcome != Unsteady {
			a.estimateCosts(&e.Cost, requests, w.usual, a.calmAfter(w, counted.to, e))
		}
	}
}

func (a *analyzer) newWatch(index int) *watch {
	e := a.Events[index]
	load := a.evenLoad(e.AtS)
	w := &watch{next: math.Inf(1), before: span{load.from, e.AtS}}
	// Workers that are added disturb nothing, but change what is usual.
	for _, other := range slices.Backward(a.Events[:index]) {
		if other.Action != cluster.Add {
			w.before.to = other.AtS
		}
	}
	for _, other := range a.Events[:index] {
		if ready := other.readyAt(); other.Action == cluster.Add && ready < w.before.to {
			w.before.from = max(w.before.from, ready)
		}
	}
	if load.from <= a.steady().from && w.before.from == load.from {
		w.before.from = min(load.from, w.before.to/2) // early in the warmup, the load has yet to build up
	}
	if i := slices.IndexFunc(a.Events[index+1:], takesWorkers); i >= 0 {
		w.next = a.Events[index+1+i].AtS
	}
	w.span, w.usual = span{e.AtS, min(load.to, w.next)}, a.endedIn(w.before)
	w.wholeAt = a.wholeAt(w)
	return w
}

func takesWorkers(e *Event) bool { return e.Action != cluster.Add }

// evenLoad returns the steady window, or its stage at a time.
func (run *Run) evenLoad(at float64) span {
	load := run.steady()
	for _, stage := range run.Stages {
		if end := load.from + stage.DurationS; at+clockSlack < end {
			return span{load.from, min(load.to, end)}
		}
		load.from += stage.DurationS
	}
	return run.steady()
}

// wholeAt returns from when on, within a watch, added workers make up for all that are away.
func (a *analyzer) wholeAt(w *watch) float64 {
	isWhole := func(at float64) bool {
		away, added := make(map[string]bool), 0
		for _, e := range a.Events {
			for _, absence := range e.Absences {
				if takesWorkers(e) && e.AtS < w.next && absence.FromS <= at && at < absence.ToS {
					away[absence.Server] = true
				} else if !takesWorkers(e) && w.before.to <= absence.ToS && absence.ToS <= at {
					added++
				}
			}
		}
		return len(away) <= added
	}
	times := []float64{w.from}
	for _, e := range a.Events {
		for _, absence := range e.Absences {
			if w.from < absence.ToS && absence.ToS <= w.to {
				times = append(times, absence.ToS)
			}
		}
	}
	slices.Sort(times)
	whole := math.Inf(1)
	for _, at := range slices.Backward(slices.Compact(times)) {
		if !isWhole(at) {
			break
		}
		whole = at
	}
	return whole
}

// calmAfter returns the requests of a watch that ended after a time, if the event was over by then.
func (a *analyzer) calmAfter(w *watch, from float64, e *Event) []*Request {
	if e.Outcome != Recovered || e.EndsInTrouble() {
		return nil
	}
	return a.endedIn(span{from, w.to})
}

// clockSlack allows for the rounding of times: a request that is killed ends just as its event begins.
const clockSlack = 1e-3

// endedIn returns the requests that ended within a time, in the order of their dispatch.
func (run *Run) endedIn(s span) []*Request {
	return only(run.Requests, func(r *Request) bool { return s.from <= r.Finish+clockSlack && r.Finish+clockSlack < s.to })
}

func (a *analyzer) describePhase(s span, requests []*Request) *Phase {
	if len(requests) == 0 {
		return nil
	}
	p := &Phase{
		FromS: toMillisecond(s.from), LengthS: toMillisecond(s.to - s.from),
		Requests: len(requests), FailedRequests: stats.Count(requests, hasFailed), Retries: stats.Count(requests, func(r *Request) bool { return r.IsRetry }),
		TTFTP90S: p90(requests, TTFT), TPOTP90S: p90(requests, TPOT),
	}
	hits := only(requests, a.HitKnown)
	p.HitRatio = stats.Ratio(sum(hits, func(r *Request) float64 { return float64(r.Cached) }), sum(hits, func(r *Request) float64 { return float64(r.Input) }))
	if a.Facts.Windows.Steady.SLOAttainment != nil {
		turns := only(requests, func(r *Request) bool { return endsTurn(r) && !r.cutInTime })
		p.SLOAttainment = stats.Ratio(stats.Count(turns, func(r *Request) bool { return r.MetSLO }), len(turns))
	}
	return p
}

// p90 is of the successes of any window, and nil if none has the figure.
func p90(requests []*Request, figure func(*Request) float64) *float64 {
	var values []float64
	for _, r := range requests {
		if value := figure(r); r.OK && !math.IsNaN(value) {
			values = append(values, value)
		}
	}
	if values == nil {
		return nil
	}
	return new(stats.Percentile(values, 0.9))
}

func hasFailed(r *Request) bool { return r.Failed }
func endsTurn(r *Request) bool  { return !r.Retried }

// only returns the requests of which something holds.
func only(requests []*Request, holds func(*Request) bool) (some []*Request) {
	for _, r := range requests {
		if holds(r) {
			some = append(some, r)
		}
	}
	return some
}

func sum(requests []*Request, figure func(*Request) float64) (total float64) {
	for _, r := range requests {
		total += figure(r)
	}
	return total
}
