package engine

// imports reports whether r's KV comes from a prefill worker. It comes only
// once: after a preemption the request is computed here.
func (r *Request) imports() bool { return r.Role == Import && !r.preempted }

// admit gives a waiting request the cached blocks of its prompt. As vLLM does,
// it reports false unless the pool has room for the rest too, which the request
// takes chunk by chunk.
func (e *Engine) admit(r *Request) bool {
	cached := e.localHit(r)
	last, _ := e.pool.match(r.content, e.pool.root, cached)
	missing := e.config.BlocksFor(r.length() - cached)
	if missing+e.pool.idleWithin(last, cached)+e.reserved() > e.pool.free() {
		return false
	}
	r.lastRun = e.pool.acquire(e.pool.root, last, cached)
	r.blocks, r.computed, r.published = cached/e.config.BlockTokens(), cached, cached
	if !r.preempted && e.config.PrefixCaching {
		e.totals.Queries += int64(r.Prompt)
		e.totals.Hits += int64(cached)
	}
	return true
}

// reserved returns the blocks that requests will take when their loads have
// ended. They cannot be preempted, so without that room they could block each other.
func (e *Engine) reserved() (blocks int) {
	for _, r := range e.loading {
		blocks += e.lacks(r, r.length())
	}
	return blocks
}

// lacks returns how many more blocks r needs for so many tokens.
func (e *Engine) lacks(r *Request, length int) int {
	if length <= r.blocks*e.config.BlockTokens() {
		return 0
	}
	return e.config.BlocksFor(length) - r.blocks
}

// grow gives r the blocks for so many tokens, which must be free.
func (e *Engine) grow(r *Request, length int) {
	blocks := e.lacks(r, length)
	e.pool.take(blocks)
	r.blocks += blocks
}

// publish offers the caches the blocks that length tokens fill, whether of the
// prompt or of the reply.
func (e *Engine) publish(r *Request, length int) {
	size := e.config.BlockTokens()
	if length < r.published+size {
		return
	}
	inPrompt := r.published+size <= r.Prompt
	r.published = length - length%size
	if e.config.PrefixCaching {
		r.lastRun = e.pool.publish(r.content, r.lastRun, r.published)
	}
	e.store.keepPrefix(r.content, r.published)
	if inPrompt {
		e.offload(r)
	}
}

// offload copies r's blocks to host memory. As in vLLM, a reply's are left out.
func (e *Engine) offload(r *Request) { e.host.keepPrefix(r.content, min(r.published, r.Prompt)) }

// keepStates caches the recurrent state where a prefill or a reply ended. As
// in vLLM, that is moved back to where a lookup of up to limit tokens can
// find it: the last hash unit, and the last whole block.
func (e *Engine) keepStates(r *Request, limit int) {
	if !e.config.Hybrid {
		return
	}
	for _, size := range []int{e.config.BlockTokens(), e.config.HashUnit} {
		end := limit - limit%size
		if e.config.Speculative {
			end -= size
		}
		if end <= r.inherited {
			continue // this engine never saw the state there
		}
		state := r.stateKey(end)
		if e.config.PrefixCaching {
			e.pool.keepState(state)
		}
		e.store.keepState(state)
		if end <= r.Prompt {
			e.host.keepState(state)
		}
	}
}

// releaseBlocks frees r's blocks, and makes its prefix the most recently used in every cache.
func (e *Engine) releaseBlocks(r *Request) {
	if r.lastRun == nil {
		return
	}
	if e.config.Hybrid && r.inherited > 0 && r.inherited%e.config.HashUnit == 0 {
		state := r.stateKey(r.inherited)
		if e.pool.hasState(state) {
			e.pool.keepState(state)
		}
	}
	e.pool.giveBack(r.blocks - r.lastRun.end/e.config.BlockTokens())
	e.pool.release(r.lastRun)
	e.store.keepPrefix(r.content, r.published)
	e.offload(r)
	r.lastRun, r.blocks, r.computed, r.inherited, r.published = nil, 0, 0, 0, 0
}
