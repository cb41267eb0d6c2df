package engine

// A Fault is a defect, once found in vLLM, that can be switched back on.
type Fault string

const (
	// JointHit has a decode worker drop its attention hit for want of a recurrent state.
	JointHit Fault = "joint-hit"
	// UnalignedHit lets a hit in the external store end inside an attention block.
	UnalignedHit Fault = "unaligned-hit"
)

// Config describes one engine. Its counts must be positive.
type Config struct {
	MaxBatchedTokens int  `json:"max_num_batched_tokens"`       // the budget of a step
	MaxSeqs          int  `json:"max_num_seqs"`                 // the most requests that run at once
	Blocks           int  `json:"num_gpu_blocks"`               // the size of the KV pool
	HashUnit         int  `json:"block_size"`                   // tokens between two prefix hashes
	ContextParallel  int  `json:"decode_context_parallel_size"` // hash units in a block
	PrefixCaching    bool `json:"enable_prefix_caching"`
	Hybrid           bool `json:"hybrid"` // the model has a recurrent group as well
	Speculative      bool `json:"speculative"`
	// Async plans each step while the one before it runs, so that a request which
	// comes during a step also misses the next, and one that ends frees its blocks a step late.
	Async bool `json:"async_scheduling"`
	// HostBytes is the size of the engine's copy of KV in host memory, or 0 for none.
	HostBytes int64 `json:"kv_offloading_bytes"`
	// RecomputeFailedLoads prefills what the store could not deliver, where
	// otherwise the request fails.
	RecomputeFailedLoads bool  `json:"recompute_failed_loads"`
	Fault                Fault `json:"fault,omitempty"`
	Cost                 Cost  `json:"cost"`
}

// BlockTokens returns the length of a block.
func (c *Config) BlockTokens() int { return c.HashUnit * c.ContextParallel }

// PoolTokens returns the number of tokens that the pool holds.
func (c *Config) PoolTokens() int { return c.Blocks * c.BlockTokens() }

// HostBlocks returns the number of blocks that host memory holds.
func (c *Config) HostBlocks() int {
	if c.HostBytes == 0 {
		return 0
	}
	return int(c.HostBytes / int64(c.BlockTokens()*c.Cost.KVBytesPerToken))
}

// HostTokens returns the number of tokens that host memory holds.
func (c *Config) HostTokens() int { return c.HostBlocks() * c.BlockTokens() }

// BlocksFor returns the number of blocks that a context of that many tokens takes.
func (c *Config) BlocksFor(tokens int) int { return (tokens + c.BlockTokens() - 1) / c.BlockTokens() }
