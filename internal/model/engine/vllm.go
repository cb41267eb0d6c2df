package engine

import (
	"slices"
	"time"
)

// A vllmScheduler mixes prefills and decodes. Running requests come first,
// and what they leave of the budget goes to those that wait.
type vllmScheduler struct{ *Engine }

func (e vllmScheduler) schedule(now time.Duration) {
	s := &e.step
	busy := len(e.running) > 0 || slices.ContainsFunc(e.ending, func(r *Request) bool { return r.overruns })
	e.beginStep(now, e.config.Async && len(s.Work) > 0 && busy)
	if !busy {
		e.releaseEnding()
	}
	budget, most := e.config.MaxBatchedTokens, e.mostPerRequest()
	for _, r := range e.ending {
		if r.overruns && budget > 0 {
			w := Work{Request: r, Context: r.computed, Tokens: min(1+e.config.Drafts, budget, most)}
			s.Work = append(s.Work, w)
			budget -= w.Tokens
		}
	}
	for i := 0; i < len(e.running) && budget > 0; i++ {
		r := e.running[i]
		budget -= e.run(r, e.plan(r, min(budget, most)))
	}
	// After a preemption, a new request would only take the room just made.
	for budget > 0 && max(len(e.running)+len(e.ending), len(s.Work)) < e.config.MaxSeqs && (len(s.Preempted) == 0 || len(e.running) == 0) {
		r := e.nextReady(min(budget, most))
		if r == nil {
			break
		}
		budget -= e.run(r, e.plan(r, min(budget, most)))
	}
}

func (e vllmScheduler) decoded(r *Request, length int) { e.publish(r, length) }

func (e vllmScheduler) spareBlocks() int { return e.pool.free() }

func (vllmScheduler) finished(*Request) {} // its blocks were published as they filled

// mostPerRequest returns how many tokens a request may have in the step. One that is alone can starve no other.
func (e vllmScheduler) mostPerRequest() int {
	if e.config.LongPrefill > 0 && len(e.running)+len(e.ending)+e.Waiting(e.decided) > 1 {
		return e.config.LongPrefill
	}
	return e.config.MaxBatchedTokens
}

// plan returns how many tokens of r's work a budget allows, which may be none.
func (e vllmScheduler) plan(r *Request, budget int) int {
	if r.prefills(r.computed) {
		return e.alignChunk(r, min(r.length()-r.computed, budget))
	}
	return min(1+e.config.Drafts, budget)
}

// run adds so many tokens of r to the step, and returns them. They are none if r was preempted.
func (e vllmScheduler) run(r *Request, tokens int) int {
	if tokens == 0 {
		return 0
	}
	// The work is filled in place, since a decode does little else than this.
	s := &e.step
	s.Work = append(s.Work, Work{})
	w := &s.Work[len(s.Work)-1]
	w.Request, w.Context, w.Tokens, w.Prefill = r, r.computed, tokens, r.prefills(r.computed)
	if r.state != running {
		e.start(r)
		w.New, w.Resumed = !r.preempted, r.preempted
	}
	if e.prepare(w); !e.makeRoom(r, e.slots(w)) {
		s.Work = s.Work[:len(s.Work)-1]
		return 0
	}
	if w.Prefill {
		e.notePrefill(w)
	}
	// A later request in this very step can hit these blocks. Drafts are not cached.
	e.publish(r, min(r.computed+tokens, r.length()))
	return tokens
}

// makeRoom gives r the blocks for so many tokens, preempting the youngest
// requests if need be. It reports false if r itself was the youngest.
func (e vllmScheduler) makeRoom(r *Request, length int) bool {
	if !e.config.NeedsCheckpoints() && length <= r.Blocks*e.config.BlockTokens() {
		return true // as in most decodes
	}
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

// nextReady takes the next request that can start off its queue. It returns nil if none can.
func (e vllmScheduler) nextReady(budget int) *Request {
	for {
		if len(e.loading) > 0 && e.loading[0].loadEnd <= e.decided {
			r := e.loading[0]
			if !e.finishLoad(r) {
				continue
			}
			if e.lacksToFinish(r) > e.pool.free() {
				return nil // others have taken its room while it was loading
			}
			if e.plan(r, budget) == 0 {
				return nil
			}
			return pop(&e.loading)
		}
		if len(e.waiting) == 0 || e.waiting[0].Queued > e.decided {
			return nil
		}
		if !e.admit(e.waiting[0], budget) {
			return nil
		}
		if r := pop(&e.waiting); !e.startLoad(r, e.step.Start) {
			return r
		}
	}
}
