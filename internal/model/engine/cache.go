package engine

import "math"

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
		if e.pool.keepsCopies {
			if _, cached := e.pool.match(r.content, r.lastNode, r.published); cached > r.lastNode.end {
				r.copiedTo = cached
			}
		}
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

// releaseBlocks frees r's blocks, and makes its prefix the most recently used in every cache.
func (e *Engine) releaseBlocks(r *Request) {
	if r.lastNode == nil {
		return
	}
	e.releaseParts(r, math.MaxInt, math.MaxInt)
	e.pool.giveBack(r.Blocks - r.lastNode.end/e.config.BlockTokens())
	if e.config.Kind == SGLang && e.config.PrefixCaching && r.Finished() {
		e.keepUnheld(e.pool, r, r.published) // unlike vLLM, it has a checkpoint where a reply ended
	}
	e.pool.releaseWithCopies(r.lastNode, r.localHit, r.copiedTo)
	e.offload(r, 0)
	r.lastNode, r.Blocks, r.computed, r.published, r.holding = nil, 0, 0, 0, holding{}
}
