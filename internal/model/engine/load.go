package engine

import (
	"slices"
	"time"
)

// A load is what a request fetches from outside the pool.
type load struct {
	length int   // of the prefix that the request then has; 0 if there is nothing to fetch
	tier   *Tier // nil for a prefill worker
	// It fails if the external store lacks an object. The lookup has seen
	// all but the last attention block, which it names by the hit's end.
	fails bool
}

// findLoad returns what a prefill worker or a tier has of r, if that is more than so many tokens.
func (e *Engine) findLoad(r *Request, cached int) load {
	if r.imports() {
		return load{length: r.Prompt}
	}
	length, tier := e.tierHit(r)
	if length <= cached {
		return load{}
	}
	return load{length: length, tier: tier, fails: length%e.config.BlockTokens() != 0}
}

// loaded returns the tokens that r need not compute after its load.
func (r *Request) loaded() int { return min(r.load.length, r.length()-1) }

// startLoad begins the load that admit has found, and reports whether there is one.
func (e *Engine) startLoad(r *Request, now time.Duration) bool {
	tier, missing := r.load.tier, max(0, r.load.length-r.computed)
	if !r.preempted && (r.imports() || len(e.Tiers) > 0) {
		e.totals.ExternalQueries += int64(r.Prompt - r.computed)
		e.totals.ExternalHits += int64(missing)
	}
	if missing == 0 {
		return false
	}
	bytes := e.Layout.Bytes(e.config.BlocksFor(missing) * e.config.BlockTokens())
	link, source := e.network, FromExternal
	if tier != nil {
		link, source = tier.Link, tier.Source
	}
	switch {
	case tier == nil:
		e.totals.Imports++
		e.totals.ImportedBytes += bytes
	case r.load.fails:
		e.totals.FailedLoads++
	case tier.External:
		e.totals.Loads++
	}
	if !r.load.fails {
		r.computed = r.loaded()
		r.footprint = e.config.loadFootprint(r.computed)
		e.grow(r, r.load.length)
		if tier != nil {
			e.storeCheckpoint(tier, r, r.computed)
		}
		if !r.preempted {
			r.Loaded, r.Source = r.computed-r.published, source
		}
	}
	link.freeAt = max(link.freeAt, now) + e.config.Cost.transfer(bytes, link.GBps)
	r.state, r.loadEnd = loading, link.freeAt
	e.loading = insertLast(e.loading, r, func(other *Request) bool { return other.loadEnd <= r.loadEnd })
	return true
}

// insertLast puts r behind the last request that goes before it.
func insertLast(queue []*Request, r *Request, goesBefore func(*Request) bool) []*Request {
	i := len(queue)
	for i > 0 && !goesBefore(queue[i-1]) {
		i--
	}
	return slices.Insert(queue, i, r)
}

// finishLoad reports whether r, whose load has ended, can run.
func (e *Engine) finishLoad(r *Request) bool {
	if r.load.fails && !e.config.RecomputeFailedLoads {
		e.Remove(r)
		e.step.Failed = append(e.step.Failed, r)
		return false
	}
	e.keepCheckpoints(r, r.computed)
	return true
}
