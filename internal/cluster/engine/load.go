package engine

import "time"

// startLoad begins to fetch what a prefill worker or the store has beyond the
// local hit, and reports whether there is any. Loads cross one link, one after
// the other, while steps go on.
func (e *Engine) startLoad(r *Request, now time.Duration) bool {
	var length int
	switch {
	case r.imports():
		length = r.Prompt
	case e.store != nil:
		length = e.storeHit(r)
	default:
		return false
	}
	if !r.preempted {
		e.totals.ExternalQueries += int64(r.Prompt - r.computed)
		e.totals.ExternalHits += int64(max(0, length-r.computed))
	}
	if length <= r.computed {
		return false
	}
	objects := int64(e.config.BlocksFor(length - r.computed))
	if e.config.Hybrid {
		objects++ // the last state, which vLLM pads to the size of a block
	}
	bytes := objects * int64(e.config.BlockTokens()) * int64(e.config.Cost.KVBytesPerToken)
	if r.imports() {
		e.totals.Imports++
		e.totals.ImportedBytes += bytes
	} else {
		r.loadFails = !e.readStore(r, length)
	}
	if !r.loadFails {
		r.computed = min(length, r.length()-1)
	}
	e.linkEnd = max(e.linkEnd, now) + e.config.Cost.transfer(bytes)
	r.state, r.loadEnd = loading, e.linkEnd
	e.loading = append(e.loading, r)
	return true
}

// readStore reports whether the store has the objects of a hit. The lookup
// has seen all but the last attention block, which it names by the hit's end.
func (e *Engine) readStore(r *Request, length int) bool {
	if length%e.config.BlockTokens() != 0 {
		e.totals.FailedLoads++
		e.totals.FailedKeys++
		return false
	}
	if e.config.Hybrid {
		e.store.put(r.key(recurrentGroup, length))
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
