package engine

import "time"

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
	// RecomputeFailedLoads prefills what the store could not deliver, where
	// otherwise the request fails.
	RecomputeFailedLoads bool  `json:"recompute_failed_loads"`
	Fault                Fault `json:"fault,omitempty"`
	Cost                 Cost  `json:"cost"`
}

// BlockTokens returns the length of a block.
func (c Config) BlockTokens() int { return c.HashUnit * c.ContextParallel }

// PoolTokens returns the number of tokens that the pool holds.
func (c Config) PoolTokens() int { return c.Blocks * c.BlockTokens() }

// BlocksFor returns the number of blocks that a context of that many tokens takes.
func (c Config) BlocksFor(tokens int) int { return (tokens + c.BlockTokens() - 1) / c.BlockTokens() }

// The indexes of the cache groups.
const (
	attentionGroup = iota
	recurrentGroup
)

// Cost is the model of how long steps and transfers take.
type Cost struct {
	Step      time.Duration `json:"step_time_ns"`      // for every step: reading the weights
	Token     time.Duration `json:"token_time_ns"`     // for each scheduled token: the dense layers
	Context   time.Duration `json:"context_time_ns"`   // for each 1,000 tokens of a scheduled request's context: reading its KV
	Attention time.Duration `json:"attention_time_ns"` // for each scheduled token and 1,000 tokens before it

	KVBytesPerToken int           `json:"kv_bytes_per_token"`
	TransferLatency time.Duration `json:"transfer_latency_ns"`
	TransferGBps    float64       `json:"transfer_rate_gbps"`

	Scale float64 `json:"time_scale"` // multiplies every time
}

func (c Cost) step(work []Work) time.Duration {
	ns := float64(c.Step)
	for _, w := range work {
		tokens, before := float64(w.Tokens), float64(w.Request.computed)
		ns += tokens * float64(c.Token)
		ns += (before + tokens) / 1000 * float64(c.Context)
		ns += tokens * (before + tokens/2) / 1000 * float64(c.Attention)
	}
	return c.scaled(ns)
}

func (c Cost) transfer(bytes int64) time.Duration {
	return c.scaled(float64(c.TransferLatency) + float64(bytes)/c.TransferGBps)
}

// scaled is positive, so that time moves, and far from overflowing.
func (c Cost) scaled(ns float64) time.Duration {
	return time.Duration(min(max(ns*c.Scale, 1), float64(24*time.Hour)))
}
