package engine

import (
	"cmp"
	"slices"
	"time"
)

// These are the defaults of SGLang 0.5.23.
const (
	maxPrefillTokens = 16384 // a batch that has reached them takes no further request
	mostReserved     = 4096  // tokens of one reply
	// A reply that may stop is expected to use a share of its limit, which falls with each decode step.
	firstRatio = 0.7
	leastRatio = 0.14 * firstRatio
	ratioDecay = (firstRatio - leastRatio) / 600
	// A retraction looks so many decode steps ahead.
	retractSteps = 20
	// Every so many looks at the queue, the cached prefixes of its first requests count as used.
	refreshInterval, mostRefreshed = 32, 128
)

// An sglangScheduler prefills whenever it can, and decodes only otherwise.
//
// With Async, which SGLang calls overlap, it decides a step before it has seen the
// results of the last: the tokens, the requests that ended, and the blocks to cache.
type sglangScheduler struct {
	*Engine
	newTokenRatio float64
	chunked       *Request // whose prefill the last batch left unfinished
	// full keeps the queue shut after a refusal, until a request leaves the batch.
	full      bool
	batchSize int // after the last step was decided, with the requests that are ending
	looks     int // at the queue

	steps  int    // that had work, without the joined ones
	behind bool   // the results of the last of them are not seen yet
	unseen []Work // its prefills and imports, whose blocks are not yet cached
}

// overlapping is a request's state in SGLang's overlap scheduler.
type overlapping struct {
	lastStep int // in which it had work: 0 before its first, and -1 after a retraction
	// redo is 1 if a retraction has dropped its last token unseen. That is computed again, and sent only once.
	redo int
}

func (e *sglangScheduler) schedule(now time.Duration) {
	s := &e.step
	if len(s.Ends) > 1 && len(s.Work) > 0 {
		e.decay(len(s.Ends) - 1)
	}
	e.beginStep(now, e.behind)
	if !e.behind {
		e.seeResults()
	}
	for {
		retracted, wasBehind := len(s.Preempted), e.behind
		e.decide()
		e.seeResults()
		if len(s.Work) > 0 || (!wasBehind && len(s.Preempted) == retracted) {
			break
		}
		// With nothing to run meanwhile, it waits for the results and decides again.
		e.releaseEnding()
		e.decided = now
	}
	if len(s.Work) == 0 {
		if e.Waiting(now) == 0 {
			e.newTokenRatio = firstRatio
		}
		return
	}
	e.steps, e.behind = e.steps+1, e.config.Async
	for _, w := range s.Work {
		w.Request.lastStep = e.steps
		if w.Prefill || w.New {
			e.unseen = append(e.unseen, w)
		}
	}
}

func (*sglangScheduler) decoded(*Request, int) {} // a reply is cached only when it is whole

// spareBlocks leaves evictions to single steps.
func (e *sglangScheduler) spareBlocks() int {
	if e.pool.idle == 0 {
		return e.pool.free()
	}
	return e.pool.free() - e.pool.idle - len(e.running)
}

func (e *sglangScheduler) finished(r *Request) {
	if !e.config.Async || r.Role == Export {
		e.publish(r, r.computed)
	}
}

// seeResults caches what the last step has prefilled or finished.
func (e *sglangScheduler) seeResults() {
	for _, w := range e.unseen {
		if w.Request.state == running {
			e.publish(w.Request, min(w.Context+w.Tokens, w.Request.computed))
		}
	}
	for _, r := range e.ending {
		e.publish(r, r.computed)
	}
	clear(e.unseen)
	e.unseen, e.behind = e.unseen[:0], false
}

// seen returns how many tokens of r's reply the scheduler knows of.
func (e *sglangScheduler) seen(r *Request) int {
	switch {
	case r.state == waiting || r.state == loading:
		return r.Generated - r.redo
	case e.behind && r.lastStep == e.steps:
		return max(0, r.Generated-1)
	default:
		return r.Generated
	}
}

// limit returns the max_tokens of r.
func (r *Request) limit() int { return max(r.Limit, r.MaxTokens) }

// decide makes a batch of prefills, or else of decodes.
func (e *sglangScheduler) decide() {
	if e.chunked != nil && e.chunked.state != running {
		e.chunked = nil
	}
	size := len(e.running) + len(e.ending)
	if size < e.batchSize || size == 0 || e.chunked != nil {
		e.full = false
	}
	first := size == 0 || (size == 1 && e.chunked != nil)
	e.prefill()
	if len(e.step.Work) == 0 {
		e.decode()
	} else if first {
		e.full = false // these requests become the batch, which starts open
	}
	e.batchSize = len(e.running) + len(e.ending)
}

func (e *sglangScheduler) decay(steps int) {
	for ; steps > 0 && e.newTokenRatio > leastRatio; steps-- {
		e.newTokenRatio = max(e.newTokenRatio-ratioDecay, leastRatio)
	}
}

// decode gives every request of the batch a token. No budget limits that.
func (e *sglangScheduler) decode() {
	for r := e.nextLoaded(true); r != nil; r = e.nextLoaded(true) {
		e.start(r)
	}
	s, lacking := &e.step, 0
	for _, r := range e.running {
		if r != e.chunked {
			w := Work{Request: r, Context: r.computed, Tokens: 1 + e.config.Drafts, New: r.lastStep == 0}
			e.prepare(&w)
			w.slots = e.slots(&w)
			s.Work, lacking = append(s.Work, w), lacking+e.lacks(r, w.slots)
		}
	}
	switch {
	case len(s.Work) == 0:
	case lacking <= e.pool.free():
		e.decay(1)
	case len(e.ending) > 0:
		s.Work = s.Work[:0] // they are about to make room
	default:
		e.retractFor(lacking)
	}
	e.evictFor(len(s.Work)) // as if each needed a new page
	for _, w := range s.Work {
		e.grow(w.Request, w.slots)
		w.Request.redo = 0
	}
}

// retractFor takes decodes out of the step until the rest have the blocks that they lack.
// The shortest reply goes first, and of equal ones the longest prompt.
func (e *sglangScheduler) retractFor(lacking int) {
	s := &e.step
	byWorth := func(a, b *Request) int {
		return cmp.Or(cmp.Compare(e.seen(b), e.seen(a)), cmp.Compare(a.Prompt, b.Prompt))
	}
	slices.SortStableFunc(e.running, byWorth)
	slices.SortStableFunc(s.Work, func(a, b Work) int { return byWorth(a.Request, b.Request) })
	e.evictFor(lacking)
	for lacking > e.pool.free() {
		w := s.Work[len(s.Work)-1]
		r := w.Request
		s.Work, lacking = s.Work[:len(s.Work)-1], lacking-e.lacks(r, w.slots)
		if len(s.Work) > 0 { // alone, it might compute the same token for ever
			r.redo = r.Generated - e.seen(r)
		}
		e.retract(r)
		e.evictFor(max(lacking, e.config.BlocksFor(retractSteps*len(s.Work))))
	}
	expected, limits := 0, 1
	for _, w := range s.Work {
		expected, limits = expected+e.seen(w.Request)+retractSteps, limits+w.Request.limit()
	}
	e.newTokenRatio = min(1, float64(expected)/float64(limits))
}

// retract sends a running request to the end of the queue. Its reply's blocks are lost.
func (e *sglangScheduler) retract(r *Request) {
	e.preempt(r, e.queued(e.decided))
	r.lastStep, e.full = -1, false
}

// evictFor empties so many blocks, or all that are free.
func (e *sglangScheduler) evictFor(blocks int) {
	blocks = min(blocks, e.pool.free())
	e.pool.take(blocks)
	e.pool.giveBack(blocks)
}
