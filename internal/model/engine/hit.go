package engine

// hitLength returns the longest hit that ends at a multiple of step, given how
// many tokens the attention blocks cover. A hybrid model also needs its
// recurrent state at the hit's end.
func (c *CacheConfig) hitLength(attention, step int, hasState func(end int) bool) int {
	length := attention
	if c.Speculative { // the draft model must compute the last unit again
		length = max(0, length-c.HashUnit)
	}
	length -= length % step
	for c.Hybrid && length > 0 && !hasState(length) {
		length -= step
	}
	return length
}

// lookUp returns how much of r a cache holds, to a multiple of step. The last
// token is always computed, since the next one is sampled from it.
func (e *Engine) lookUp(p *pool, r *Request, step int, needsState bool) int {
	_, attention := p.match(r.content, p.root, r.length()-1)
	return e.config.hitLength(attention, step, func(end int) bool { return !needsState || p.hasState(r.stateKey(end)) })
}

// localHit returns how much of r the pool holds. A decode worker needs no state
// for it, since that comes from the prefill worker in any case.
func (e *Engine) localHit(r *Request) int {
	return e.lookUp(e.pool, r, e.config.BlockTokens(), !r.imports() || e.config.Fault == JointHit)
}

// tierHit returns the longest hit of r in a tier, and that tier. It is nil only if the engine has none.
func (e *Engine) tierHit(r *Request) (length int, best *Tier) {
	for i := range e.Tiers {
		tier, step := &e.Tiers[i], e.config.BlockTokens() // blocks are loaded whole
		if tier.External && e.config.Fault == UnalignedHit {
			step = e.config.HashUnit
		}
		tier.Store.use(func(p *pool) {
			if hit := e.lookUp(p, r, step, true); best == nil || hit > length {
				length, best = hit, tier
			}
		})
	}
	return length, best
}
