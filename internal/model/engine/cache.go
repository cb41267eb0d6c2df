package engine

// DefaultPoolTokens is the room in a KV pool whose size is not given.
const DefaultPoolTokens = 425_984

// CacheConfig describes an engine's pool of KV blocks, on the GPU.
type CacheConfig struct {
	Blocks int `json:"num_gpu_blocks" flag:"num-gpu-blocks-override" range:"2..1073741824" help:"blocks in each KV pool (default: room for 425,984 tokens)"`
	// HashUnit is the number of tokens between two prefix hashes. A block has ContextParallel of these units.
	HashUnit        int  `json:"block_size" flag:"block-size" range:"1..16384" help:"tokens in a KV block"`
	ContextParallel int  `json:"decode_context_parallel_size" flag:"decode-context-parallel-size" range:"1..64" hidden:"run" help:"make attention blocks this many times --block-size"`
	PrefixCaching   bool `json:"enable_prefix_caching" flag:"enable-prefix-caching" hidden:"run" help:"keep finished requests' blocks in the pool"`
	Hybrid          bool `json:"hybrid" flag:"hybrid" hidden:"run" help:"give the model a recurrent (Mamba) cache group as well"`
	// StateBlocks is the room for one state of all recurrent layers. 0 stands for 1.
	StateBlocks int `json:"state_blocks,omitempty"`
	// Some layers may keep only the last Window tokens. WindowShare is the size of a token's KV in
	// those layers, over its size in the others. A block holds that of the others alone.
	Window      int     `json:"sliding_window,omitempty"`
	WindowShare float64 `json:"sliding_window_share,omitempty"`
	Speculative bool    `json:"speculative" flag:"speculative" hidden:"run" help:"take --block-size tokens off each hit, as speculative decoding does"`
}

// DefaultCacheConfig leaves Blocks at 0, since it depends on the size of a block.
func DefaultCacheConfig() CacheConfig {
	return CacheConfig{HashUnit: 16, ContextParallel: 1, PrefixCaching: true}
}

// BlockTokens returns the length of a block.
func (c *CacheConfig) BlockTokens() int { return c.HashUnit * c.ContextParallel }

// PoolTokens returns the number of tokens that the pool holds.
func (c *CacheConfig) PoolTokens() int { return c.Blocks * c.BlockTokens() }

// BlocksFor returns the number of blocks that a context of that many tokens takes.
func (c *CacheConfig) BlocksFor(tokens int) int {
	return (tokens + c.BlockTokens() - 1) / c.BlockTokens()
}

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
	r.lastNode = e.pool.acquire(e.pool.root, last, cached)
	r.Blocks, r.computed, r.published = cached/e.config.BlockTokens(), cached, cached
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
	if length <= r.Blocks*e.config.BlockTokens() {
		return 0
	}
	return e.config.BlocksFor(length) - r.Blocks
}

// grow gives r the blocks for so many tokens, which must be free.
func (e *Engine) grow(r *Request, length int) {
	blocks := e.lacks(r, length)
	e.pool.take(blocks)
	r.Blocks += blocks
}

// publish offers the caches the blocks that length tokens fill, whether of the
// prompt or of the reply.
func (e *Engine) publish(r *Request, length int) {
	size := e.config.BlockTokens()
	if length < r.published+size {
		return
	}
	firstNewEnd := r.published + size
	r.published = length - length%size
	if e.config.PrefixCaching {
		r.lastNode = e.pool.publish(r.content, r.lastNode, r.published)
	}
	e.offload(r, firstNewEnd)
}

// offload makes r's published blocks the most recently used in each tier that keeps at least so many of its tokens.
func (e *Engine) offload(r *Request, least int) {
	for _, tier := range e.Tiers {
		if reach := tier.reach(r); reach >= least {
			tier.Store.keepPrefix(r.content, min(r.published, reach))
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
		state := r.stateKey(end)
		if e.config.PrefixCaching {
			e.pool.keepState(state)
		}
		for _, tier := range e.Tiers {
			if end <= tier.reach(r) {
				tier.Store.keepState(state)
			}
		}
	}
}

// releaseBlocks frees r's blocks, and makes its prefix the most recently used in every cache.
func (e *Engine) releaseBlocks(r *Request) {
	if r.lastNode == nil {
		return
	}
	if e.config.Hybrid && r.inherited > 0 && r.inherited%e.config.HashUnit == 0 {
		state := r.stateKey(r.inherited)
		if e.pool.hasState(state) {
			e.pool.keepState(state)
		}
	}
	e.pool.giveBack(r.Blocks - r.lastNode.end/e.config.BlockTokens())
	e.pool.release(r.lastNode)
	e.offload(r, 0)
	r.lastNode, r.Blocks, r.computed, r.inherited, r.published = nil, 0, 0, 0, 0
}

// holding is what a request has of the cache groups beside the attention blocks.
type holding struct{}

// alignChunk returns how many of so many tokens of r's prompt a step may compute.
func (e *Engine) alignChunk(_ *Request, tokens int) int { return tokens }
