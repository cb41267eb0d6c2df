package engine

import (
	"math"
	"slices"
	"sort"
)

// holding is what a request has of the pool, above all for recurrent and sliding-window layers.
type holding struct {
	footprint
	roomFor      int        // tokens up to which its blocks stay as they are; 0 after its footprint has moved
	extraBlocks  int        // those of Request.Blocks that are not attention blocks
	parts        []heldPart // those of the extra blocks that are cached
	localHit     int        // the tokens that it found in the pool
	copiedTo     int        // from that hit to here, it has computed attention blocks that were cached
	junction     int        // 0 unless the pool had its attention blocks beyond that hit
	checkpointed int        // tokens whose parts have been cached
	// Its latest chunk. They are equal before the first.
	chunkStart, chunkEnd int
}

type heldPart struct {
	part
	node *node
}

// A footprint is what a step needs of those layers.
type footprint struct {
	states      int
	innerState  int // the position of one that is written inside the chunk, or 0
	windowStart int // a prefill keeps its window from this block on
	// A decode's window slides at a constant size, so that steps can be joined.
	slides bool
}

func (c *CacheConfig) stateBlocks() int {
	if !c.Hybrid {
		return 0
	}
	return max(1, c.StateBlocks)
}

// windowRoom returns the blocks of the pool that the window's layers take for so many blocks of tokens.
func (c *CacheConfig) windowRoom(blocks int) int { return c.windowRoomFor(float64(blocks)) }

func (c *CacheConfig) windowRoomFor(blocks float64) int {
	if c.Window == 0 {
		return 0
	}
	return int(math.Ceil(blocks * c.WindowShare))
}

// windowStart returns the first block that the token after so many attends to.
func (c *CacheConfig) windowStart(tokens int) int { return max(0, tokens-c.Window+1) / c.BlockTokens() }

// widestWindow returns the most blocks of tokens that a window spans, with a prefill of so many tokens under way.
func (c *Config) widestWindow(prefill int) int {
	return c.BlocksFor(c.Window-1+min(prefill, c.tokensInFlight())+2*c.Drafts) + 1
}

// tokensInFlight returns the most that are scheduled and not yet computed.
func (c *Config) tokensInFlight() int {
	if c.Async {
		return 2 * c.MaxBatchedTokens
	}
	return c.MaxBatchedTokens
}

// StatedBlocks returns the blocks that vLLM counts for a request of so many tokens, when it states how many fit its pool.
func (c *Config) StatedBlocks(tokens int) float64 {
	window := c.BlocksFor(min(c.Window-1+c.tokensInFlight(), tokens)) + 1
	return float64(c.BlocksFor(tokens)+(2+c.Drafts)*c.stateBlocks()) + c.WindowShare*float64(window)
}

// extraBlocks returns the room that a footprint takes beside so many attention blocks.
func (c *Config) extraBlocks(f footprint, blocks int) int {
	states := f.states * c.stateBlocks()
	switch {
	case c.Window == 0:
		return states
	case f.slides:
		mean := 1 + float64(c.Window-1+2*c.Drafts)/float64(c.BlockTokens())
		return states + c.windowRoomFor(min(float64(blocks), mean))
	default:
		return states + c.windowRoom(min(blocks-f.windowStart, c.widestWindow(math.MaxInt)))
	}
}

// mostBlocks returns the most that a request holds on its way to a length, if it prefills so many of those tokens.
func (c *Config) mostBlocks(length, prefill int) int {
	blocks, states := c.BlocksFor(length), 1+c.Drafts
	if !c.NeedsCheckpoints() {
		return blocks
	}
	if prefill > 0 && c.PrefixCaching {
		states += 2 // at the chunk's start, and inside it
		if c.Async {
			states++
		}
	}
	return blocks + states*c.stateBlocks() + c.windowRoom(min(blocks, c.widestWindow(max(1, prefill))))
}

// BlocksToHold returns the smallest pool that can serve a request of so many tokens, with its states and windows.
func (c *Config) BlocksToHold(tokens int) int {
	if c.NeedsCheckpoints() {
		tokens += 3 * c.Drafts // blocks taken for drafts are not given back when a state or the window needs them
	}
	return c.mostBlocks(tokens, tokens)
}

// MaxContext returns the most tokens of a prompt and its reply that the pool can serve. It is 0 if even the states do not fit.
func (c *Config) MaxContext() int {
	return sort.Search(c.PoolTokens(), func(tokens int) bool { return c.BlocksToHold(tokens+1) > c.Blocks })
}

// mostGrowth returns the most blocks that a decode takes as it grows by so many tokens.
func (c *CacheConfig) mostGrowth(tokens int) int {
	blocks := c.BlocksFor(tokens)
	return blocks + c.windowRoom(blocks)
}

// chunkFootprint returns that of a chunk of r from start to end. The steps up to settled are known to have ended.
func (e *Engine) chunkFootprint(r *Request, settled, start, end int) footprint {
	c := &e.config
	f := footprint{states: 1 + c.Drafts, windowStart: c.windowStart(settled)}
	if !c.Hybrid || !c.PrefixCaching {
		return f // a state that is never cached is updated in place
	}
	// There is a state for each block in which a chunk under way starts or ends.
	if settled > 0 && c.BlocksFor(settled) < c.BlocksFor(start) {
		f.states++
	}
	if start > 0 && c.BlocksFor(start) < c.BlocksFor(end) {
		f.states++
	}
	if f.innerState = e.innerCheckpoint(r, start, end); f.innerState > 0 {
		f.states++
	}
	return f
}

// loadFootprint returns that of a request that loads so many tokens.
func (c *Config) loadFootprint(tokens int) footprint {
	return footprint{states: 1 + c.Drafts, windowStart: c.checkpointStart(tokens)}
}

// prepare lets go of the parts that a work has passed, and has lacks and grow count its states and its window.
func (e *Engine) prepare(w *Work) {
	if e.config.NeedsCheckpoints() && w.Tokens > 0 && (w.Prefill || !w.Request.slides) {
		e.moveFootprint(w)
	}
}

func (e *Engine) moveFootprint(w *Work) {
	c, r := &e.config, w.Request
	if !w.Prefill {
		r.footprint = footprint{states: 1 + c.Drafts, slides: true}
		// A checkpoint lasts as long as its first part, which a decode passes at once. The
		// others that it will pass go with that one, since joined steps could not let go of them.
		e.releaseParts(r, c.windowStart(r.Prompt+r.MaxTokens-2), math.MaxInt)
		return
	}
	settled := w.Context
	if c.Async && r.chunkEnd == w.Context {
		settled = r.chunkStart
	}
	r.chunkStart, r.chunkEnd = w.Context, w.Context+w.Tokens
	r.footprint = e.chunkFootprint(r, settled, r.chunkStart, r.chunkEnd)
	e.releaseParts(r, r.windowStart, (c.BlocksFor(settled)-1)*c.BlockTokens())
}

// releaseParts lets go of the window before a block, and of the states up to a position.
// As in vLLM, the latest state is evicted first, and a window from its start.
func (e *Engine) releaseParts(r *Request, windowStart, statesEnd int) {
	r.roomFor = 0
	leave := func(p heldPart) {
		e.pool.leave(p.node, p.end > r.localHit)
		r.Blocks, r.extraBlocks = r.Blocks-p.blocks, r.extraBlocks-p.blocks
	}
	for _, p := range slices.Backward(r.parts) {
		if !p.isWindow && p.end <= statesEnd {
			leave(p)
		}
	}
	r.parts = slices.DeleteFunc(r.parts, func(p heldPart) bool {
		if !p.isWindow {
			return p.end <= statesEnd
		}
		passed := p.end/e.config.BlockTokens() <= windowStart
		if passed {
			leave(p)
		}
		return passed
	})
}

// keepForExport shrinks a finished prefill's footprint to what a decode worker fetches.
func (e *Engine) keepForExport(r *Request) {
	if e.config.NeedsCheckpoints() && !r.slides {
		r.footprint = footprint{states: 1 + e.config.Drafts, windowStart: e.config.windowStart(r.computed)}
		e.releaseParts(r, r.windowStart, math.MaxInt)
		if e.lacks(r, r.computed) == 0 {
			e.grow(r, r.computed)
		}
	}
}

// lacks returns how many more blocks r needs for so many tokens.
func (e *Engine) lacks(r *Request, length int) int {
	if length <= r.roomFor {
		return 0
	}
	return e.lacksBeyond(r, length)
}

func (e *Engine) lacksBeyond(r *Request, length int) int {
	attention, extra := e.wants(r, length)
	return max(0, attention+extra-r.Blocks)
}

// wants returns the attention blocks and the others that r holds for so many tokens.
func (e *Engine) wants(r *Request, length int) (attention, extra int) {
	attention = max(e.config.BlocksFor(length), r.Blocks-r.extraBlocks)
	return attention, e.config.extraBlocks(r.footprint, attention)
}

// grow gives r the blocks for so many tokens, which must be free. It frees the states and the window that r has passed.
func (e *Engine) grow(r *Request, length int) {
	if length > r.roomFor {
		e.resize(r, length)
	}
}

func (e *Engine) resize(r *Request, length int) {
	attention, extra := e.wants(r, length)
	e.pool.giveBack(r.Blocks)
	r.Blocks, r.extraBlocks, r.roomFor = attention+extra, extra, attention*e.config.BlockTokens()
	e.pool.take(r.Blocks)
}
