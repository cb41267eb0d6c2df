package engine

import (
	"slices"
	"time"
)

// TierConfig describes the KV that an engine keeps outside its pool.
type TierConfig struct {
	HostBytes            int64 `json:"kv_offloading_bytes" flag:"kv-offloading-size" unit:"GiB" range:"0..1048576" arg:"GiB" help:"GiB of host memory in which each engine keeps prompts' KV (default: none)"`
	RecomputeFailedLoads bool  `json:"recompute_failed_loads" flag:"kv-load-failure-policy" choices:"fail,recompute" hidden:"run" help:"when the store lacks an object: fail or recompute"`
}

// HostBlocks returns the number of blocks that host memory holds.
func (c *Config) HostBlocks() int {
	if c.HostBytes == 0 {
		return 0
	}
	return int(c.HostBytes / int64(c.BlockTokens()*c.Cost.KVBytesPerToken))
}

// HostTokens returns the number of tokens that host memory holds.
func (c *Config) HostTokens() int { return c.HostBlocks() * c.BlockTokens() }

// startLoad begins to fetch what a prefill worker, host memory or the store has
// beyond the local hit, and reports whether there is any. Loads cross their
// link one after the other, while steps go on.
func (e *Engine) startLoad(r *Request, now time.Duration) bool {
	length, source := e.externalHit(r)
	if source == nil && !r.imports() {
		return false
	}
	fromHost := source != nil && source == e.host
	missing := max(0, length-r.computed)
	if !r.preempted {
		e.totals.ExternalQueries += int64(r.Prompt - r.computed)
		e.totals.ExternalHits += int64(missing)
	}
	if missing == 0 {
		return false
	}
	objects := int64(e.config.BlocksFor(missing))
	if e.config.Hybrid {
		objects++ // the last state, which vLLM pads to the size of a block
	}
	cost := &e.config.Cost
	bytes := objects * int64(e.config.BlockTokens()) * int64(cost.KVBytesPerToken)
	linkEnd, rate := &e.networkEnd, cost.TransferGBps
	switch {
	case r.imports():
		e.totals.Imports++
		e.totals.ImportedBytes += bytes
	case fromHost:
		linkEnd, rate = &e.hostLinkEnd, cost.HostGBps
	default:
		r.loadFails = !e.readStore(length)
	}
	e.grow(r, length)
	if !r.loadFails {
		r.computed = min(length, r.length()-1)
		if e.config.Hybrid && source != nil {
			source.keepState(r.stateKey(length))
		}
	}
	if !r.preempted && !r.loadFails {
		r.Loaded, r.FromHost = r.computed-r.published, fromHost
	}
	*linkEnd = max(*linkEnd, now) + cost.transfer(bytes, rate)
	r.state, r.loadEnd = loading, *linkEnd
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

// externalHit returns how much of r lies outside the pool, and in which store.
// That is nil for an import, and for an engine that has none.
func (e *Engine) externalHit(r *Request) (length int, source *Store) {
	if r.imports() {
		return r.Prompt, nil
	}
	step := e.config.BlockTokens()
	length = e.storeHit(e.host, r, step)
	if e.config.Fault == UnalignedHit {
		step = e.config.HashUnit
	}
	if shared := e.storeHit(e.store, r, step); shared > length || e.host == nil {
		return shared, e.store
	}
	return length, e.host
}

// readStore reports whether the store has the objects of a hit. The lookup
// has seen all but the last attention block, which it names by the hit's end.
func (e *Engine) readStore(length int) bool {
	if length%e.config.BlockTokens() != 0 {
		e.totals.FailedLoads++
		e.totals.FailedKeys++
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
