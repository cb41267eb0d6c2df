package analysis

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// A cacheUse is a request's turn on a worker's cache. Its position is that of its
// finish among the worker's, which is when its blocks become free to evict.
type cacheUse struct{ worker, position int32 }

// An lruOrder tells, for each worker, how many tokens stand between a use and
// the fresh end of an LRU cache. What has more before it than the cache holds is gone.
type lruOrder struct {
	// sums is a Fenwick tree over positions, for each worker.
	sums   [][]int64
	totals []int64
}

// orderUses returns the use of each request.
func orderUses(requests []*Request, workers int) ([]cacheUse, *lruOrder) {
	order := make([]int32, len(requests))
	for i := range order {
		order[i] = int32(i)
	}
	slices.SortStableFunc(order, func(i, j int32) int { return cmp.Compare(requests[i].Finish, requests[j].Finish) })
	uses, counts := make([]cacheUse, len(requests)), make([]int32, workers)
	for _, i := range order {
		uses[i].worker = requests[i].Worker
		if worker := uses[i].worker; worker != None {
			counts[worker]++
			uses[i].position = counts[worker]
		}
	}
	c := &lruOrder{totals: make([]int64, workers)}
	for _, count := range counts {
		c.sums = append(c.sums, make([]int64, count+1))
	}
	return uses, c
}

// add puts tokens into the cache for a use, or with a negative count takes them out.
func (c *lruOrder) add(u cacheUse, tokens int32) {
	c.totals[u.worker] += int64(tokens)
	for i, sums := int(u.position), c.sums[u.worker]; i < len(sums); i += i & -i {
		sums[i] += int64(tokens)
	}
}

// newer returns the tokens of the uses that finish after u.
func (c *lruOrder) newer(u cacheUse) float64 {
	tokens := c.totals[u.worker]
	for i := u.position; i > 0; i -= i & -i {
		tokens -= c.sums[u.worker][i]
	}
	return float64(tokens)
}

// surviving returns what a cache of a capacity keeps of a context with so many
// newer tokens before it. Engines evict a context from its end.
func surviving(length, newer, capacity float64) float64 { return min(max(capacity-newer, 0), length) }

// A revisit is a turn that came back to a worker, and what it found of its context there.
type revisit struct{ length, newer, found float32 }

// fitCapacity returns the capacity of a worker's cache, in tokens, that best
// explains the revisits. The stated one, which may be infinite, stands unless
// they speak against it: it knows nothing of a host tier or of other clients.
func fitCapacity(revisits []revisit, stated float64) float64 {
	const enough, most = 5, 5000
	stride := len(revisits)/most + 1
	misfit := func(capacity float64) (tokens float64, turns int) {
		for i := 0; i < len(revisits); i += stride {
			v := revisits[i]
			miss := math.Abs(surviving(float64(v.length), float64(v.newer), capacity) - float64(v.found))
			tokens += miss
			if miss > float64(v.length)/2 {
				turns++
			}
		}
		return tokens, turns
	}
	statedMisfit, misjudged := misfit(stated)
	if misjudged < enough {
		return stated
	}
	// Of capacities that fit equally well, the largest blames the cache least.
	best, least := math.Inf(1), math.Inf(1)
	for capacity := float64(1 << 34); capacity > 100; capacity /= 1.04 {
		if tokens, _ := misfit(capacity); tokens < least {
			best, least = capacity, tokens
		}
	}
	if least > statedMisfit/2 {
		return stated
	}
	return best
}

// statedCapacity returns the tokens in the pool of the median worker that
// prefills, or infinity if no log tells.
func (a *analyzer) statedCapacity() float64 {
	var pools []float64
	for _, server := range a.promptReaders() {
		pools = append(pools, server.poolTokens)
	}
	for _, engine := range a.engines {
		pools = append(pools, float64(engine.blocks)*float64(a.EngineBlock))
	}
	pools = slices.DeleteFunc(pools, func(tokens float64) bool { return tokens == 0 })
	if len(pools) == 0 || a.HitsByTier != nil {
		return math.Inf(1)
	}
	return stats.Percentile(pools, 0.5)
}
