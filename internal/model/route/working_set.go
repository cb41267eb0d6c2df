package route

import (
	"cmp"
	"math"
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// WorkingSet keeps a session where its cache is, and places new and evicted ones by how full the workers' caches are.
const WorkingSet PolicyName = "working_set"

// The decisions of WorkingSet: the request went to the worker that has most of it, or left that, or had none.
const (
	Stayed schema.Decision = "stayed"
	Moved  schema.Decision = "moved"
	Placed schema.Decision = "placed"
)

// A cost is in tokens. These weights have no unit: lengths come from the traffic, and sizes and times from the caches.
const (
	// missWeight is what a token costs that has to be computed again, and is then kept twice.
	missWeight = 4
	// fadeShare is the part of the caches' retention time in which an unused token loses 1 − 1/e of its weight.
	fadeShare = 0.5
	// promptMemory is about how many requests the mean prompt length is taken over.
	promptMemory = 4096
)

// workingSet needs no session id: the prompts themselves show which request continues which.
type workingSet struct {
	rotation
	blockSize int

	// prompts holds what one cache as large as all the workers' would.
	prompts *prefixTree
	// fade is the time constant of the working sets, in seconds.
	fade       float64
	requests   int
	meanPrompt float64
	sets       map[*worker]*recentTokens
}

// recentTokens is a worker's working set: its tokens, each weighed by how recently it was used.
type recentTokens struct {
	tokens float64
	at     time.Time
}

func newWorkingSet(o *options) policy {
	return &workingSet{blockSize: o.config.BlockSize, prompts: newPrefixTree(), sets: make(map[*worker]*recentTokens)}
}

func (p *workingSet) choose(q query) choice {
	shares := p.shares(q.Prompt)
	p.learn(q)
	c, least := choice{worker: noWorker}, math.Inf(1)
	leastMiss, mostMiss := math.Inf(1), 0.0
	for step := range q.workers {
		i := (p.next + step) % len(q.workers)
		if q.candidates[i].Down {
			continue
		}
		miss := shares.beyond(q.candidates[i].CacheHit)
		leastMiss, mostMiss = min(leastMiss, miss), max(mostMiss, miss)
		if cost := p.cost(q, i, miss); cost < least {
			c.worker, c.tieBreak, least = i, false, cost
		} else if cost == least {
			c.tieBreak = true
		}
	}
	if c.tieBreak {
		p.next = c.worker + 1
	}
	switch c.score = &least; {
	case 2*leastMiss > shares.beyond(0):
		c.decision = Placed
	case shares.beyond(q.candidates[c.worker].CacheHit) > leastMiss:
		c.decision = Moved
	default:
		c.decision = Stayed
	}
	p.use(q.workers[c.worker], q.Prompt, q.now)
	return c
}

// cost is for the worker at a position, given the tokens that the request alone misses there.
func (p *workingSet) cost(q query, position int, miss float64) float64 {
	w, c := q.workers[position], &q.candidates[position]
	fill := (p.setOf(w, q.now).tokens + miss) / float64(w.ShadowBlocks*p.blockSize)
	stall := (q.Prompt.Length - c.CacheHit) * c.NumRequests // a prefill holds up every running request
	cost := missWeight*miss + float64(stall+c.PendingPrefillTokens) + p.meanPrompt*fill
	if pool := w.server.Cache.Pool; pool > 0 && c.OngoingTokens+q.Prompt.Length > pool {
		cost += p.meanPrompt // it would wait for another request to end
	}
	q.setScore(position, "fill", fill)
	q.setScore(position, "cost", cost)
	return cost
}

// learn notes a request in what is known of the traffic.
func (p *workingSet) learn(q query) {
	p.requests = min(p.requests+1, promptMemory)
	p.meanPrompt += (float64(q.Prompt.Length) - p.meanPrompt) / float64(p.requests)
	capacity := 0
	for _, w := range q.workers {
		capacity += w.ShadowBlocks
	}
	p.prompts.add(q.Prompt.Blocks, q.now)
	p.prompts.trim(capacity)
	if p.prompts.blocks > 0 {
		p.fade = fadeShare * q.now.Sub(p.prompts.root.next.used).Seconds()
	}
}

// weight returns how much a token counts in a working set, so long after its last use.
func (p *workingSet) weight(age time.Duration) float64 {
	if p.fade <= 0 || age <= 0 {
		return 1
	}
	return math.Exp(-age.Seconds() / p.fade)
}

// setOf returns a worker's working set as of now.
func (p *workingSet) setOf(w *worker, now time.Time) *recentTokens {
	set := cmp.Or(p.sets[w], &recentTokens{})
	if w.shadow.blocks == 0 { // it is new, or has been down
		set.tokens = 0
	}
	set.tokens, set.at = set.tokens*p.weight(now.Sub(set.at)), now
	p.sets[w] = set
	return set
}

// use gives a prompt's tokens their full weight in a worker's set. The shadow cache must not have noted this use yet.
func (p *workingSet) use(w *worker, prompt Prompt, now time.Time) {
	blocks := float64(len(prompt.Blocks))
	last, hit := w.shadow.find(prompt.Blocks)
	for n := last; n.parent != nil; n = n.parent {
		blocks -= float64(min(n.end(), hit)-n.start) * p.weight(now.Sub(n.used))
	}
	p.setOf(w, now).tokens += blocks * float64(p.blockSize)
}

// A share is a prefix that so many conversations have in common.
type share struct{ end, conversations int }

// shares divide a prompt, from its whole length down to its shortest and most widely shared prefix.
type shares []share

func (p *workingSet) shares(prompt Prompt) shares {
	s := shares{{prompt.Length, 1}}
	last, hit := p.prompts.find(prompt.Blocks)
	for n := last; n.parent != nil; n = n.parent {
		// One branch does not count, since a conversation that retries or drops a turn has two.
		if n.end() <= hit && n.children-1 > s[len(s)-1].conversations {
			s = append(s, share{n.end() * p.blockSize, n.children - 1})
		}
	}
	return s
}

// beyond returns the tokens after a hit, each divided among the conversations that share it. Once
// computed it serves them all, so a system prompt draws no one to the workers that have it already.
func (s shares) beyond(hit int) (tokens float64) {
	for i := len(s) - 1; i >= 0; i-- {
		if s[i].end > hit {
			tokens += float64(s[i].end-hit) / float64(s[i].conversations)
			hit = s[i].end
		}
	}
	return tokens
}
