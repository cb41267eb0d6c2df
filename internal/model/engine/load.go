package engine

import (
	"slices"
	"time"
)

// startLoad begins to fetch what a prefill worker or a tier has beyond the
// local hit, and reports whether there is any.
func (e *Engine) startLoad(r *Request, now time.Duration) bool {
	length, tier := r.Prompt, (*Tier)(nil)
	if !r.imports() {
		if length, tier = e.tierHit(r); tier == nil {
			return false
		}
	}
	missing := max(0, length-r.computed)
	if !r.preempted {
		e.totals.ExternalQueries += int64(r.Prompt - r.computed)
		e.totals.ExternalHits += int64(missing)
	}
	if missing == 0 {
		return false
	}
	bytes := e.Layout.Bytes(e.config.BlocksFor(missing) * e.config.BlockTokens())
	link, source := e.network, FromExternal
	if tier == nil {
		e.totals.Imports++
		e.totals.ImportedBytes += bytes
	} else {
		link, source = tier.Link, tier.Source
		r.loadFails = tier.External && !e.readStore(length)
	}
	e.grow(r, length)
	if !r.loadFails {
		r.computed = min(length, r.length()-1)
		if e.config.Hybrid && tier != nil {
			tier.Store.keepState(r.stateKey(length))
		}
	}
	if !r.preempted && !r.loadFails {
		r.Loaded, r.Source = r.computed-r.published, source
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

// readStore reports whether the external store has the objects of a hit. The lookup
// has seen all but the last attention block, which it names by the hit's end.
func (e *Engine) readStore(length int) bool {
	if length%e.config.BlockTokens() != 0 {
		e.totals.FailedLoads++
		return false
	}
	e.totals.Loads++
	return true
}

// finishLoad reports whether r, whose load has ended, can run.
func (e *Engine) finishLoad(r *Request) bool {
	if r.loadFails && !e.config.RecomputeFailedLoads {
		e.Remove(r)
		e.step.Failed = append(e.step.Failed, r)
		return false
	}
	return true
}
