package cluster

import (
	"cmp"
	"slices"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/schema"
)

// serving returns the workers that are up, and that an event may take.
func (t *Timeline) serving(e Event) (indices []int) {
	for i, m := range t.members {
		if m.state == schema.Ready && e.Concerns(m.role) {
			indices = append(indices, i)
		}
	}
	return indices
}

// victims returns the workers that an event takes, or all that it can: the busiest of the smaller side, which
// loses the larger share of its capacity. Requests cannot compare the sides, since a decode worker always has more.
func (t *Timeline) victims(e Event) []int {
	indices, loads := t.serving(e), t.loads()
	var sizes [route.Decode + 1]int
	for _, i := range indices {
		sizes[t.members[i].role]++
	}
	slices.SortStableFunc(indices, func(a, b int) int {
		x, y, xRole, yRole := &loads[a], &loads[b], t.members[a].role, t.members[b].role
		return cmp.Or(
			cmp.Compare(sizes[xRole], sizes[yRole]), cmp.Compare(xRole, yRole),
			cmp.Compare(y.NumRequests, x.NumRequests), cmp.Compare(y.OngoingTokens, x.OngoingTokens), cmp.Compare(y.PromptTokens, x.PromptTokens),
		)
	})
	return indices[:min(e.Workers, len(indices))]
}

// loads returns each member's figures, summed over its ranks.
func (t *Timeline) loads() []route.WorkerStats {
	sums := make([]route.WorkerStats, len(t.members))
	for _, rank := range t.fleet.Loads() {
		sum := &sums[rank.Index]
		sum.NumRequests += rank.NumRequests
		sum.OngoingTokens += rank.OngoingTokens
		sum.PromptTokens += rank.PromptTokens
	}
	return sums
}
