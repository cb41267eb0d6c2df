package engine

// hitLength returns the longest hit that ends at a multiple of step, given how many
// tokens the attention blocks cover. It also needs every part of a checkpoint at its end.
func (c *CacheConfig) hitLength(attention, step int, has func(part) bool) int {
	length := attention - attention%step
search:
	for length > 0 && c.NeedsCheckpoints() {
		for p := range c.parts(length) {
			if !has(p) { // every end from this part's on needs it
				length = (p.end - 1) / step * step
				continue search
			}
		}
		break
	}
	return length
}

// dropped returns the tokens at the end of a hit that the draft model computes again, since its KV depends on the token after them.
// For a model that drafts, vLLM hashes that token too and drops nothing, unless it has a KV connector.
func (e *Engine) dropped(r *Request) int {
	if !e.config.Speculative || (e.config.Drafts > 0 && len(e.Tiers) == 0 && r.Role == Colocated) {
		return 0
	}
	return e.config.HashUnit
}

// lookUp returns how much of r a cache has the attention blocks of, and how much it has whole, to a
// multiple of step. The last token is always computed, since the next one is sampled from it.
func (e *Engine) lookUp(cache *pool, r *Request, step int) (attention, hit int) {
	_, attention = cache.match(r.content, cache.root, r.length()-1)
	attention = max(0, attention-e.dropped(r)) / step * step
	return attention, e.config.hitLength(attention, step, func(p part) bool { return cache.nodes[r.key(p)] != nil })
}

// localHit is lookUp in the pool. The decode worker of a hybrid model needs no
// checkpoint, since the state comes from the prefill worker in any case.
func (e *Engine) localHit(r *Request) (attention, hit int) {
	attention, hit = e.lookUp(e.pool, r, e.config.BlockTokens())
	if e.config.Hybrid && r.imports() && e.config.Fault != JointHit {
		hit = attention
	}
	return attention, hit
}

// hitStep returns the tokens of which a hit in a tier is a multiple.
func (e *Engine) hitStep(tier *Tier) int {
	if tier.External && e.config.Fault == UnalignedHit {
		return e.config.HashUnit
	}
	return e.config.BlockTokens() // blocks are loaded whole
}

// tierHit returns the longest hit of r in a tier, and that tier. It is nil only if the engine has none.
func (e *Engine) tierHit(r *Request) (length int, best *Tier) {
	for i := range e.Tiers {
		tier := &e.Tiers[i]
		tier.Store.use(func(p *pool) {
			if _, hit := e.lookUp(p, r, e.hitStep(tier)); best == nil || hit > length {
				length, best = hit, tier
			}
		})
	}
	return length, best
}
