// Package engine models a vLLM or SGLang engine: continuous batching under
// a token budget, chunked prefill, a pool of KV blocks with a prefix cache,
// preemption, and KV that is loaded from elsewhere.
//
// It is a state machine with no clock and no goroutine. Its driver calls
// Schedule, waits for the step's End, and calls Complete. Times are
// offsets from an origin of the driver's choice. Package worker is that driver.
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
	// New takes these from the Config. They may be replaced before the first request.
	StepCost StepCost
	Layout   Layout
	Tiers    []Tier // of two equal hits, that of the earlier tier is loaded

	config    Config
	scheduler scheduler
	pool      *pool
	network   *Link // to prefill workers and the external store

	waiting []*Request // in the order in which they were queued, but for those that were preempted
	loading []*Request // in the order in which their loads end
	running []*Request // in order of admission
	// ending have finished under async scheduling. The next step was decided
	// before that was known, so they keep their blocks and their places through it.
	ending []*Request

	step     Step
	decided  time.Duration // when the step was decided
	advanced []*Request
	totals   Totals
	drafter  drafter
}

// Totals count what an engine has done since it started.
type Totals struct {
	Queries, Hits                 int64 // tokens looked up in the prefix cache, and found
	ExternalQueries, ExternalHits int64 // the same for tiers and imports
	Preemptions                   int64
	Imports, ImportedBytes        int64
	Loads, FailedLoads            int64 // from the external store; a failed one lacks one object
	DraftTotals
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

// New returns an idle engine. The external store may be nil.
func New(config Config, external *Store) *Engine {
	e := &Engine{Layout: config.Layout(), config: config, network: &Link{GBps: config.Cost.TransferGBps}}
	e.StepCost, e.Tiers = &e.config, config.tiers(external, e.network)
	e.drafter = drafter{pace: config.pace(), mostSlots: config.MaxContext()}
	e.Reset()
	return e
}

// Reset forgets every request and empties the engine's own caches, as a restart does. The totals stay.
func (e *Engine) Reset() {
	e.pool = newPool(e.config.Blocks, e.config.BlockTokens())
	e.scheduler, e.pool.keepsCopies = vllmScheduler{e}, e.config.Kind != SGLang && e.config.NeedsCheckpoints()
	if e.config.Kind == SGLang {
		e.scheduler, e.pool.evictsWhole = &sglangScheduler{Engine: e, newTokenRatio: firstRatio}, true
	}
	e.waiting, e.loading, e.running, e.ending, e.step = nil, nil, nil, nil, Step{}
	e.network.freeAt = 0
	for _, tier := range e.Tiers {
		tier.Link.freeAt = 0
		if !tier.External {
			tier.Store.clear()
		}
	}
}

// Status returns the engine's present state.
func (e *Engine) Status() Status {
	return Status{e.totals, e.running, len(e.waiting) + len(e.loading), e.pool.size, e.pool.free(), e.pool.idle}
}

// Add queues a request. No step that starts before it is Queued includes it.
func (e *Engine) Add(r *Request) {
	r.state, r.Queued = waiting, r.Arrival+e.config.Cost.FrontEnd(r.Prompt)
	e.waiting = insertLast(e.waiting, r, func(other *Request) bool { return other.preempted || other.Queued <= r.Queued })
	e.Interrupt(r.Queued)
}

// Remove ends a request in whatever state, also during a step, and frees its blocks.
func (e *Engine) Remove(r *Request) {
	is := func(other *Request) bool { return other == r }
	switch r.state {
	case waiting:
		e.waiting = slices.DeleteFunc(e.waiting, is)
	case loading:
		e.loading = slices.DeleteFunc(e.loading, is)
	case ending:
		return
	case running:
		e.running = slices.DeleteFunc(e.running, is)
	}
	e.releaseBlocks(r)
	r.state = gone
}

// Next returns when to call Schedule again after it found no work at now,
// unless a request is added or removed before then.
func (e *Engine) Next(now time.Duration) time.Duration { return max(now, e.nextChange()) }

// nextChange returns when a request becomes ready that was not when the step was decided.
func (e *Engine) nextChange() time.Duration {
	next := Never
	if i := slices.IndexFunc(e.loading, func(r *Request) bool { return r.loadEnd > e.decided }); i >= 0 {
		next = e.loading[i].loadEnd
	}
	if len(e.waiting) > 0 && e.waiting[0].Queued > e.decided {
		next = min(next, e.waiting[0].Queued)
	}
	return next
}
