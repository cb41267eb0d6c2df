package route

import (
	"math"
	"slices"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// AllOverloaded is smg's decision when the last poll found every worker overloaded.
const AllOverloaded schema.Decision = "all_overloaded"

// Under cache_aware, smg's estimate of a wait ignores the flags that set these for its least_load policy.
const (
	// smgRequestSeconds is 1,024 tokens at 2,000 a second: vLLM reports neither queued tokens nor a throughput.
	smgRequestSeconds = 1024.0 / 2000
	smgKVSeconds      = 0.15
	smgTieSeconds     = 1e-6
)

// smgMaxHolders is how many holders of a match smg's tree names.
const smgMaxHolders = 8

type smgCacheAware struct {
	cacheAwareBase
	pollEvery time.Duration
	// Above usageSpread or usageCeiling, no match is followed.
	usageSpread, usageCeiling float64
	// At overloadWaiting or overloadUsage, a worker gets nothing until the next poll.
	overloadWaiting int
	overloadUsage   float64
	unprotected     bool

	eligible []int // reused by every decision
}

func newSMG(o *options) policy {
	return &smgCacheAware{
		cacheAwareBase: newCacheAwareBase(o, cacheAwareProgram{
			command: "smg launch", disaggregation: "--pd-disaggregation", evictionSeconds: 60, treeSize: 1 << 26, sharedTreeSize: true,
			charactersPerToken: BytesPerToken, chanceMatch: sameCharacter,
		}),
		pollEvery:       time.Second * time.Duration(o.count("load_monitor_interval", 10, 1, math.MaxInt32, "seconds between polls of the workers' load")),
		usageSpread:     o.number("balance_token_usage_threshold", 1, 1e-9, 1e9, "follow no match while the workers' KV usage differs by more than this"),
		usageCeiling:    o.number("overload_token_usage_threshold", 1, 1e-9, 1e9, "follow no match while a worker's KV usage is above this"),
		overloadWaiting: o.count("worker_overload_waiting_requests", 8, 1, math.MaxInt32, "leave out a worker that was polled with so many requests waiting"),
		overloadUsage:   o.number("worker_overload_token_usage", 0.8, 1e-9, 1, "leave out a worker that was polled with this KV usage"),
		unprotected:     o.flag("disable_worker_overload_protection", false, "leave no worker out"),
	}
}

func (p *smgCacheAware) pollInterval() time.Duration { return p.pollEvery }

func (p *smgCacheAware) choose(q query) choice {
	p.eligible = p.eligible[:0]
	requests := 0
	for i, w := range q.workers {
		if !q.candidates[i].Down && !p.isOverloaded(w.polled) {
			p.eligible = append(p.eligible, i)
			requests += q.requestsAt(i)
		}
	}
	if len(p.eligible) == 0 {
		return p.chooseAmongOverloaded(q)
	}
	if p.isUsageImbalanced(q) {
		return leastWait(q, p.eligible, Imbalance)
	}

	holders := p.holders(q)
	// The next deepest match does not stand in for one on an overloaded worker.
	holders = slices.DeleteFunc(holders[:min(len(holders), smgMaxHolders)], func(i int) bool { return p.isOverloaded(q.workers[i].polled) })
	if len(holders) == 0 {
		return leastWait(q, p.eligible, PrefixMiss)
	}
	mean := float64(requests) / float64(len(p.eligible))
	margin := min(float64(p.balanceAbs), max(4, math.Ceil(2*math.Sqrt(mean))))
	limit := max(mean*float64(p.balanceRel), mean+margin)
	isOverLimit := func(i int) bool { return float64(q.requestsAt(i)) > limit }
	if holders = slices.DeleteFunc(holders, isOverLimit); len(holders) > 0 {
		return leastWait(q, holders, PrefixMatch)
	}
	return leastWait(q, slices.DeleteFunc(p.eligible, isOverLimit), Imbalance) // not all are above their mean
}

func (p *smgCacheAware) isOverloaded(polled Metrics) bool {
	return !p.unprotected && (polled.Waiting >= p.overloadWaiting || polled.KVUsage >= p.overloadUsage)
}

// chooseAmongOverloaded is smg's fallback outside the policy, so its tree does not learn of the request.
func (p *smgCacheAware) chooseAmongOverloaded(q query) choice {
	for i := range q.candidates {
		if !q.candidates[i].Down {
			p.eligible = append(p.eligible, i)
		}
	}
	c := drawLowest(q, p.eligible, func(i int) float64 { return float64(q.requestsAt(i)) })
	c.decision, c.unindexed = AllOverloaded, true
	return c
}

func (p *smgCacheAware) isUsageImbalanced(q query) bool {
	least, most := math.Inf(1), math.Inf(-1)
	for _, i := range p.eligible {
		if polled := q.workers[i].polled; !polled.At.IsZero() {
			least, most = min(least, polled.KVUsage), max(most, polled.KVUsage)
		}
	}
	return most > p.usageCeiling || most-least > p.usageSpread
}

// leastWait chooses by smg's estimate of the seconds that a worker needs for its work.
func leastWait(q query, among []int, decision schema.Decision) choice {
	// A worker without a report starts from the best of those with one.
	best := math.Inf(1)
	for _, i := range among {
		if w := q.workers[i]; !w.polled.At.IsZero() {
			best = min(best, polledWait(w))
		}
	}
	if math.IsInf(best, 1) {
		best = 0
	}
	c := drawLowest(q, among, func(i int) float64 {
		wait := best + smgRequestSeconds*float64(q.requestsAt(i))
		if w := q.workers[i]; !w.polled.At.IsZero() {
			wait = polledWait(w)
		}
		q.setScore(i, "wait_s", wait)
		return wait
	})
	c.decision = decision
	return c
}

// polledWait counts every request that was sent since the poll, also one that has ended.
func polledWait(w *worker) float64 {
	requests := max(w.NumRequests, w.polled.Running+w.polled.Waiting+w.Routed-w.routedAtPoll)
	usage := min(max(w.polled.KVUsage, 0), 0.999)
	return smgRequestSeconds*float64(requests) + smgKVSeconds*usage/(1-usage)
}

// drawLowest chooses at random among the positions with the lowest score.
func drawLowest(q query, among []int, score func(position int) float64) (c choice) {
	lowest, ties := math.Inf(1), 0
	for _, i := range among {
		switch s := score(i); {
		case s < lowest-smgTieSeconds:
			c.worker, lowest, ties = i, s, 1
		case s <= lowest+smgTieSeconds:
			if ties++; q.random.IntN(ties) == 0 {
				c.worker = i
			}
		}
	}
	c.score, c.tieBreak = &lowest, ties > 1
	return c
}
