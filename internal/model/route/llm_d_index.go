package route

import (
	"time"
)

// llmDLeastBlock is the shortest block of llm-d's approximate index, in tokens.
const llmDLeastBlock = 64

// An llmDIndex is how llm-d learns what the workers have cached.
type llmDIndex struct {
	// precise takes it from KV events, and weighs a block by its tier.
	precise              bool
	gpuWeight, cpuWeight float64

	// The approximate index has so many entries for a worker, or with autoTune as many as the engine has blocks.
	autoTune    bool
	entries     int
	blockTokens int
	maxTokens   int // of a prompt
	shadowBlock int // in tokens; --shrink makes it shorter than blockTokens
}

func (x *llmDIndex) usesEvents() bool { return x.precise }

// blockLength is no finer for the precise index, where that would cost much and change little.
func (x *llmDIndex) blockLength() int { return max(x.blockTokens, llmDLeastBlock) }

func (x *llmDIndex) indexedTokens() int { return x.maxTokens }

// capacity is four times a pool of 16-token blocks, since each of those counts for an entry of 64.
func (x *llmDIndex) capacity(size CacheSize) int {
	if !x.autoTune || size.Pool == 0 || size.Block == 0 {
		return x.entries * x.blockTokens
	}
	return size.Pool / size.Block * max(size.Block, llmDLeastBlock)
}

func (*llmDIndex) forget([]*worker, time.Time) {}

// An llmDMatch is what llm-d believes a worker to have of a prompt.
type llmDMatch struct {
	tokens, uncached int
	pending          int // the uncached tokens of the worker's other requests that await a first token
	// ratio is of the part of the prompt that the index looks at.
	ratio float64
}

// match also makes the candidate's CacheHit the weighted one, from which the router then counts the pending prefill as llm-d does.
func (x *llmDIndex) match(q query, position int) llmDMatch {
	c, length, block := &q.candidates[position], q.Prompt.Length, x.shadowBlock
	if q.held != nil {
		held := q.held[position]
		inBoth := min(held.Pool, held.Host)
		weighted := max(x.gpuWeight, x.cpuWeight)*float64(inBoth) + x.gpuWeight*float64(held.Pool-inBoth) + x.cpuWeight*float64(held.Host-inBoth)
		c.CacheHit = min(int(weighted), length) / block * block
	}
	return llmDMatch{tokens: c.CacheHit, uncached: length + x.paddingOf(length) - c.CacheHit, ratio: float64(c.CacheHit) / float64(max(x.indexed(length), 1))}
}

// indexed returns how many tokens of a prompt the index looks at. The approximate one takes the last block for a whole one.
func (x *llmDIndex) indexed(length int) int {
	if !x.precise {
		length = min(length+x.shadowBlock-1, x.maxTokens)
	}
	return length / x.shadowBlock * x.shadowBlock
}

func (x *llmDIndex) paddingOf(length int) int { return max(0, x.indexed(length)-length) }
