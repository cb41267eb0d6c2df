package engine

import "time"

// Held is how many of a prompt's leading tokens each cache has, in whole blocks.
type Held struct{ Pool, Host, External int }

// Held returns what the engine's KV events have told of a prompt by now, and changes nothing.
// Events name attention blocks, so a request may hit less: a hybrid model also needs its
// state. Evictions show at once, and new blocks when the step that computes them has ended.
func (e *Engine) Held(prompt Content, now time.Duration) (held Held) {
	last, length := e.pool.match(prompt, e.pool.root, prompt.Len())
	if last != e.pool.root && last.users == 0 {
		length = e.pool.leftAfter(e.stretchedBlocks(now), last, length)
	}
	poolLimit, tierLimit := e.announced(prompt, now)
	held.Pool = min(length, poolLimit)
	for _, tier := range e.Tiers {
		tier.Store.use(func(p *pool) { _, length = p.match(prompt, p.root, tierLimit) })
		if tier.External {
			held.External = length
		} else {
			held.Host = length
		}
	}
	return held
}

// announced returns where a prompt reaches blocks that the step under way is the first to put
// in the pool, and those that it computes, which are new to the tiers too. They differ after a load.
func (e *Engine) announced(prompt Content, now time.Duration) (pool, tiers int) {
	pool, tiers = prompt.Len(), prompt.Len()
	if !e.step.Prefills || now >= e.step.End() {
		return pool, tiers
	}
	size := e.config.BlockTokens()
	for _, w := range e.step.Work {
		sharesBlockAt := func(start int) bool {
			end := start + size
			return end <= min(w.Context+w.Tokens, prompt.Len()) && prompt.hash(end) == w.Request.content.hash(end)
		}
		if !w.Prefill || !sharesBlockAt(w.pooled) {
			continue
		}
		pool = min(pool, w.pooled)
		if computed := max(w.pooled, w.Context-w.Context%size); sharesBlockAt(computed) {
			tiers = min(tiers, computed)
		}
	}
	return pool, tiers
}
