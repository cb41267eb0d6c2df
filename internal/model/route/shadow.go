package route

import (
	"slices"
	"sort"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

// unknownBlocks is the capacity of a shadow cache whose worker tells no size. It errs on the
// large side, since forgetting too soon moves sessions away from their caches.
const unknownBlocks = 1 << 15

// A CacheSize is how many tokens each of a worker's own tiers holds, or 0 where that
// is not known. A store that all workers share is none of them: a hit there favors no worker.
type CacheSize struct {
	Pool, Host int
	// UnknownTier reports a further tier, of a size that the worker does not tell.
	UnknownTier bool
}

// shadowBlocks returns the capacity of a worker's shadow cache.
func (c Config) shadowBlocks(size CacheSize, getsText bool) int {
	if c.ShadowBlocks > 0 {
		return c.ShadowBlocks
	}
	blocks := max(size.Pool, size.Host) / c.BlockSize // host memory holds copies of the pool's blocks
	if getsText {
		blocks += blocks / 2 // plain words take some 6 bytes a token, and so count as more tokens than they are
	}
	if size.Pool == 0 || size.UnknownTier {
		return max(blocks, unknownBlocks)
	}
	return max(blocks, 1)
}

// A shadow cache is an approximate index of one worker's prefix cache: the blocks most recently sent there.
type shadow struct {
	blocks *simplelru.LRU[uint64, struct{}]
}

func newShadow(capacity int) shadow {
	blocks, _ := simplelru.NewLRU[uint64, struct{}](capacity, nil) // the capacity is above 0
	return shadow{blocks}
}

func (s shadow) len() int { return s.blocks.Len() }

// add marks a prompt's blocks as the most recently used. As in vLLM the tail
// will go before the head, without which it is useless.
func (s shadow) add(blocks []uint64) {
	for _, block := range slices.Backward(blocks) {
		s.blocks.Add(block, struct{}{})
	}
}

// match returns how many of a prompt's leading blocks are held, and changes nothing.
func (s shadow) match(blocks []uint64) int {
	// The order of adding means that no block outlives one that precedes it.
	return sort.Search(len(blocks), func(i int) bool { return !s.blocks.Contains(blocks[i]) })
}
