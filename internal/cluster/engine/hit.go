package engine

// hitLength returns the longest hit that ends at a multiple of step, given how
// many tokens the attention blocks cover. A hybrid model also needs its
// recurrent state at the hit's end; a nil hasState waives that.
func (c *Config) hitLength(attention, step int, hasState func(end int) bool) int {
	length := attention
	if c.Speculative { // the draft model must compute the last unit again
		length = max(0, length-c.HashUnit)
	}
	length -= length % step
	for c.Hybrid && hasState != nil && length > 0 && !hasState(length) {
		length -= step
	}
	return length
}

// attentionHit returns how many of r's tokens a cache's blocks cover. The last
// token is always computed, since the next one is sampled from it.
func (e *Engine) attentionHit(r *Request, has func(key) bool) int {
	size, end := e.config.BlockTokens(), 0
	for end+size < r.length() && has(r.key(attentionGroup, end+size)) {
		end += size
	}
	return end
}

// localHit returns how much of r the pool holds.
func (e *Engine) localHit(r *Request) int {
	hasState := func(end int) bool { return e.pool.has(r.key(recurrentGroup, end)) }
	if r.imports() && e.config.Fault != JointHit {
		hasState = nil // the state comes from the prefill worker in any case
	}
	return e.config.hitLength(e.attentionHit(r, e.pool.has), e.config.BlockTokens(), hasState)
}

// storeHit returns how much of r the store offers. Objects are loaded whole,
// so a sound hit ends where a block does.
func (e *Engine) storeHit(r *Request) int {
	step := e.config.BlockTokens()
	if e.config.Fault == UnalignedHit {
		step = e.config.HashUnit
	}
	hasState := func(end int) bool { return e.store.has(r.key(recurrentGroup, end)) }
	return e.config.hitLength(e.attentionHit(r, e.store.has), step, hasState)
}
