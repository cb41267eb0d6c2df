package engine

import "time"

// A vllmScheduler mixes prefills and decodes. Running requests come first,
// and what they leave of the budget goes to those that wait.
type vllmScheduler struct{ *Engine }

func (e vllmScheduler) schedule(now time.Duration) {
	s := &e.step
	e.beginStep(now, e.config.Async && len(s.Work) > 0 && len(e.running) > 0)
	if len(e.running) == 0 {
		e.releaseEnding()
	}
	budget, most := e.config.MaxBatchedTokens, e.mostPerRequest()
	for i := 0; i < len(e.running) && budget > 0; i++ {
		budget -= e.run(e.plan(e.running[i], min(budget, most)))
	}
	// After a preemption, a new request would only take the room just made.
	for budget > 0 && len(e.running)+len(e.ending) < e.config.MaxSeqs && (len(s.Preempted) == 0 || len(e.running) == 0) {
		w := e.nextReady(min(budget, most))
		if w.Tokens == 0 {
			break
		}
		e.start(w.Request)
		w.New, w.Resumed = !w.Request.preempted, w.Request.preempted
		budget -= e.run(w)
	}
}

func (e vllmScheduler) decoded(r *Request, length int) { e.publish(r, length) }

func (e vllmScheduler) spareBlocks() int { return e.pool.free() }

func (vllmScheduler) finished(*Request) {} // its blocks were published as they filled

// mostPerRequest returns how many tokens a request may have in the step. One that is alone can starve no other.
func (e vllmScheduler) mostPerRequest() int {
	if e.config.LongPrefill > 0 && len(e.running)+len(e.ending)+len(e.loading)+e.queued(e.decided) > 1 {
		return e.config.LongPrefill
	}
	return e.config.MaxBatchedTokens
}

// plan returns as much of r's work as a budget allows, which may be none.
func (e vllmScheduler) plan(r *Request, budget int) Work {
	if r.prefills(r.computed) {
		return Work{Request: r, Context: r.computed, Tokens: e.alignChunk(r, min(r.length()-r.computed, budget)), Prefill: true}
	}
	return Work{Request: r, Context: r.computed, Tokens: min(1+e.config.Drafts, budget)}
}

// run adds work to the step, and returns its tokens. They are none if its request was preempted.
func (e vllmScheduler) run(w Work) int {
	r, end := w.Request, w.Context+w.Tokens
	if e.prepare(&w); w.Tokens == 0 || !e.makeRoom(r, e.slots(&w)) {
		return 0
	}
	e.addWork(w)
	// A later request in this very step can hit these blocks. Drafts are not cached.
	e.publish(r, min(end, r.length()))
	return w.Tokens
}

// makeRoom gives r the blocks for so many tokens, preempting the youngest
// requests if need be. It reports false if r itself was the youngest.
func (e vllmScheduler) makeRoom(r *Request, length int) bool {
	for e.lacks(r, length) > e.pool.free() {
		if len(e.running) == 1 && len(e.ending) > 0 {
			e.releaseEnding() // no step would be left to end them
			continue
		}
		victim := e.running[len(e.running)-1]
		e.preempt(victim, 0)
		if victim == r {
			return false
		}
	}
	e.grow(r, length)
	return true
}

// nextReady takes the next request that can start off its queue, and returns its first work.
// That has no tokens if none can.
func (e vllmScheduler) nextReady(budget int) Work {
	for {
		if len(e.loading) > 0 && e.loading[0].loadEnd <= e.decided {
			r := e.loading[0]
			if !e.finishLoad(r) {
				continue
			}
			if e.lacksToFinish(r) > e.pool.free() {
				return Work{} // others have taken its room while it was loading
			}
			w := e.plan(r, budget)
			if w.Tokens > 0 {
				pop(&e.loading)
			}
			return w
		}
		if len(e.waiting) == 0 || e.waiting[0].Queued > e.decided {
			return Work{}
		}
		if !e.admit(e.waiting[0], budget) {
			return Work{}
		}
		if r := pop(&e.waiting); !e.startLoad(r, e.step.Start) {
			return e.plan(r, budget)
		}
	}
}
