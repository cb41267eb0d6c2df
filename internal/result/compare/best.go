package compare

import (
	"cmp"
	"slices"
)

// A Best names the best of the cells that played the first one's workload.
type Best struct {
	Cell string `json:"cell"`
	// By is the key of the figure that ranks them, after the targets that they met.
	By string `json:"by"`
	// Tied are the other cells whose figure is within the noise of its own, whatever targets they met.
	Tied []string `json:"tied"`
	// Router is nil unless one of those cells has the model of a real router.
	Router *Router `json:"router,omitempty"`
	// Outdone reports that a cell has a better figure, but fell further short of its targets or its load.
	Outdone bool `json:"-"`
}

// best returns nil if fewer than two cells can be ranked.
func best(sides []Side) *Best {
	var ranked []Side
	for i, side := range sides {
		if (i == 0 || side.Versus != nil) && side.Error == "" && side.Metrics["success_count"].Min > 0 {
			ranked = append(ranked, side)
		}
	}
	if len(ranked) < 2 {
		return nil
	}
	// Attainment counts failures too, but cannot tell cells apart in which nearly all requests meet the SLO.
	key, sign := "ttft_stats_s.p90", 1.0
	targets := ranked[0].Runs[0].Targets
	sameSLO := !slices.ContainsFunc(ranked, func(s Side) bool { return s.Runs[0].Targets.SLO != targets.SLO })
	if targets.HasSLO() && sameSLO && slices.ContainsFunc(ranked, func(s Side) bool { return s.Metrics["slo_attainment"].Mean < 0.99 }) {
		key, sign = "slo_attainment", -1
	}
	judgedAlike := func(s Side) bool {
		return s.Runs[0].Targets.TaskSlowdown == targets.TaskSlowdown && s.Metrics[taskAttainmentKey].Runs == len(s.Runs)
	}
	if !slices.ContainsFunc(ranked, func(s Side) bool { return !judgedAlike(s) }) &&
		slices.ContainsFunc(ranked, func(s Side) bool { return s.Metrics[taskAttainmentKey].Mean < 0.99 }) {
		key, sign = taskAttainmentKey, -1
	}
	ranked = slices.DeleteFunc(ranked, func(s Side) bool { return s.Metrics[key].Runs < len(s.Runs) })
	if len(ranked) < 2 {
		return nil
	}
	fewestLost := lostShare(slices.MinFunc(ranked, func(a, b Side) int { return cmp.Compare(lostShare(a.Runs), lostShare(b.Runs)) }).Runs)
	shedsLoad := func(s Side) bool { return sign > 0 && lostShare(s.Runs) > fewestLost+maxExcessLoss }
	// Before its figure, a cell is ranked by missed targets, then by doubts, then by lost requests.
	tier := func(s Side) float64 {
		return 4*one(s.RunsMissed > 0) + 2*one(s.RunsInconclusive > 0 || s.Doubt() != "") + one(shedsLoad(s))
	}
	slices.SortStableFunc(ranked, func(a, b Side) int {
		return cmp.Or(cmp.Compare(tier(a), tier(b)), cmp.Compare(sign*a.Metrics[key].Mean, sign*b.Metrics[key].Mean))
	})
	found := &Best{Cell: ranked[0].Name, By: key, Tied: []string{}, Router: bestRouter(ranked, key)}
	for _, other := range ranked[1:] {
		found.Outdone = found.Outdone || sign*other.Metrics[key].Mean < sign*ranked[0].Metrics[key].Mean
		if shedsLoad(other) == shedsLoad(ranked[0]) && tied(ranked[0], other, key) {
			found.Tied = append(found.Tied, other.Name)
		}
	}
	return found
}

// tied goes by the comparison that the table shows, where one of the two is its first cell.
func tied(a, b Side, key string) bool {
	versus := cmp.Or(a.Versus, b.Versus)
	if a.Versus != nil && b.Versus != nil {
		versus, _ = compare(a.Runs, b.Runs) // nil for different workloads, which do not tie
	}
	return versus != nil && versus.Metrics[key].Verdict == Inconclusive
}
