package route

import (
	"math"
	"slices"
	"time"
)

// How likely two unrelated English texts have the same character, or the same token, at one place.
const sameCharacter, sameToken = 1.0 / 15, 1.0 / 128

// tokensBetweenTrims bounds what a worker's tree gains until it is next trimmed. The real trees have no such bound.
const tokensBetweenTrims = 1 << 26

// A cacheAwareIndex keeps the shadow caches as the cache_aware routers keep their
// tree: it knows nothing of the workers' sizes, and is trimmed at intervals.
type cacheAwareIndex struct {
	tokens    int // that a trim leaves
	shared    bool
	blockSize int
	interval  time.Duration
	nextTrim  time.Time

	positions []int // reused by every decision
}

func newCacheAwareIndex(o *options, program cacheAwareProgram) cacheAwareIndex {
	scope := "each worker"
	if program.sharedTreeSize {
		scope = "all workers together"
	}
	return cacheAwareIndex{
		interval: time.Second * time.Duration(o.count("eviction_interval_secs", program.evictionSeconds, 1, math.MaxInt32, "seconds between trims of the tree")),
		tokens:   o.count("max_tree_size", program.treeSize, 1, math.MaxInt, "characters that a trim leaves for "+scope) / program.charactersPerToken,
		shared:   program.sharedTreeSize, blockSize: o.config.BlockSize,
	}
}

func (x *cacheAwareIndex) capacity(CacheSize) int { return x.tokens + tokensBetweenTrims }

// forget trims late, but to the same effect: only a decision changes or reads the tree.
func (x *cacheAwareIndex) forget(workers []*worker, now time.Time) {
	if x.nextTrim.IsZero() {
		x.nextTrim = now.Add(x.interval)
	}
	if now.Before(x.nextTrim) {
		return
	}
	x.nextTrim = now.Add(x.interval - now.Sub(x.nextTrim)%x.interval)
	if x.shared {
		trimTogether(workers, x.tokens/x.blockSize)
		return
	}
	for _, w := range workers {
		w.shadow.trim(x.tokens / x.blockSize)
	}
}

// trimTogether drops the least recently used blocks of any worker, until no more than capacity are left in all.
func trimTogether(workers []*worker, capacity int) {
	excess := -capacity
	for _, w := range workers {
		excess += w.shadow.blocks
	}
	for excess > 0 {
		var oldest *prefixTree
		for _, w := range workers {
			if tree := w.shadow; tree.blocks > 0 && (oldest == nil || tree.oldest().used.Before(oldest.oldest().used)) {
				oldest = tree
			}
		}
		dropped := min(excess, len(oldest.oldest().blocks))
		oldest.trim(oldest.blocks - dropped)
		excess -= dropped
	}
}

// deepestHolders returns the positions of the workers that a real tree would find deepest, among
// those with a hit of so many tokens. They are valid until the next decision.
//
// A real tree has no blocks, and one character more decides. So a session stays with the worker that has the
// end of its last turn. And a new one seldom ties among all who hold its system prompt: it
// follows whichever earlier session happens to begin most like it. That match is drawn here.
func (x *cacheAwareIndex) deepestHolders(q query, hit int, chanceMatch float64) []int {
	x.positions = x.positions[:0]
	for i := range q.candidates {
		if q.candidates[i].CacheHit == hit {
			x.positions = append(x.positions, i)
		}
	}
	if slices.Contains(x.positions, q.affinity) {
		x.positions = append(x.positions[:0], q.affinity)
	}
	if len(x.positions) == 1 {
		return x.positions
	}
	holders, longest := x.positions[:0], 0.0
	for _, i := range x.positions {
		branches := 1
		if node, length := q.workers[i].shadow.find(q.Prompt.Blocks); length == node.end() {
			branches = max(1, node.children)
		}
		// The best of the branches falls short of n units with probability (1 - chanceMatch^n)^branches.
		units := math.Floor(math.Log(1-math.Pow(q.random.Float64(), 1/float64(branches))) / math.Log(chanceMatch))
		if units > longest {
			holders, longest = holders[:0], units
		}
		if units == longest {
			holders = append(holders, i)
		}
	}
	return holders
}
