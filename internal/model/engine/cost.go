package engine

import "time"

// Cost is the model of how long steps and transfers take.
type Cost struct {
	Step      time.Duration `json:"step_time_ns"`      // for every step: reading the weights
	Token     time.Duration `json:"token_time_ns"`     // for each scheduled token: the dense layers
	Context   time.Duration `json:"context_time_ns"`   // for each 1,000 tokens of a scheduled request's context: reading its KV
	Attention time.Duration `json:"attention_time_ns"` // for each scheduled token and 1,000 tokens before it
	// MixedContext is added to Context for the decodes in a step that also
	// prefills, which cannot use the kernel for decodes alone.
	MixedContext time.Duration `json:"mixed_context_time_ns"`

	// These pass before a request reaches the queue, while steps go on.
	Request time.Duration `json:"request_time_ns"` // for every request: the network and the API server
	Prompt  time.Duration `json:"prompt_time_ns"`  // for each 1,000 prompt tokens, cached or not: tokenizing, hashing, copying

	KVBytesPerToken int           `json:"kv_bytes_per_token"`
	TransferLatency time.Duration `json:"transfer_latency_ns"`
	TransferGBps    float64       `json:"transfer_rate_gbps"`
	HostGBps        float64       `json:"kv_offloading_rate_gbps"` // from host memory to the GPU

	Scale float64 `json:"time_scale"` // multiplies every time
}

// A Batch is what a step's time depends on.
type Batch struct {
	Tokens  float64 // that it computes
	Context float64 // tokens of all its requests, the new ones included
	// Attention counts the pairs of a new token and one before it.
	Attention float64
	// DecodeContext is the decodes' part of Context, and Mixed reports that there is a prefill too.
	DecodeContext float64
	Mixed         bool
}

// Add adds a request that computes so many tokens after a context.
func (b *Batch) Add(context, tokens int, prefill bool) {
	c, n := float64(context), float64(tokens)
	b.Tokens += n
	b.Context += c + n
	b.Attention += n * (c + n/2)
	if prefill {
		b.Mixed = true
	} else {
		b.DecodeContext += c + n
	}
}

// StepTime returns how long a step takes.
func (c *Cost) StepTime(b Batch) time.Duration {
	perThousand := b.Context*float64(c.Context) + b.Attention*float64(c.Attention)
	if b.Mixed {
		perThousand += b.DecodeContext * float64(c.MixedContext)
	}
	return c.positive(float64(c.Step) + b.Tokens*float64(c.Token) + perThousand/1000)
}

// frontEnd returns the time from a request's arrival until it is in the queue.
func (c *Cost) frontEnd(prompt int) time.Duration {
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
