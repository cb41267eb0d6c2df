package size

import (
	"math"
	"slices"

	"gonum.org/v1/gonum/stat/distuv"
)

const (
	// The share of misses differs between rounds by about usualSpread of its mean. That counts as much as usualWeight rounds.
	usualSpread, usualWeight = 0.35, 2
	// likely is the level of the estimate itself.
	likely = 0.5
)

// missShare returns the share of requests or of tasks, whichever is higher, that miss in the long run.
// The true share is below the result with the probability level.
func missShare(trials []trial, level float64) float64 {
	requests, tasks := make([]tally, len(trials)), make([]tally, len(trials))
	for i, t := range trials {
		requests[i], tasks[i] = t.inTheLongRun(t.Requests), t.inTheLongRun(t.Tasks)
	}
	return max(bound(requests, level), bound(tasks, level))
}

// attainment returns the share of requests or of tasks, whichever is lower, that met their target in the trials themselves.
func attainment(trials []trial) float64 {
	requests, tasks := totals(trials)
	return 1 - max(requests.Missed/max(1, requests.All), tasks.Missed/max(1, tasks.All))
}

func totals(trials []trial) (requests, tasks tally) {
	for _, t := range trials {
		requests, tasks = sum(requests, t.Requests), sum(tasks, t.Tasks)
	}
	return requests, tasks
}

// failure returns that of the first trial which has one.
func failure(trials []trial) string {
	if i := slices.IndexFunc(trials, func(t trial) bool { return t.Failure != "" }); i >= 0 {
		return trials[i].Failure
	}
	return ""
}

func sum(rounds ...tally) (total tally) {
	for _, r := range rounds {
		total.All, total.Missed = total.All+r.All, total.Missed+r.Missed
	}
	return total
}

// bound is Student's, on the logarithm of a ratio of sums.
func bound(rounds []tally, level float64) float64 {
	total, count := sum(rounds...), float64(len(rounds))
	if total.Missed == 0 {
		return 0
	}
	share, squares := total.Missed/total.All, usualWeight*usualSpread*usualSpread
	for _, r := range rounds {
		off := (r.Missed - share*r.All) / (total.Missed / count)
		squares += off * off
	}
	freedom := count - 1 + usualWeight
	noise := math.Sqrt(squares/freedom/count + (1-share)/total.Missed)
	return min(1, share*math.Exp(noise*distuv.StudentsT{Sigma: 1, Nu: freedom}.Quantile(level)))
}
