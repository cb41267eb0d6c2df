package engine

import (
	"math"
	"time"
)

// A CostShape says how a model's layers bend its Cost. It follows from the model and the
// GPU alone, so a fit leaves it as it is. It is never changed, since configs share it.
type CostShape struct {
	// ExpertChance is that of a token to pick a given expert.
	ExpertChance float64 `json:"expert_chance,omitempty"`
	// ExpertWork is the share of Cost.Token that is spent in the experts.
	ExpertWork float64 `json:"expert_work,omitempty"`
	// Under expert parallelism, so many Experts are spread whole over so many GPUs.
	Experts    int `json:"experts,omitempty"`
	ExpertGPUs int `json:"expert_gpus,omitempty"`
	// Reaches divide the costs of context among the layers. Without any, all attend to the whole context.
	Reaches []Reach `json:"reaches,omitempty"`
	// State is the cost of a request's recurrent state in a step, in tokens of context.
	State float64 `json:"state_tokens,omitempty"`
	// Expand is what a prefill pays to expand the latent KV of a token of context, in units of Cost.Attention.
	Expand float64 `json:"expand,omitempty"`
	// DraftContext is the share of Cost.Context that each draft adds.
	DraftContext float64 `json:"draft_context,omitempty"`
}

// A Reach stands for the layers that attend to the same tokens.
type Reach struct {
	// Limit is the size of a sliding window or the picks of sparse attention, or 0 for the whole context.
	Limit int `json:"limit,omitempty"`
	// These are the layers' shares of Cost.Context and Cost.Attention.
	Context   float64 `json:"context"`
	Attention float64 `json:"attention"`
	// Decode takes the place of Attention in a decode, whose kernel may do other work.
	Decode float64 `json:"decode"`
}

// A stepSize is a batch in the units of the costs.
type stepSize struct {
	// attention counts the pairs of a new token and one before it.
	tokens, context, mixedContext, attention float64
}

// measure returns the size of a batch whose contexts have grown by so many tokens.
func (c *Config) measure(batch []Work, grown float64) (size stepSize) {
	mixed := false
	for _, w := range batch {
		before, n := float64(w.Context)+grown, float64(w.Tokens)
		context, attention := before+n, n*(before+n/2)
		if shape := c.Cost.Shape; shape != nil && len(shape.Reaches) > 0 {
			context, attention = c.bend(before, n, w.Prefill)
		}
		size.tokens += n
		size.context += context
		size.attention += attention
		if w.Prefill {
			mixed = true
		} else {
			size.mixedContext += context
		}
	}
	if !mixed {
		size.mixedContext = 0
	}
	return size
}

// bend returns a request's context and pairs, as its model's layers see them, when n tokens follow a context.
func (c *Config) bend(before, n float64, prefill bool) (context, attention float64) {
	shape := c.Cost.Shape
	context = shape.State + shape.DraftContext*float64(c.Drafts)*(before+n)
	if prefill {
		attention = shape.Expand * before
	}
	for _, reach := range shape.Reaches {
		length, pairs := before+n, n*(before+n/2)
		if limit := float64(reach.Limit); limit > 0 && length > limit {
			first, last := max(0, before-limit), length-limit
			length, pairs = limit, pairs-(last*last-first*first)/2
		}
		// A decode reads and computes at once, and so takes the longer of the two.
		switch read := reach.Context * length; {
		case prefill:
			context, attention = context+read, attention+reach.Attention*pairs
		case read*float64(c.Cost.Context) >= reach.Decode*pairs*float64(c.Cost.Attention):
			context += read
		default:
			attention += reach.Decode * pairs
		}
	}
	return context, attention
}

// bendsWithin reports whether a context of the batch passes a limit as it grows by so many tokens.
func (s *CostShape) bendsWithin(batch []Work, grown float64) bool {
	if s == nil {
		return false
	}
	for _, reach := range s.Reaches {
		for _, w := range batch {
			if w.Context < reach.Limit && float64(w.Context+w.Tokens)+grown > float64(reach.Limit) {
				return true
			}
		}
	}
	return false
}

// expertsRead returns the share of its experts' weights that the busiest GPU reads for so many tokens.
func (s *CostShape) expertsRead(tokens float64) float64 {
	picked := 1 - math.Pow(1-s.ExpertChance, tokens)
	if s.ExpertGPUs < 2 {
		return picked
	}
	// The highest of n counts lies about √(ln n) deviations above their mean, for the n that clusters have.
	gpus := float64(s.ExpertGPUs)
	deviation := math.Sqrt(picked * (1 - picked) * gpus / float64(s.Experts))
	return min(picked+deviation*math.Sqrt(math.Log(gpus)), picked*gpus, 1)
}

// contextTime returns the nanoseconds of a step that grow with its contexts.
func (c *Cost) contextTime(size stepSize) float64 {
	return (size.context*float64(c.Context) + size.attention*float64(c.Attention) + size.mixedContext*float64(c.MixedContext)) / 1000
}

// weightTime returns the nanoseconds of a step that do not, for a rank with so many tokens.
// The experts are spread over some ranks, and work for the tokens of them all.
func (c *Config) weightTime(tokens, allTokens, ranks float64) float64 {
	cost := &c.Cost
	ns := float64(cost.Step) + tokens*float64(cost.Token) + float64(c.Drafts)*float64(cost.Draft)
	if shape := cost.Shape; shape != nil && shape.ExpertChance > 0 {
		ns += float64(cost.Experts) * shape.expertsRead(allTokens)
		ns += float64(cost.Token) * shape.ExpertWork * (allTokens/ranks - tokens)
	}
	return ns
}

// StepTimes implements StepCost, for an engine that has its GPUs to itself.
func (c *Config) StepTimes(batch []Work, _ Layout, times []time.Duration) {
	size := c.measure(batch, 0)
	c.fillTimes(batch, size, c.weightTime(size.tokens, size.tokens, 1), times)
}

// LockstepTimes is StepTimes for the data-parallel ranks of an MoE model, which share its
// experts and so wait for each other in every layer. An idle rank has an empty batch.
func (c *Config) LockstepTimes(batches [][]Work, times []time.Duration) {
	sizes, allTokens := make([]stepSize, len(batches)), 0.0
	for i, batch := range batches {
		sizes[i] = c.measure(batch, 0)
		allTokens += sizes[i].tokens
	}
	clear(times)
	own := make([]time.Duration, len(times))
	for i, batch := range batches {
		c.fillTimes(batch, sizes[i], c.weightTime(sizes[i].tokens, allTokens, float64(len(batches))), own)
		for j := range times {
			times[j] = max(times[j], own[j])
		}
	}
}

func (c *Config) fillTimes(batch []Work, size stepSize, weights float64, times []time.Duration) {
	times[0] = c.Cost.positive(weights + c.Cost.contextTime(size))
	if len(times) == 1 {
		return
	}
	// The size grows evenly from step to step, unless a context passes a limit.
	yield := max(1, c.Accepted)
	next, bends := c.measure(batch, yield), c.Cost.Shape.bendsWithin(batch, yield*float64(len(times)))
	moreContext, moreAttention := next.context-size.context, next.attention-size.attention
	for i := 1; i < len(times); i++ {
		size.context, size.attention = size.context+moreContext, size.attention+moreAttention
		if bends {
			size = c.measure(batch, yield*float64(i))
		}
		times[i] = c.Cost.positive(weights + c.Cost.contextTime(size))
	}
}
