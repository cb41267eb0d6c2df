package engine

import "time"

// A StepCost says how long steps take.
type StepCost interface {
	// StepTimes fills times with positive values. The first is for the step that
	// computes batch. There are more only if all its requests decode: each is for
	// the step after, in which every context has grown by what a step yields.
	StepTimes(batch []Work, kv Layout, times []time.Duration)
}

// Cost gives the times of steps and transfers.
type Cost struct {
	// Step is for reading the weights, Token for the dense layers, and Context for reading KV.
	Step      time.Duration `json:"step_time_ns" flag:"step-time" range:"0s..1m" hidden:"run" help:"cost of every step"`
	Token     time.Duration `json:"token_time_ns" flag:"token-time" range:"0s..1m" hidden:"run" help:"cost of each token in a step"`
	Context   time.Duration `json:"context_time_ns" flag:"context-time" range:"0s..1m" hidden:"run" help:"cost of each 1,000 tokens of context in a step"`
	Attention time.Duration `json:"attention_time_ns" flag:"attention-time" range:"0s..1m" hidden:"run" help:"cost of each token for each 1,000 tokens before it"`
	// A step that also prefills cannot use the faster kernel for decodes alone.
	MixedContext time.Duration `json:"mixed_context_time_ns" flag:"mixed-context-time" range:"0s..1m" hidden:"run" help:"further cost of each 1,000 tokens of decodes' context, in a step that also prefills"`
	// Experts is for reading the weights of all experts. A step reads those that its tokens pick.
	Experts time.Duration `json:"expert_time_ns,omitempty" flag:"expert-time" range:"0s..1m" hidden:"run" help:"cost of reading all experts, of which a step pays for those that it uses; it needs --model-config"`
	Draft   time.Duration `json:"draft_time_ns,omitempty" flag:"draft-time" range:"0s..1m" hidden:"run" help:"cost of a step for each of --num-speculative-tokens (default: 9% of --step-time)"`
	// Shape is nil for a dense model whose layers all attend to the whole context.
	Shape *CostShape `json:"shape,omitempty"`

	// These pass before a request reaches the queue, while steps go on. Request is
	// for the network and the API server, and Prompt for tokenizing, hashing and copying.
	Request time.Duration `json:"request_time_ns" flag:"request-time" range:"0s..1m" hidden:"run" help:"delay of every request before the queue"`
	Prompt  time.Duration `json:"prompt_time_ns" flag:"prompt-time" range:"0s..1m" hidden:"run" help:"further delay for each 1,000 prompt tokens, cached or not"`

	KVBytesPerToken int           `json:"kv_bytes_per_token" flag:"kv-bytes-per-token" range:"1..1073741824" hidden:"run" help:"size of a token's KV, for transfers and host memory"`
	TransferLatency time.Duration `json:"transfer_latency_ns" flag:"transfer-latency" range:"0s..1m" hidden:"run" help:"cost of every KV transfer"`
	TransferGBps    float64       `json:"transfer_rate_gbps" flag:"transfer-rate" range:"0.001..100000" hidden:"run" help:"speed of KV transfers, in GB/s"`
	HostGBps        float64       `json:"kv_offloading_rate_gbps" flag:"kv-offloading-rate" range:"0.001..100000" hidden:"run" help:"speed of loads from host memory, in GB/s"`

	Scale float64 `json:"time_scale" flag:"time-scale" range:"0.0001..1000" help:"multiply every simulated time; 0.1 runs ten times as fast"`
}

// DefaultCost models an 8B model on one H100; docs/simulator.md derives it.
func DefaultCost() Cost {
	return Cost{
		Step: 6 * time.Millisecond, Token: 27 * time.Microsecond, Context: 49 * time.Microsecond, Attention: 880 * time.Nanosecond,
		KVBytesPerToken: 128 << 10, TransferLatency: time.Millisecond, TransferGBps: 40, HostGBps: 50,
		Scale: 1,
	}
}

// FrontEnd returns the time from the arrival of a prompt of so many tokens until it is in the queue.
func (c *Cost) FrontEnd(prompt int) time.Duration {
	return c.scaled(float64(c.Request) + float64(prompt)*float64(c.Prompt)/1000)
}

func (c *Cost) transfer(bytes int64, gbps float64) time.Duration {
	return c.positive(float64(c.TransferLatency) + float64(bytes)/gbps)
}

// positive is scaled for something that must let time move.
func (c *Cost) positive(ns float64) time.Duration { return max(c.scaled(ns), 1) }

// scaled keeps far from overflowing.
func (c *Cost) scaled(ns float64) time.Duration {
	return time.Duration(min(ns*c.Scale, float64(24*time.Hour)))
}
