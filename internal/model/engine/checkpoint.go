package engine

import "iter"

// Recurrent and sliding-window layers do not keep a whole context, so a hit can end only at a checkpoint:
// a position whose state and window are cached. vLLM makes one at a prompt's last whole block, and at its
// junction, which is where it leaves the attention blocks that other requests have cached.

// NeedsCheckpoints reports whether the model has recurrent or sliding-window layers.
func (c *CacheConfig) NeedsCheckpoints() bool { return c.Hybrid || c.Window > 0 }

// A part of a checkpoint is the state, or a block of the window. Checkpoints whose windows overlap share parts.
type part struct {
	end      int // in tokens
	blocks   int // of the pool
	isWindow bool
}

// parts yields those of the checkpoint at a position, in the order of their ends.
func (c *CacheConfig) parts(end int) iter.Seq[part] {
	return func(yield func(part) bool) {
		size := c.BlockTokens()
		for i := c.checkpointStart(end); i < end/size; i++ {
			if !yield(part{end: (i + 1) * size, blocks: c.windowRoom(i+1) - c.windowRoom(i), isWindow: true}) {
				return
			}
		}
		if c.Hybrid {
			yield(part{end: end, blocks: c.stateBlocks()})
		}
	}
}

// checkpointStart returns the first block in the window of the checkpoint at a position.
func (c *CacheConfig) checkpointStart(end int) int {
	return max(0, end/c.BlockTokens()-c.BlocksFor(max(0, c.Window-1)))
}

// key names a part of r's content.
func (r *Request) key(p part) uint64 {
	key := mix(r.content.hash(p.end))
	if p.isWindow {
		return mix(key)
	}
	return key
}

// lastCheckpoint returns the latest multiple of step at which a prompt of that length can hit, when it is sent again.
func (e *Engine) lastCheckpoint(r *Request, length, step int) int {
	end := (length - 1) / step * step
	if e.dropped(r) > 0 {
		return max(0, end-step)
	}
	return end
}

// innerCheckpoint returns where a chunk that ends r's prefill leaves a state on its way, or 0.
// The kernels of Mamba 2, Gated DeltaNet and KDA can do that, which saves a step.
func (e *Engine) innerCheckpoint(r *Request, start, end int) int {
	size := e.config.BlockTokens()
	at := e.lastCheckpoint(r, end, size)
	if end < r.prefillEnd() || start%size != 0 || at <= start {
		return 0
	}
	return at
}

// prefillEnd counts the reply of a preempted request too, but for the token that it would decode next.
func (r *Request) prefillEnd() int { return max(r.Prompt, r.length()-1) }

// alignChunk returns how many of so many tokens of r's prompt a step may compute. It may be none.
func (e *Engine) alignChunk(r *Request, tokens int) int {
	return e.chunkEnd(r, r.computed, tokens) - r.computed
}

// chunkEnd returns where a chunk of up to so many tokens ends. A state is written
// only at a chunk's end, so that is at the end of a block, and at each checkpoint.
func (e *Engine) chunkEnd(r *Request, start, tokens int) int {
	c, end := &e.config, start+tokens
	if !c.Hybrid || !c.PrefixCaching {
		return end
	}
	size := c.BlockTokens()
	stops := [...]int{r.junction, e.lastCheckpoint(r, r.length(), size), c.BlocksFor(start) * size}
	if e.innerCheckpoint(r, start, end) > 0 {
		stops[1] = 0
	}
	blockFitsAStep := size <= c.MaxBatchedTokens && (c.LongPrefill == 0 || size <= c.LongPrefill)
	if aligned := end - end%size; end < r.prefillEnd() && (aligned > start || blockFitsAStep) {
		end = max(aligned, start)
	}
	for _, stop := range stops {
		if start < stop && stop < end {
			end = stop
		}
	}
	return end
}

// checkpoints returns the positions at which r makes one, in order. Either may be 0, for none.
func (e *Engine) checkpoints(r *Request) [2]int {
	last := e.lastCheckpoint(r, r.Prompt, e.config.BlockTokens())
	return [2]int{min(last, r.junction), max(last, r.junction)}
}

// keepCheckpoints caches the parts that r gets as it computes or loads its tokens up to end.
func (e *Engine) keepCheckpoints(r *Request, end int) {
	if !e.config.NeedsCheckpoints() || !e.config.PrefixCaching {
		return
	}
	for _, at := range e.checkpoints(r) {
		for p := range e.config.parts(at) {
			has := p.end == end || p.end == r.innerState
			if p.isWindow {
				has = p.end > r.windowStart*e.config.BlockTokens()
			}
			if has && r.checkpointed < p.end && p.end <= end {
				r.parts = append(r.parts, heldPart{p, e.pool.publishPart(r.key(p), p.blocks)})
			}
		}
		r.checkpointed = max(r.checkpointed, min(at, end))
	}
}

// offloadCheckpoints gives the tiers those that r passes as it computes its tokens from start to end.
func (e *Engine) offloadCheckpoints(r *Request, start, end int) {
	if !e.config.NeedsCheckpoints() {
		return
	}
	for i := range e.Tiers {
		tier, own := &e.Tiers[i], e.checkpoints(r)
		// The last differs only for a tier that can be hit inside a block.
		for _, at := range [...]int{own[0], own[1], e.lastCheckpoint(r, r.Prompt, e.hitStep(tier))} {
			if start < at && at <= min(end, tier.reach(r)) {
				e.storeCheckpoint(tier, r, at)
			}
		}
	}
}

func (e *Engine) storeCheckpoint(tier *Tier, r *Request, at int) {
	tier.Store.use(func(p *pool) { e.keepUnheld(p, r, at) })
}

// keepUnheld makes a checkpoint of r the most recently used in a cache, as far as there is room for it.
func (e *Engine) keepUnheld(cache *pool, r *Request, at int) {
	if at == 0 {
		return
	}
	for p := range e.config.parts(at) {
		cache.keepPart(r.key(p), p.blocks)
	}
}

// awaitsState reports whether the state at which r hits is one that the step being scheduled has yet to compute.
// Unlike attention blocks, that cannot be used in the same step.
func (e *Engine) awaitsState(r *Request, hit int) bool {
	if !e.config.Hybrid || hit == 0 {
		return false
	}
	state := e.pool.nodes[r.key(part{end: hit})]
	for _, w := range e.step.Work {
		for _, held := range w.Request.parts {
			if held.node == state && held.end > w.Context && state.copies == 0 {
				return true
			}
		}
	}
	return false
}
