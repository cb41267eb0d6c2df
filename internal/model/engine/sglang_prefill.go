package engine

import "slices"

// A prefillBatch is what the requests of one of SGLang's prefill steps have claimed so far.
type prefillBatch struct {
	work     []Work
	tokens   int     // to compute, with each request's rounded up to blocks
	blocks   int     // to take for them
	reserved float64 // tokens of the pool that are kept for what admitted requests will compute
}

// prefill continues the chunked request and those that have loaded their KV, and then admits from the queue.
func (e *sglangScheduler) prefill() {
	queued := func() bool { return len(e.waiting) > 0 && e.waiting[0].Queued <= e.decided }
	if e.chunked == nil && len(e.loading) == 0 && (e.full || !queued()) {
		return
	}
	if e.chunked != nil || (!e.full && queued() && e.hasPlace()) {
		e.look()
	}
	batch := prefillBatch{reserved: e.reservedForReplies()}
	if r := e.chunked; r != nil {
		e.publish(r, r.computed) // it does not wait for the results
		e.addPrefill(&batch, r)
	}
	for e.takesMore(&batch) {
		r := e.nextLoaded(false)
		if r == nil {
			break
		}
		batch.reserved -= float64(e.claim(r))
		e.addPrefill(&batch, r)
	}
	for !e.full && queued() && e.takesMore(&batch) {
		r := e.waiting[0]
		if !e.hasPlace() || !e.admitWithReply(r, &batch) {
			e.full = true
			break
		}
		pop(&e.waiting)
		if e.startLoad(r, e.step.Start) {
			batch.reserved += float64(e.claim(r))
		} else {
			e.addPrefill(&batch, r)
		}
		e.full = e.room(&batch) <= 0
	}
	e.takeBlocks(batch.work) // only now, so that no request evicts the prefix of one behind it
}

// takeBlocks makes the step of a batch. With pages, SGLang first evicts as if each request needed a further one.
func (e *sglangScheduler) takeBlocks(batch []Work) {
	if size := e.config.BlockTokens(); size > 1 {
		tokens := 0
		for _, w := range batch {
			tokens += w.Tokens + size
		}
		e.evictFor(e.config.BlocksFor(tokens))
	}
	for _, w := range batch {
		e.grow(w.Request, w.Context+w.Tokens)
		e.notePrefill(&w)
		e.step.Work = append(e.step.Work, w)
	}
}

func (e *sglangScheduler) hasPlace() bool {
	return len(e.running)+len(e.ending)+len(e.loading) < e.config.MaxSeqs
}

// takesMore reports whether a further request can have a chunk. Only a batch's last request may be left unfinished.
func (e *sglangScheduler) takesMore(batch *prefillBatch) bool {
	return e.chunked == nil && batch.tokens < maxPrefillTokens &&
		(batch.tokens == 0 || batch.tokens+e.config.BlockTokens() <= e.config.MaxBatchedTokens)
}

// room returns the tokens of the pool that are neither held nor reserved.
func (e *sglangScheduler) room(batch *prefillBatch) float64 {
	return float64((e.pool.free()-batch.blocks)*e.config.BlockTokens()) - batch.reserved
}

// reserve returns the tokens to keep for the rest of r's reply, if it runs to its limit.
func (e *sglangScheduler) reserve(r *Request) int { return min(r.limit()-e.seen(r), mostReserved) }

// claim returns the tokens of the pool that a request will take beyond its blocks, once it has started.
func (e *sglangScheduler) claim(r *Request) int {
	size := e.config.BlockTokens()
	unfilled := e.config.BlocksFor(r.length())*size - (r.length() - r.redo)
	return e.lacksToFinish(r)*size - unfilled + e.reserve(r) + size
}

// reservedForReplies returns the tokens to keep for the requests that have been admitted.
func (e *sglangScheduler) reservedForReplies() (tokens float64) {
	for _, r := range slices.Concat(e.running, e.ending) {
		switch {
		case r == e.chunked:
		case r.Limit == 0:
			tokens += float64(e.reserve(r))
		default:
			tokens += float64(e.reserve(r)) * e.newTokenRatio
		}
	}
	for _, r := range e.loading {
		tokens += float64(e.claim(r))
	}
	return tokens
}

// admitWithReply is admit for a request that also needs room for its reply. One that is
// alone does not: SGLang would cut its reply short, where the simulator lets it fill the pool.
func (e *sglangScheduler) admitWithReply(r *Request, batch *prefillBatch) bool {
	e.touch(r)
	totals := e.totals
	if !e.admit(r, e.config.MaxBatchedTokens) {
		return false
	}
	if len(e.running)+len(e.ending)+len(e.loading) > 0 && float64(e.claim(r)) >= e.room(batch) {
		e.revoke(r, totals)
		return false
	}
	return true
}

// addPrefill adds the next chunk of an admitted request to the step.
func (e *sglangScheduler) addPrefill(batch *prefillBatch, r *Request) {
	size, budget := e.config.BlockTokens(), e.config.MaxBatchedTokens-batch.tokens
	if r != e.chunked && budget >= size {
		budget -= budget % size
	}
	left := max(1, r.length()-r.redo-r.computed)
	w := Work{Request: r, Context: r.computed, Tokens: min(left, budget), Prefill: true, New: r.lastStep == 0, Resumed: r.lastStep < 0}
	if w.Tokens < left || r.redo == 0 {
		w.Tokens = e.alignChunk(r, w.Tokens)
	}
	if r.state != running {
		e.start(r)
	}
	end := w.Context + w.Tokens
	e.chunked = nil
	e.prepare(&w)
	if batch.blocks+e.lacks(r, end) > e.pool.free() { // decodes took its room while it was loading
		e.retract(r)
		return
	}
	if w.Tokens < left {
		e.chunked = r
	} else if end == r.length() {
		r.redo = 0
	}
	if w.Tokens > 0 {
		batch.work = append(batch.work, w)
		batch.blocks += e.lacks(r, end)
		batch.tokens += e.config.BlocksFor(w.Tokens) * size
		batch.reserved += float64(size + min(r.limit(), mostReserved))
	}
}

// nextLoaded takes the first request whose load has ended off its queue. An import needs no prefill, and others do.
func (e *sglangScheduler) nextLoaded(imports bool) *Request {
	for i := 0; i < len(e.loading) && e.loading[i].loadEnd <= e.decided; {
		switch r := e.loading[i]; {
		case r.imports() != imports:
			i++
		case e.finishLoad(r):
			e.loading = slices.Delete(e.loading, i, i+1)
			return r
		}
	}
	return nil
}

// look counts a look at the queue, and now and then saves the prefixes that wait in it from eviction.
func (e *sglangScheduler) look() {
	queued := e.queued(e.decided)
	if queued == 0 {
		return
	}
	if e.looks%refreshInterval == 0 {
		for _, r := range slices.Backward(e.waiting[:min(queued, mostRefreshed)]) {
			e.touch(r)
		}
	}
	e.looks++
}

// touch makes the cached prefix of a waiting request the most recently used.
func (e *sglangScheduler) touch(r *Request) {
	last, length := e.pool.match(r.content, e.pool.root, r.length()-1)
	e.pool.release(e.pool.acquire(e.pool.root, last, length))
}
