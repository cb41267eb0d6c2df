package analysis

import (
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
)

// Cost is what an event cost. But for LostCacheTokens, it is of the phase During it.
type Cost struct {
	// FailedRequests counts attempts, LostTurns those that no other followed, and FailedTasks the tasks of those.
	FailedRequests int `json:"failed_requests"`
	LostTurns      int `json:"lost_turns"`
	FailedTasks    int `json:"failed_tasks"`
	// UsualFailures is how many requests would have failed at the rate before the first event.
	UsualFailures int `json:"usual_failed_requests"`

	// LostCacheTokens were prefilled again, at any later time, because they had been in the caches of its workers.
	LostCacheTokens *int64 `json:"lost_cache_tokens"`
	// ExtraPrefill has those, and what the other workers lost in making room.
	ExtraPrefill *Estimate `json:"extra_prefill_tokens"`
	// TaskTime is what the turns of so many Tasks took beyond the usual, in seconds. Without tasks it is of all turns.
	TaskTime *Estimate `json:"task_time_s"`
	Tasks    int       `json:"tasks"`
}

// An Estimate is a difference from what was usual. Margin is how far the load itself could have moved it.
type Estimate struct {
	Value  float64 `json:"value"`
	Margin float64 `json:"margin"`
}

// IsClear reports whether there is an estimate, and it is a rise by more than its margin.
func (e *Estimate) IsClear() bool { return e != nil && e.Value > e.Margin }

func (a *analyzer) countFailures(c *Cost, requests, usual []*Request) {
	lost := only(requests, func(r *Request) bool { return r.Failed && !r.Retried })
	c.FailedRequests, c.LostTurns, c.FailedTasks = stats.Count(requests, hasFailed), len(lost), a.countTasks(lost)
	perTurn := stats.Or(stats.Ratio(stats.Count(usual, hasFailed), stats.Count(usual, endsTurn)), 0)
	c.UsualFailures = int(math.Round(perTurn * float64(stats.Count(requests, endsTurn))))
}

func (run *Run) countTasks(requests []*Request) int {
	tasks := make(map[[2]int]bool)
	for _, r := range requests {
		if r.task > 0 {
			tasks[[2]int{run.Sessions[r.Session].Arrival, int(r.task)}] = true
		}
	}
	return len(tasks)
}

// estimateCosts holds an event's requests against those before it and, if it passed, those after.
func (a *analyzer) estimateCosts(c *Cost, requests, before, after []*Request) {
	usual := slices.Concat(before, after)
	// A request that fails does not tell what it prefilled.
	if 10*c.FailedRequests <= len(requests) {
		lostTokens := func(r *Request) float64 { return float64(max(0, r.Expected-r.Cached)) }
		expected := func(r *Request) float64 { return float64(r.Expected) }
		hits := only(usual, a.HitKnown)
		lossRate := rate(hits, lostTokens, expected)
		c.ExtraPrefill = estimate(only(requests, a.HitKnown), hits, func(r *Request) float64 { return lostTokens(r) - lossRate*expected(r) })
	}

	hasTasks := slices.ContainsFunc(a.Requests, func(r *Request) bool { return r.task > 0 })
	isAwaited := func(r *Request) bool { return endsTurn(r) && (!hasTasks || r.task > 0 && !r.background) }
	turns := only(requests, isAwaited)
	c.TaskTime, c.Tasks = estimate(turns, only(usual, isAwaited), delayBeyond(usual)), a.countTasks(turns)
}

// delayBeyond returns a function that says how much longer a turn took than one of its size usually does.
func delayBeyond(usual []*Request) func(*Request) float64 {
	served := only(usual, func(r *Request) bool { return r.OK })
	laterTokens := func(r *Request) float64 { return float64(max(0, r.Output-1)) }
	one := func(*Request) float64 { return 1 }
	meanTTFT := rate(served, func(r *Request) float64 { return r.sinceFirstAttempt + orZero(r.TTFT) }, one)
	meanTPOT := rate(served, func(r *Request) float64 { return r.Finish - r.Dispatch - orZero(r.TTFT) }, laterTokens)
	meanTime := rate(served, func(r *Request) float64 { return r.Finish - r.turnStart() }, one)
	return func(r *Request) float64 {
		usualTime := meanTTFT + meanTPOT*laterTokens(r)
		if !r.OK {
			// Its reply would have been longer than what came of it. And to fail at once saves nothing.
			return max(0, r.Finish-r.turnStart()-max(usualTime, meanTime))
		}
		return r.Finish - r.turnStart() - usualTime
	}
}

// rate returns the sum of one figure over that of another, or 0.
func rate(requests []*Request, part, whole func(*Request) float64) float64 {
	return stats.Or(stats.Ratio(sum(requests, part), sum(requests, whole)), 0)
}

// estimate returns by how much a figure's sum over some requests exceeds that over as many usual ones, or nil
// if either are too few. The margin comes from stretches of the usual ones, since requests are slow in bursts.
func estimate(requests, usual []*Request, figure func(*Request) float64) *Estimate {
	const stretches, studentsT = 6, 2.571
	// A large event changes which turns are played at all.
	const leastMargin = 0.05
	if len(usual) < summary.FewestCalm || len(requests) == 0 {
		return nil
	}
	n, size := float64(len(requests)), float64(len(usual))
	mean, squares := sum(usual, figure)/size, 0.0
	for i := range stretches {
		stretch := usual[i*len(usual)/stretches : (i+1)*len(usual)/stretches]
		squares += math.Pow(sum(stretch, figure)/float64(len(stretch))-mean, 2)
	}
	// A load wanders, so a time that is longer than a stretch is taken to vary no less than one.
	variance := squares / (stretches - 1) * (max(1, size/stretches/n) + 1.0/stretches)
	value := sum(requests, figure) - mean*n
	return &Estimate{toMillisecond(value), toMillisecond(max(studentsT*n*math.Sqrt(variance), leastMargin*math.Abs(value)))}
}
