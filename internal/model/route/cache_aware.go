package route

import (
	"math"
	"strings"

	"github.com/turnload/turnload/internal/schema"
)

// CacheAware models the policy of that name in sglang-router 0.3.2, vllm-router 0.1.17 and smg 1.13.0.
const CacheAware PolicyName = "cache_aware"

// CacheAware follows a prefix, finds none that is long enough, or gives it up for the sake of balance.
const (
	PrefixMatch schema.Decision = "prefix_match"
	PrefixMiss  schema.Decision = "prefix_miss"
	Imbalance   schema.Decision = "imbalance"
)

const sglangRouterName, vllmRouterName, smgName = "sglang-router", "vllm-router", "smg"

func newCacheAware(o *options) policy {
	switch o.choice(routerOption, []string{sglangRouterName, vllmRouterName, smgName}, "the program") {
	case vllmRouterName:
		return &vllmCacheAware{newCacheAwareBase(o, cacheAwareProgram{
			command: "vllm-router", disaggregation: "--vllm-pd-disaggregation", evictionSeconds: 120, treeSize: 1 << 25,
			charactersPerToken: 8, chanceMatch: sameToken, // its tree holds each token id as 8 hex digits
		})}
	case smgName:
		return newSMG(o)
	default:
		return &sglangCacheAware{newCacheAwareBase(o, cacheAwareProgram{
			command: "python -m sglang_router.launch_router", disaggregation: "--pd-disaggregation", evictionSeconds: 60, treeSize: 1 << 26,
			charactersPerToken: BytesPerToken, chanceMatch: sameCharacter,
		})}
	}
}

// A cacheAwareProgram is what sets one of the routers apart, beside its rule.
type cacheAwareProgram struct {
	command        string
	disaggregation string // the flag that switches it on
	// evictionSeconds and treeSize are defaults.
	evictionSeconds, treeSize int
	// sharedTreeSize makes max_tree_size a limit for all workers together.
	sharedTreeSize     bool
	charactersPerToken int
	// chanceMatch is how likely two unrelated prompts go on alike for one more unit of the tree.
	chanceMatch float64
}

// cacheAwareBase is what the routers have in common, as forks of one program.
type cacheAwareBase struct {
	cacheAwareProgram
	cacheAwareIndex
	options *options

	balanceAbs                 int
	cacheThreshold, balanceRel float32 // as narrow as in the routers, which shows exactly at a limit
}

func newCacheAwareBase(o *options, program cacheAwareProgram) cacheAwareBase {
	return cacheAwareBase{
		cacheAwareProgram: program, options: o,
		cacheThreshold:  float32(o.number("cache_threshold", 0.3, 0, 1, "follow a match that is more than this share of the prompt")),
		balanceAbs:      o.count("balance_abs_threshold", 64, 0, math.MaxInt32, "give a match up when a worker leads by more requests than this"),
		balanceRel:      float32(o.number("balance_rel_threshold", 1.5, 1, 1e9, "and has more than this multiple of the others' requests")),
		cacheAwareIndex: newCacheAwareIndex(o, program),
	}
}

func (p *cacheAwareBase) deployment() string {
	words := []string{p.command, "--policy", string(CacheAware)}
	if role := p.options.role; role != Colocated {
		words = []string{p.command, p.disaggregation, "--" + role.String() + "-policy", string(CacheAware)}
	}
	for _, option := range p.options.changed() {
		if option.Name == routerOption {
			continue
		}
		if words = append(words, "--"+strings.ReplaceAll(option.Name, "_", "-")); option.Value != "true" {
			words = append(words, option.Value)
		}
	}
	return strings.Join(words, " ")
}

// holders returns the positions of the workers with the prompt's deepest match, or none if that is too short to follow.
func (p *cacheAwareBase) holders(q query) []int {
	deepest := 0
	for i := range q.candidates {
		deepest = max(deepest, q.candidates[i].CacheHit)
	}
	if float32(deepest)/float32(max(q.Prompt.Length, 1)) <= p.cacheThreshold {
		return nil
	}
	return p.deepestHolders(q, deepest, p.chanceMatch)
}

// balance returns the first of the workers with the least load, and whether the busiest is too far ahead of it.
func (p *cacheAwareBase) balance(q query, load func(position int) int) (c choice, imbalanced bool) {
	c = choice{worker: noWorker, decision: PrefixMiss}
	least, most := 0, 0
	for i := range q.candidates {
		if q.candidates[i].Down {
			continue
		}
		requests := load(i)
		if c.worker == noWorker || requests < least {
			c.worker, least, c.tieBreak = i, requests, false
		} else if requests == least {
			c.tieBreak = true
		}
		most = max(most, requests)
	}
	if imbalanced = most-least > p.balanceAbs && float32(most) > float32(least)*p.balanceRel; imbalanced {
		c.decision = Imbalance
	}
	return c, imbalanced
}

func (q query) requestsAt(position int) int { return q.candidates[position].NumRequests }

type vllmCacheAware struct{ cacheAwareBase }

func (p *vllmCacheAware) choose(q query) choice {
	c, imbalanced := p.balance(q, q.requestsAt)
	if imbalanced {
		return c
	}
	for _, i := range p.holders(q) {
		if c.decision != PrefixMatch || q.requestsAt(i) < q.requestsAt(c.worker) {
			c = choice{worker: i, decision: PrefixMatch}
		}
	}
	return c
}

type sglangCacheAware struct{ cacheAwareBase }

func (p *sglangCacheAware) choose(q query) choice {
	if p.options.role != Colocated {
		return p.chooseForSide(q)
	}
	c, imbalanced := p.balance(q, q.requestsAt)
	if imbalanced {
		return c
	}
	// A node of its tree names the worker that it was made for, so the first holder wins whatever its load.
	var first *treeNode
	for _, i := range p.holders(q) {
		if node, _ := q.workers[i].shadow.find(q.Prompt.Blocks); first == nil || node.added.Before(first.added) {
			c, first = choice{worker: i, decision: PrefixMatch}, node
		}
	}
	return c
}

// chooseForSide follows a defect: the router never makes the trees of a disaggregated cluster, and
// without one it picks at random. On both sides it counts a request only while its reply streams.
func (p *sglangCacheAware) chooseForSide(q query) choice {
	c, imbalanced := p.balance(q, func(i int) int { return q.workers[i].streams })
	if !imbalanced {
		c = choice{worker: q.draw(noWorker), decision: schema.Decision(Random)}
	}
	c.unindexed = true
	return c
}
