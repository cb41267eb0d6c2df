package route

import (
	"cmp"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/schema"
)

// WorkingSet keeps a session where its cache is, and places new and evicted ones by how full the workers' caches are.
const WorkingSet PolicyName = "working_set"

// The decisions of WorkingSet.
const (
	Placed schema.Decision = "placed" // no worker had half of the prompt
	Stayed schema.Decision = "stayed" // one had, and no other had more than the chosen one
	Moved  schema.Decision = "moved"
)

// A cost is in tokens, and these weights have no unit: lengths come from the traffic, and sizes from the workers.
const (
	// missWeight is for a token that a worker must compute, and keep beside any copy elsewhere.
	missWeight = 4
	// transferWeight is for one that a decode worker must fetch.
	transferWeight = 0.25
	// These two are in mean prompts: for each running request, and for having to wait until one of them frees its blocks.
	requestWeight = 0.1
	noRoomWeight  = 2
)

// workingSet needs no session id: the prompts themselves show which request continues which.
type workingSet struct {
	rotation
	*recentUse
	decodes bool
	costs   []float64 // reused by every decision
}

func newWorkingSet(o *options) policy {
	return &workingSet{recentUse: newRecentUse(o.config.BlockSize), decodes: o.role == Decode}
}

func (p *workingSet) choose(q query) choice {
	p.capacity = 0
	for _, w := range q.workers {
		p.capacity += w.ShadowBlocks
	}
	shares := p.sharesOf(q.Prompt)
	leastMiss := math.Inf(1)
	p.costs = slices.Grow(p.costs[:0], len(q.workers))[:len(q.workers)]
	for i := range q.candidates {
		if !q.candidates[i].Down {
			miss := shares.beyond(q.candidates[i].CacheHit)
			leastMiss, p.costs[i] = min(leastMiss, miss), p.cost(q, i, miss)
		}
	}
	c := p.lowestAt(q, WorkingSet, func(i, j int) int { return cmp.Compare(p.costs[i], p.costs[j]) })
	switch c.score = new(p.costs[c.worker]); {
	case 2*leastMiss >= shares.beyond(0):
		c.decision = Placed
	case shares.beyond(q.candidates[c.worker].CacheHit) > leastMiss:
		c.decision = Moved
	default:
		c.decision = Stayed
	}
	return c
}

// cost is that of the worker at a position, given the request's own share of what it misses there.
func (p *workingSet) cost(q query, position int, miss float64) (cost float64) {
	w, c := q.workers[position], &q.candidates[position]
	if p.decodes {
		cost = transferWeight*miss + float64(c.OngoingTokens) // every step reads all running contexts
	} else {
		stall := (q.Prompt.Length - c.CacheHit) * c.NumRequests // a prefill holds up every running request
		cost = missWeight*miss + float64(c.PendingPrefillTokens+stall)
	}
	// The first power evens out the caches. The fourth parts sessions that keep evicting each other.
	fill := (p.workingSet(w, q.now) + miss) / float64(w.ShadowBlocks*p.blockSize)
	prompts := fill + fill*fill*fill*fill + requestWeight*float64(c.NumRequests)
	if pool := w.server.Cache.Pool; pool > 0 && c.NumRequests > 0 && c.OngoingTokens+q.Prompt.Length > pool {
		prompts += noRoomWeight
	}
	cost += prompts * p.meanPrompt
	q.setScore(position, "fill", fill)
	q.setScore(position, "cost", cost)
	return cost
}
