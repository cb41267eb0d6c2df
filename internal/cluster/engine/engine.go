// Package engine models the scheduler of a vLLM engine: continuous batching
// under a token budget, chunked prefill, a pool of KV blocks with a prefix
// cache, preemption, and KV that is loaded from elsewhere.
//
// It is a state machine with no clock and no goroutine. Its driver calls
// Schedule, lets the step's Duration pass, and calls Complete. Times are
// offsets from an origin of the driver's choice.
package engine

import (
	"math"
	"slices"
	"time"
)

// Never is a time that does not come.
const Never = time.Duration(math.MaxInt64)

// An Engine is not safe for concurrent use.
type Engine struct {
	config Config
	pool   *pool
	store  *Store

	waiting []*Request // in order of arrival, after those that were preempted
	loading []*Request // in the order in which their loads end
	running []*Request // in order of admission
	linkEnd time.Duration

	step     Step
	advanced []*Request
	totals   Totals
}

// A Step is what one call of Schedule decided. It is valid until the next.
type Step struct {
	Work      []Work // empty if there is nothing to compute
	Duration  time.Duration
	Preempted []*Request
	Failed    []*Request // could not be loaded from the store, and are gone
}

// Work is one request's part in a Step.
type Work struct {
	Request      *Request
	Tokens       int
	Prefill      bool
	New, Resumed bool
}

// Totals count what an engine has done since it started.
type Totals struct {
	Queries, Hits                 int64 // tokens looked up in the prefix cache, and found
	ExternalQueries, ExternalHits int64 // the same for the store and for imports
	Preemptions                   int64
	Imports, ImportedBytes        int64
	Loads                         int64 // from the store
	FailedLoads, FailedKeys       int64
}

// Status is an engine at one moment. Running is the engine's own slice.
type Status struct {
	Totals
	Running                          []*Request
	Waiting                          int
	Blocks, FreeBlocks, CachedBlocks int
}

// Usage returns the share of the pool that requests hold.
func (s Status) Usage() float64 { return 1 - float64(s.FreeBlocks)/float64(s.Blocks) }

// New returns an idle engine. The store may be nil.
func New(config Config, store *Store) *Engine {
	return &Engine{config: config, pool: newPool(config.Blocks), store: store}
}

// Status returns the engine's present state.
func (e *Engine) Status() Status {
	return Status{e.totals, e.running, len(e.waiting) + len(e.loading), e.pool.size, e.pool.free(), e.pool.idle}
}

// Add queues a request. No step that starts before its Arrival includes it.
func (e *Engine) Add(r *Request) {
	r.state = waiting
	e.waiting = append(e.waiting, r)
}

// Remove ends a request in whatever state, also during a step, and frees its blocks.
func (e *Engine) Remove(r *Request) {
	is := func(other *Request) bool { return other == r }
	switch r.state {
	case waiting:
		e.waiting = slices.DeleteFunc(e.waiting, is)
	case loading:
		e.loading = slices.DeleteFunc(e.loading, is)
	case running:
		e.running = slices.DeleteFunc(e.running, is)
	}
	e.releaseBlocks(r)
	r.state = gone
}

// Next returns when to call Schedule again after it found no work at now,
// unless a request is added or removed before then.
func (e *Engine) Next(now time.Duration) time.Duration {
	next := Never
	if len(e.loading) > 0 {
		next = e.loading[0].loadEnd
	}
	if len(e.waiting) > 0 && e.waiting[0].Arrival > now {
		next = min(next, e.waiting[0].Arrival)
	}
	return next
}

// Schedule plans the step that starts at now. Running requests come first,
// and what they leave of the budget goes to those that wait.
func (e *Engine) Schedule(now time.Duration) *Step {
	s := &e.step
	*s = Step{Work: s.Work[:0]}
	budget := e.config.MaxBatchedTokens
	for i := 0; i < len(e.running) && budget > 0; i++ {
		if r := e.running[i]; e.makeRoom(r) {
			budget -= e.plan(Work{Request: r}, budget)
		}
	}
	// After a preemption, a new request would only take the room just made.
	for budget > 0 && len(e.running) < e.config.MaxSeqs && (len(s.Preempted) == 0 || len(e.running) == 0) {
		r := e.nextReady(now)
		if r == nil {
			break
		}
		r.state, r.inherited = running, r.computed
		if !r.preempted {
			r.Cached, r.Started = r.computed, now
		}
		e.running = append(e.running, r)
		budget -= e.plan(Work{Request: r, New: !r.preempted, Resumed: r.preempted}, budget)
	}
	if len(s.Work) > 0 {
		s.Duration = e.config.Cost.step(s.Work)
	}
	return s
}

// plan adds as much of a request to the step as the budget allows, and
// returns how many tokens that is.
func (e *Engine) plan(w Work, budget int) int {
	r := w.Request
	left := r.length() - r.computed
	w.Tokens = min(left, budget)
	// One token left is a decode step, unless it ends a prompt computed here.
	w.Prefill = left > 1 || (r.Generated == 0 && r.Role != Import)
	e.step.Work = append(e.step.Work, w)
	// As in vLLM, a later request in this very step can hit these blocks.
	e.publishBlocks(r, r.computed+w.Tokens)
	return w.Tokens
}

// makeRoom gives r the block for its next token, preempting the youngest
// requests if need be. It reports false if r itself was the youngest.
func (e *Engine) makeRoom(r *Request) bool {
	if len(r.blocks)*e.config.BlockTokens() >= r.length() {
		return true
	}
	for e.pool.free() == 0 {
		victim := e.running[len(e.running)-1]
		e.Remove(victim)
		victim.state, victim.preempted = waiting, true
		e.waiting = slices.Insert(e.waiting, 0, victim)
		e.step.Preempted = append(e.step.Preempted, victim)
		e.totals.Preemptions++
		if victim == r {
			return false
		}
	}
	r.blocks = append(r.blocks, e.pool.take())
	return true
}

// nextReady returns the next request that can start running, or nil.
func (e *Engine) nextReady(now time.Duration) *Request {
	for {
		var r *Request
		switch {
		case len(e.loading) > 0 && e.loading[0].loadEnd <= now:
			r = pop(&e.loading)
			if e.finishLoad(r) {
				return r
			}
		case len(e.waiting) > 0 && e.waiting[0].Arrival <= now && e.allocate(e.waiting[0]):
			r = pop(&e.waiting)
			if !e.startLoad(r, now) {
				return r
			}
		default:
			return nil
		}
	}
}

func pop(queue *[]*Request) *Request {
	r := (*queue)[0]
	(*queue)[0], *queue = nil, (*queue)[1:]
	return r
}

// Complete ends the scheduled step. It returns the requests that got a token,
// in a slice that is valid until the next call.
func (e *Engine) Complete() []*Request {
	e.advanced = e.advanced[:0]
	for _, w := range e.step.Work {
		r := w.Request
		if r.state != running {
			continue
		}
		r.computed += w.Tokens
		if r.computed < r.length() {
			continue
		}
		if w.Prefill {
			e.keepStates(r, r.computed-1)
		}
		r.generate()
		e.advanced = append(e.advanced, r)
		if r.Finished() {
			e.finish(r)
		}
	}
	e.running = slices.DeleteFunc(e.running, (*Request).Finished)
	return e.advanced
}

func (e *Engine) finish(r *Request) {
	e.keepStates(r, r.computed)
	r.state = held
	if r.Role != Export {
		e.Remove(r)
	}
}
