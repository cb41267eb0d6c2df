package engine

// Config describes one engine. Its counts must be positive.
type Config struct {
	MaxBatchedTokens int `json:"max_num_batched_tokens" flag:"max-num-batched-tokens" range:"1..16777216" help:"token budget of a step"`
	MaxSeqs          int `json:"max_num_seqs" flag:"max-num-seqs" range:"1..1048576" help:"most requests that run at once"`
	// LongPrefill caps the tokens of one request in a step of vLLM, unless it is 0 or the request is alone.
	LongPrefill int  `json:"long_prefill_token_threshold,omitempty" flag:"long-prefill-token-threshold" range:"0..16777216" hidden:"run" help:"most tokens of one prompt in a step (default: the whole budget)"`
	Kind        Kind `json:"engine" flag:"engine" choices:"vllm,sglang" nonempty:"true" help:"whose scheduler and overheads to simulate: vllm or sglang"`
	CacheConfig
	Speculation
	// With Async, a request that ends also frees its blocks a step late.
	Async bool `json:"async_scheduling" flag:"async-scheduling" hidden:"run" help:"schedule each step while the one before it runs, so that a new request waits a step longer"`
	TierConfig
	Fault Fault `json:"fault,omitempty" flag:"fault" choices:"joint-hit,unaligned-hit" hidden:"run" help:"switch on a known vLLM defect and the set-up that shows it: joint-hit or unaligned-hit"`
	Cost  Cost  `json:"cost"`
}

// A Kind is a serving engine.
type Kind string

// The engines that are modelled.
const (
	VLLM   Kind = "vllm"
	SGLang Kind = "sglang"
)

// DefaultConfig models an 8B model on one H100; docs/simulator.md derives it.
func DefaultConfig() Config {
	return Config{MaxBatchedTokens: 8192, MaxSeqs: 256, Kind: VLLM, CacheConfig: DefaultCacheConfig(), Cost: DefaultCost()}
}

// A Fault is a defect, once found in vLLM, that can be switched back on.
type Fault string

const (
	// JointHit has a decode worker drop its attention hit if it lacks the recurrent state.
	JointHit Fault = "joint-hit"
	// UnalignedHit lets a hit in the external store end inside an attention block.
	UnalignedHit Fault = "unaligned-hit"
)
