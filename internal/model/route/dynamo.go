package route

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"
	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/turnload/turnload/internal/schema"
)

// Dynamo models the KV router of NVIDIA Dynamo 1.6.1. It takes the worker with the
// fewest blocks: those left to prefill, and those of its open prompts and this one.
const Dynamo PolicyName = "dynamo"

const (
	// dynamoBlockSize is vLLM's default. Dynamo counts in the blocks of its engines.
	dynamoBlockSize = 16
	// dynamoIndexTokens bounds our memory for a worker. Dynamo's index has only its TTL.
	dynamoIndexTokens = 1 << 26
)

type dynamo struct {
	dynamoOptions
	role       Role
	shadowSize int // of a block of the prompts

	active map[*worker]activeBlocks
	pins   *simplelru.LRU[uint64, pin] // by the hash of the session's id
	costs  []float64                   // of the last query's candidates
}

// A pin holds a session on its last worker while it has open requests, and then until it expires.
type pin struct {
	open    int
	expires time.Time
}

func newDynamo(o *options) policy {
	p := &dynamo{dynamoOptions: readDynamoOptions(o), role: o.role, shadowSize: o.config.BlockSize, active: make(map[*worker]activeBlocks)}
	p.pins, _ = simplelru.NewLRU[uint64, pin](maxSessions, nil) // the size is above 0
	// The frontend overrides its options on each side of a disaggregated cluster.
	switch o.role {
	case Prefill:
		p.tracksBlocks = false
	case Decode:
		p.credit, p.tracksPrefill, p.assumeReuse, p.events = 0, false, false, false
	}
	return p
}

func (p *dynamo) usesEvents() bool { return p.events }

// evicts reports whether the approximate index is an LRU. Without a pool's size Dynamo falls back on the TTL.
func (p *dynamo) evicts(size CacheSize) bool { return p.lru && size.Pool > 0 }

func (p *dynamo) capacity(size CacheSize) int {
	if p.evicts(size) {
		return size.Pool
	}
	return dynamoIndexTokens
}

func (p *dynamo) forget(workers []*worker, now time.Time) {
	before := now.Add(-cmp.Or(p.predictedTTL, p.ttl))
	for _, w := range workers {
		if !p.evicts(w.server.Cache) {
			w.shadow.expire(before)
		}
	}
}

func (p *dynamo) choose(q query) choice {
	p.price(q)
	c := choice{decision: schema.Decision(Dynamo)}
	switch {
	case p.isPinned(q):
		c.worker, c.decision = q.affinity, Affinity
	case p.temperature > 0:
		c.worker = p.draw(q)
	default:
		c.worker, c.tieBreak = p.cheapest(q)
	}
	c.score = new(p.costs[c.worker])
	return c
}

func (p *dynamo) isPinned(q query) bool {
	if p.pinTTL == 0 || q.affinity == noWorker {
		return false
	}
	pin, _ := p.pins.Peek(xxhash.Sum64String(q.Session))
	return pin.open > 0 || q.now.Before(pin.expires)
}

// price sets the cost of every candidate that is up, in the engines' blocks.
func (p *dynamo) price(q query) {
	leastPending, engineBlock := math.MaxInt, 0
	for _, w := range q.workers {
		if !w.Down {
			leastPending, engineBlock = min(leastPending, w.PendingPrefillTokens), max(engineBlock, w.server.Cache.Block)
		}
	}
	block := float64(cmp.Or(engineBlock, dynamoBlockSize))
	promptBlocks := max(1, math.Ceil(float64(q.Prompt.Length)/block))
	p.costs = p.costs[:0]
	for i, w := range q.workers {
		if w.Down {
			p.costs = append(p.costs, math.Inf(1))
			continue
		}
		c, lowerTiers := &q.candidates[i], 0.0
		if q.held != nil {
			lowerTiers = p.lowerTierCredit(q.held[i])
			if p.predictedTTL > 0 {
				c.CacheHit = max(c.CacheHit, p.shadowSize*w.shadow.match(q.Prompt.Blocks))
			}
		}
		weight := p.credit
		if p.tracksPrefill {
			weight /= 1 + p.decay*float64(w.PendingPrefillTokens-leastPending)/block/promptBlocks
		}
		credit := (weight*float64(c.CacheHit) + lowerTiers) / block
		cost := float64(p.activeWith(w, q.Prompt)*p.shadowSize) / block
		switch {
		case p.tracksPrefill:
			// A predicted block may count in a lower tier as well, so that more than the prompt seems cached.
			length := max(float64(q.Prompt.Length), math.Round(float64(c.CacheHit)+lowerTiers))
			cost += p.prefillScale * max(0, (float64(w.PendingPrefillTokens)+length)/block-credit)
		case p.credit > 0: // with no prefill to take it off, the credit comes off the active blocks
			cost = max(0, cost-credit)
		}
		cost += p.requestWeight * float64(w.NumRequests)
		p.costs = append(p.costs, cost)
		q.setScore(i, "dynamo_cost", cost)
	}
}

// lowerTierCredit weighs the tokens that host memory and the store each add to the tiers above them.
func (p *dynamo) lowerTierCredit(held Held) float64 {
	local := max(held.Pool, held.Host)
	return p.hostWeight*float64(local-held.Pool) + p.diskWeight*float64(max(0, held.External-local))
}

// activeWith returns the whole blocks of a worker's open prompts, were it given one more. Replies do not count.
func (p *dynamo) activeWith(w *worker, prompt Prompt) int {
	if !p.tracksBlocks {
		return 0
	}
	active, ok := p.active[w]
	switch {
	case !ok:
		return len(prompt.Blocks)
	case p.assumeReuse:
		return active.blocks + len(prompt.Blocks) - active.match(prompt.Blocks)
	}
	return active.blocks + len(prompt.Blocks)
}

// cheapest breaks ties at random.
func (p *dynamo) cheapest(q query) (position int, tied bool) {
	equals := 0
	for i, cost := range p.costs {
		if cost < p.costs[position] {
			equals = 0
		}
		if cost <= p.costs[position] {
			if equals++; equals == 1 || q.random.IntN(equals) == 0 {
				position = i
			}
		}
	}
	return position, equals > 1
}

// draw samples a softmax of the costs, which are first scaled to lie between 0 and 1.
func (p *dynamo) draw(q query) (position int) {
	least, most := math.Inf(1), 0.0
	for i, cost := range p.costs {
		if !q.candidates[i].Down {
			least, most = min(least, cost), max(most, cost)
		}
	}
	total := 0.0
	for i, cost := range p.costs {
		weight := math.Exp((least - cost) / cmp.Or(most-least, 1) / p.temperature)
		if total += weight; q.random.Float64()*total < weight {
			position = i
		}
	}
	return position
}

func (p *dynamo) started(l *leg, _ time.Time) {
	w, request := l.worker, l.request
	request.Prompt.Blocks = slices.Clone(request.Prompt.Blocks) // they are needed until it ends
	if p.events && request.Held != nil {                        // the router expects to save as much prefill as it gives credit for
		saved := min(l.pending, int(math.Round(p.lowerTierCredit(request.Held(Place{w.Index, w.Rank})))))
		l.pending -= saved
		w.PendingPrefillTokens -= saved
	}
	if p.tracksBlocks {
		active, ok := p.active[w]
		if !ok {
			active = activeBlocks{newPrefixTree()}
			p.active[w] = active
		}
		if p.assumeReuse {
			active.acquire(request.Prompt.Blocks)
		} else {
			active.blocks += len(request.Prompt.Blocks)
		}
	}
	p.countOpen(request.Session, 1, time.Time{})
}

func (*dynamo) firstToken(*leg, time.Time) {}

func (p *dynamo) ended(l *leg, now time.Time) {
	w, prompt := l.worker, l.request.Prompt
	if active, ok := p.active[w]; ok {
		if p.assumeReuse {
			active.release(prompt.Blocks)
		} else {
			active.blocks -= len(prompt.Blocks)
		}
		if w.NumRequests == 1 {
			delete(p.active, w)
		}
	}
	if p.evicts(w.server.Cache) && l.shadow == w.shadow { // as in an engine, blocks start to age when they are freed
		w.notePrompt(prompt, now)
	}
	p.countOpen(l.request.Session, -1, now.Add(p.pinTTL))
}

func (p *dynamo) countOpen(session string, change int, expires time.Time) {
	if p.pinTTL > 0 && session != "" {
		key := xxhash.Sum64String(session)
		old, _ := p.pins.Peek(key)
		p.pins.Add(key, pin{max(0, old.open+change), expires})
	}
}
