package engine

// imports reports whether r's KV comes from a prefill worker. It comes only
// once: after a preemption the request is computed here.
func (r *Request) imports() bool { return r.Role == Import && !r.preempted }

// prefills reports whether r is a prefill once it has so many tokens. One token left is a decode, unless it ends a prompt computed here.
func (r *Request) prefills(computed int) bool {
	return r.length()-computed > 1 || (r.Generated == 0 && r.Role != Import)
}

// startsWithPrefill reports whether r does, once it is admitted with so many tokens. In SGLang, only an import does not.
func (e *Engine) startsWithPrefill(r *Request, computed int) bool {
	return r.prefills(computed) || (e.config.Kind == SGLang && !r.imports())
}

// admit gives a waiting request the cached blocks of its prompt. As vLLM does, it reports false unless the
// pool has room for the rest too, which the request takes chunk by chunk. The first chunk has a budget of tokens.
func (e *Engine) admit(r *Request, budget int) bool {
	attention, cached := e.localHit(r)
	last, _ := e.pool.match(r.content, e.pool.root, cached)
	hitBlocks := cached / e.config.BlockTokens()
	room := hitBlocks + e.pool.free() - e.pool.idleWithin(last, cached)
	if r.nearlyFits = false; e.config.BlocksFor(r.length()) > room {
		return false
	}
	r.holding = holding{localHit: cached, checkpointed: cached, chunkStart: cached, chunkEnd: cached}
	if attention > cached {
		r.junction = attention
	}
	r.nearlyFits, r.load = e.config.NeedsCheckpoints(), e.findLoad(r, cached)
	room -= e.pool.olderCopiesWithin(last, cached)
	resumes := r.load.length == 0 && e.startsWithPrefill(r, cached) // from the checkpoint that it hits
	switch {
	case r.load.length > 0:
		if !e.loadFits(r, room) {
			return false
		}
	case !e.config.NeedsCheckpoints():
	case !resumes:
		if e.config.mostBlocks(r.length(), 0) > room {
			return false
		}
	case e.awaitsState(r, cached) || !e.prefillFits(r, budget, room):
		return false
	}
	r.lastNode = e.pool.acquire(e.pool.root, last, cached)
	r.Blocks, r.computed, r.published, r.nearlyFits = hitBlocks, cached, cached, false
	if resumes {
		e.acquireCheckpoint(r)
	}
	if !r.preempted && e.config.PrefixCaching {
		e.totals.Queries += int64(r.Prompt)
		e.totals.Hits += int64(cached)
	}
	return true
}

// prefillFits reports whether a prefill with states or windows can start, in room for so many blocks.
func (e *Engine) prefillFits(r *Request, budget, room int) bool {
	c, hit, length := &e.config, r.localHit, r.length()
	end := e.chunkEnd(r, hit, min(length-hit, budget))
	if c.Kind != SGLang && end == hit {
		return false
	}
	if c.Kind == SGLang || len(e.running) == 0 { // alone, it could only preempt itself
		return c.mostBlocks(length, length-hit) <= room
	}
	hitWindow := 0
	for p := range c.parts(hit) {
		if p.end > 0 && e.pool.nodes[r.key(p)].users > 0 {
			room += p.blocks
		}
		if p.isWindow {
			hitWindow += p.blocks
		}
	}
	// vLLM checks the whole prompt as if it were one chunk. For the window, it counts the blocks that a hit skips as held.
	blocks, whole := c.BlocksFor(length), e.chunkFootprint(r, hit, hit, length)
	window := hitWindow + c.windowRoom(max(0, min(blocks, c.widestWindow(length))-hit/c.BlockTokens()))
	if blocks+whole.states*c.stateBlocks()+window > room {
		return false
	}
	blocks = c.BlocksFor(end)
	return blocks+c.extraBlocks(e.chunkFootprint(r, hit, hit, end), blocks) <= room
}

// acquireCheckpoint has r hold the parts at which it hits.
func (e *Engine) acquireCheckpoint(r *Request) {
	if r.localHit == 0 || !e.config.NeedsCheckpoints() {
		return
	}
	r.windowStart = e.config.windowStart(r.localHit)
	for p := range e.config.parts(r.localHit) {
		held := heldPart{p, e.pool.nodes[r.key(p)]}
		e.pool.join(held.node)
		r.parts = append(r.parts, held)
		r.Blocks, r.extraBlocks = r.Blocks+p.blocks, r.extraBlocks+p.blocks
	}
}

// loadFits reports whether r can start its load, in room for so many blocks. A request that loads
// cannot be preempted, so it must leave the prefills under way the room to finish. No other request has to.
func (e *Engine) loadFits(r *Request, room int) bool {
	computed, blocks := r.localHit, r.localHit/e.config.BlockTokens()
	if !r.load.fails {
		computed, blocks = r.loaded(), e.config.BlocksFor(r.load.length)
		blocks += e.config.extraBlocks(e.config.loadFootprint(computed), blocks)
	}
	for _, other := range e.loading {
		blocks += e.lacksToFinish(other)
	}
	for _, other := range e.running {
		if other.length() > (other.Blocks-other.extraBlocks)*e.config.BlockTokens() {
			blocks += e.lacksToFinish(other)
		}
	}
	return max(blocks, e.peak(r, computed)) <= room
}

// peak returns the most blocks that r holds from so many tokens on, until its next token.
func (e *Engine) peak(r *Request, computed int) int {
	if !e.startsWithPrefill(r, computed) {
		computed = r.length()
	}
	return e.config.mostBlocks(r.length(), r.length()-computed)
}

// lacksToFinish returns the most blocks that r takes beyond those that it has, until its next token.
func (e *Engine) lacksToFinish(r *Request) int { return max(0, e.peak(r, r.computed)-r.Blocks) }

// mayAdmitSoon reports whether the next waiting request could come to fit while the pool only
// fills. The loss of a checkpoint changes its hit, and so the states and the window that it needs.
func (e *Engine) mayAdmitSoon() bool { return len(e.waiting) > 0 && e.waiting[0].nearlyFits }
