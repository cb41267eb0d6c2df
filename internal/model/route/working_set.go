package route

import (
	"math"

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
	c, least, leastMiss := choice{worker: noWorker}, math.Inf(1), math.Inf(1)
	for step := range q.workers {
		i := (p.next + step) % len(q.workers)
		if q.candidates[i].Down {
			continue
		}
		miss := shares.beyond(q.candidates[i].CacheHit)
		leastMiss = min(leastMiss, miss)
		if cost := p.cost(q, i, miss); cost < least {
			c.worker, c.tieBreak, least = i, false, cost
		} else if cost == least {
			c.tieBreak = true
		}
	}
	if c.tieBreak {
		p.next = c.worker + 1
	}
	switch c.score = &least; {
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
