package engine

import "slices"

// imports reports whether r's KV comes from a prefill worker. It comes only
// once: after a preemption the request is computed here.
func (r *Request) imports() bool { return r.Role == Import && !r.preempted }

// allocate gives a waiting request the blocks for all its tokens, cached ones
// first, or reports false if the pool has no room for them.
func (e *Engine) allocate(r *Request) bool {
	size, cached := e.config.BlockTokens(), e.localHit(r)
	total := e.config.BlocksFor(r.length())
	needed := total - cached/size
	for end := size; end <= cached && needed <= e.pool.free(); end += size {
		if !e.pool.inUse(r.key(attentionGroup, end)) {
			needed++
		}
	}
	if needed > e.pool.free() {
		return false
	}
	r.blocks = slices.Grow(r.blocks, total)
	for end := size; end <= cached; end += size {
		r.blocks = append(r.blocks, e.pool.share(r.key(attentionGroup, end)))
	}
	r.computed, r.published = cached, len(r.blocks)
	for len(r.blocks) < total {
		r.blocks = append(r.blocks, e.pool.take())
	}
	if !r.preempted && e.config.PrefixCaching {
		e.totals.Queries += int64(r.Prompt)
		e.totals.Hits += int64(cached)
	}
	return true
}

// publishBlocks offers the caches the blocks that length tokens fill, whether
// of the prompt or of the reply.
func (e *Engine) publishBlocks(r *Request, length int) {
	for size := e.config.BlockTokens(); (r.published+1)*size <= length; r.published++ {
		k := r.key(attentionGroup, (r.published+1)*size)
		if e.config.PrefixCaching {
			r.blocks[r.published] = e.pool.publish(r.blocks[r.published], k)
		}
		if e.store != nil {
			e.store.put(k)
		}
	}
}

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
		if e.config.PrefixCaching {
			e.pool.keep(r.key(recurrentGroup, end))
		}
		if e.store != nil {
			e.store.put(r.key(recurrentGroup, end))
		}
	}
}

// releaseBlocks frees the last block first, so that a prefix is evicted from
// its end and what remains can still be hit.
func (e *Engine) releaseBlocks(r *Request) {
	if e.config.Hybrid && r.inherited > 0 && r.inherited%r.unit == 0 {
		state := r.key(recurrentGroup, r.inherited)
		if e.pool.has(state) {
			e.pool.keep(state)
		}
	}
	for i, id := range slices.Backward(r.blocks) {
		e.pool.release(id)
		if e.store != nil && i < r.published {
			e.store.put(r.key(attentionGroup, (i+1)*e.config.BlockTokens()))
		}
	}
	r.blocks, r.computed, r.inherited, r.published = nil, 0, 0, 0
}
