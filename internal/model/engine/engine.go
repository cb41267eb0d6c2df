// Package engine models the scheduler of a vLLM engine: continuous batching
// under a token budget, chunked prefill, a pool of KV blocks with a prefix
// cache, preemption, and KV that is loaded from elsewhere.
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

// Config describes one engine. Its counts must be positive.
type Config struct {
	MaxBatchedTokens int `json:"max_num_batched_tokens" flag:"max-num-batched-tokens" range:"1..16777216" help:"token budget of a step"`
	MaxSeqs          int `json:"max_num_seqs" flag:"max-num-seqs" range:"1..1048576" help:"most requests that run at once"`
	// LongPrefill caps the tokens of one request in a step, unless it is 0.
	LongPrefill int  `json:"long_prefill_token_threshold,omitempty" flag:"long-prefill-token-threshold" range:"0..16777216" hidden:"run" help:"most tokens of one prompt in a step (default: the whole budget)"`
	Kind        Kind `json:"engine" flag:"engine" choices:"vllm,sglang" nonempty:"true" help:"whose scheduler and overheads to simulate: vllm or sglang"`
	CacheConfig
	Speculation
	// With Async, a request that ends also frees its blocks a step late.
	Async bool `json:"async_scheduling" flag:"async-scheduling" hidden:"run" help:"schedule each step while the one before it runs, so that a new request waits a step longer"`
	TierConfig
	Fault Fault `json:"fault,omitempty" flag:"fault" choices:"joint-hit,unaligned-hit" hidden:"run" help:"switch on a known vLLM defect and the set-up that shows it: joint-hit or unaligned-hit"`
	Cost  Cost  `json:"cost"`
}

// A Kind is a serving engine.
type Kind string

// The engines that are modelled.
const (
	VLLM   Kind = "vllm"
	SGLang Kind = "sglang"
)

// DefaultConfig models an 8B model on one H100; docs/simulator.md derives it.
func DefaultConfig() Config {
	return Config{MaxBatchedTokens: 8192, MaxSeqs: 256, Kind: VLLM, CacheConfig: DefaultCacheConfig(), Cost: DefaultCost()}
}

// A Fault is a defect, once found in vLLM, that can be switched back on.
type Fault string

const (
	// JointHit has a decode worker drop its attention hit if it lacks the recurrent state.
	JointHit Fault = "joint-hit"
	// UnalignedHit lets a hit in the external store end inside an attention block.
	UnalignedHit Fault = "unaligned-hit"
)

// An Engine is not safe for concurrent use.
type Engine struct {
	// New takes these from the Config. They may be replaced before the first request.
	StepCost StepCost
	Layout   Layout
	Tiers    []Tier // of two equal hits, that of the earlier tier is loaded

	config  Config
	pool    *pool
	network *Link // to prefill workers and the external store

	waiting []*Request // in the order in which they were queued, after those that were preempted
	loading []*Request // in the order in which their loads end
	running []*Request // in order of admission
	// ending have finished under async scheduling. The next step was decided
	// before that was known, so they keep their blocks and their places through it.
	ending []*Request

	step     Step
	decided  time.Duration // when the step was decided
	advanced []*Request
	totals   Totals
}

// A Step is what one call of Schedule decided. It is valid until the next.
type Step struct {
	Work      []Work // empty if there is nothing to compute
	Prefills  bool   // some of the work is a prefill
	Start     time.Duration
	Duration  time.Duration   // without any steps that Stretch joined
	Ends      []time.Duration // its end, and those of the joined steps
	Preempted []*Request
	Failed    []*Request // could not be loaded from the store, and are gone
}

// End returns when to call Complete.
func (s *Step) End() time.Duration { return s.Ends[len(s.Ends)-1] }

// lastStart returns when the last of the joined steps starts.
func (s *Step) lastStart() time.Duration {
	if len(s.Ends) > 1 {
		return s.Ends[len(s.Ends)-2]
	}
	return s.Start
}

// Work is one request's part in a Step.
type Work struct {
	Request      *Request
	Context      int // tokens whose KV it has before the step
	Tokens       int // that the step computes, with any drafts
	Prefill      bool
	New, Resumed bool

	pooled int // of a prefill: its tokens that the pool had cached before
}

// Totals count what an engine has done since it started.
type Totals struct {
	Queries, Hits                 int64 // tokens looked up in the prefix cache, and found
	ExternalQueries, ExternalHits int64 // the same for tiers and imports
	Preemptions                   int64
	Imports, ImportedBytes        int64
	Loads, FailedLoads            int64 // from the external store; a failed one lacks one object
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
	e.Reset()
	return e
}

// Reset forgets every request and empties the engine's own caches, as a restart does. The totals stay.
func (e *Engine) Reset() {
	e.pool = newPool(e.config.Blocks, e.config.BlockTokens())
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
	r.state, r.Queued = waiting, r.Arrival+e.config.Cost.frontEnd(r.Prompt)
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
	if len(e.loading) > 0 {
		next = e.loading[0].loadEnd
	}
	if len(e.waiting) > 0 && e.waiting[0].Queued > e.decided {
		next = min(next, e.waiting[0].Queued)
	}
	return next
}

// Schedule decides the step that starts at now. Running requests come first,
// and what they leave of the budget goes to those that wait.
func (e *Engine) Schedule(now time.Duration) *Step {
	s := &e.step
	e.decided = now
	if e.config.Async && len(s.Work) > 0 && len(e.running) > 0 {
		e.decided = s.lastStart()
	}
	if len(e.running) == 0 {
		e.releaseEnding()
	}
	*s = Step{Work: s.Work[:0], Start: now, Ends: s.Ends[:0]}
	budget := e.config.MaxBatchedTokens
	for i := 0; i < len(e.running) && budget > 0; i++ {
		budget -= e.addWork(Work{Request: e.running[i]}, budget)
	}
	// After a preemption, a new request would only take the room just made.
	for budget > 0 && len(e.running)+len(e.ending) < e.config.MaxSeqs && (len(s.Preempted) == 0 || len(e.running) == 0) {
		r := e.nextReady(now)
		if r == nil {
			break
		}
		r.state, r.inherited = running, r.computed
		if !r.preempted {
			r.Cached, r.Started = r.computed, now
		}
		e.running = append(e.running, r)
		budget -= e.addWork(Work{Request: r, New: !r.preempted, Resumed: r.preempted}, budget)
	}
	if len(s.Work) > 0 {
		e.timeSteps(1)
		s.Duration = s.End() - now
	}
	return s
}

// addWork adds as much of a request to the step as the budget allows, and
// returns how many tokens that is. It is none if the request was preempted.
func (e *Engine) addWork(w Work, budget int) int {
	r := w.Request
	left := r.length() - r.computed
	// One token left is a decode step, unless it ends a prompt computed here.
	w.Prefill = left > 1 || (r.Generated == 0 && r.Role != Import)
	known, drafts := min(left, budget), 0
	if w.Prefill {
		known = e.alignChunk(r, known)
	} else {
		drafts = e.drafts(r, budget-known)
	}
	w.Context, w.Tokens = r.computed, known+drafts
	if w.Tokens == 0 || !e.makeRoom(r, r.computed+w.Tokens) {
		return 0
	}
	if w.Prefill {
		_, w.pooled = e.pool.match(r.content, r.lastNode, r.computed+w.Tokens)
	}
	e.step.Work = append(e.step.Work, w)
	e.step.Prefills = e.step.Prefills || w.Prefill
	// As in vLLM, a later request in this very step can hit these blocks.
	e.publish(r, r.computed+known)
	return w.Tokens
}

// makeRoom gives r the blocks for so many tokens, preempting the youngest
// requests if need be. It reports false if r itself was the youngest.
func (e *Engine) makeRoom(r *Request, length int) bool {
	for e.lacks(r, length) > e.pool.free() {
		if len(e.running) == 1 && len(e.ending) > 0 {
			e.releaseEnding() // no step would be left to end them
			continue
		}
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
	e.grow(r, length)
	return true
}

// nextReady returns the next request that can start running, or nil.
func (e *Engine) nextReady(now time.Duration) *Request {
	for {
		var r *Request
		switch {
		case len(e.loading) > 0 && e.loading[0].loadEnd <= e.decided:
			r = pop(&e.loading)
			if e.finishLoad(r) {
				return r
			}
		case len(e.waiting) > 0 && e.waiting[0].Queued <= e.decided && e.admit(e.waiting[0]):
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
