package route

import (
	"time"

	"github.com/turnload/turnload/internal/schema"
)

// A worker's shadow cache is an approximate index of its prefix cache: the blocks most recently sent there.

// unknownTokens is the capacity of a shadow cache whose worker tells no size. It errs on the
// large side, since forgetting too soon moves sessions away from their caches.
const unknownTokens = 1 << 24

// A CacheSize is how many tokens each of a worker's own tiers holds, or 0 where that
// is not known. A store that all workers share is none of them: a hit there favors no worker.
type CacheSize struct {
	Pool, Host int
	// Block is the tokens in a block of the pool.
	Block int
	// UnknownTier reports a further tier, of a size that the worker does not tell.
	UnknownTier bool
}

func (s CacheSize) isKnown() bool { return s.Pool > 0 && !s.UnknownTier }

// tokens takes the larger tier, since host memory holds copies of the pool's blocks.
func (s CacheSize) tokens() int { return max(s.Pool, s.Host) }

// assumedSize returns the size of a worker's cache. Under a policy that compares sizes, one that is
// not known is that of the largest known one: with unknownTokens, the worker would draw every new session.
func (p *pool) assumedSize(w *worker) CacheSize {
	size := w.server.Cache
	if size.isKnown() || !p.comparesSizes {
		return size
	}
	for _, peer := range p.workers {
		if told := peer.server.Cache; told.isKnown() {
			size = CacheSize{Pool: max(size.tokens(), told.tokens())}
		}
	}
	return size
}

// shadowBlocks returns the capacity of a worker's shadow cache.
func (c Config) shadowBlocks(size CacheSize, getsText bool) int {
	if c.ShadowBlocks > 0 {
		return c.ShadowBlocks
	}
	blocks := size.tokens() / c.BlockSize
	if getsText {
		blocks += blocks / 2 // plain words take some 6 bytes a token, and so count as more tokens than they are
	}
	if !size.isKnown() {
		return max(blocks, unknownTokens/max(c.BlockSize, fineBlockSize))
	}
	return max(blocks, 1)
}

// An indexer is a policy whose router keeps its approximate index by rules of its own, and not as large as the worker's cache.
type indexer interface {
	// capacity returns the most tokens that it remembers of a worker.
	capacity(CacheSize) int
	// forget drops from the workers' shadow caches what that router would have dropped by now.
	forget(workers []*worker, now time.Time)
}

// A blockIndexer is an indexer whose options say how it cuts a prompt.
type blockIndexer interface {
	// blockLength is in tokens, and overrides the blockSize in the list of policies.
	blockLength() int
	// indexedTokens returns how much of a prompt it remembers.
	indexedTokens() int
}

func (r *Router) sizeShadows() {
	for _, w := range r.workers {
		p := &r.pools[w.server.Role]
		w.ShadowBlocks = r.config.shadowBlocks(p.assumedSize(w), r.getsText)
		if own, ok := p.policy.(indexer); ok && r.config.ShadowBlocks == 0 {
			w.ShadowBlocks = max(1, own.capacity(w.server.Cache)/r.config.BlockSize)
		}
		if own, ok := p.policy.(blockIndexer); ok {
			w.promptBlocks = own.indexedTokens() / r.config.BlockSize
		}
		w.shadow.trim(w.ShadowBlocks)
	}
}

// notePrompt adds a prompt that was sent to a worker to its shadow cache.
func (w *worker) notePrompt(prompt Prompt, now time.Time) {
	if w.promptBlocks > 0 {
		prompt.Blocks = prompt.Blocks[:min(len(prompt.Blocks), w.promptBlocks)]
	}
	w.shadow.add(prompt.Blocks, now)
	w.shadow.trim(w.ShadowBlocks)
}

// state returns the worker as the breakdown shows it.
func (w *worker) state() schema.WorkerState {
	state := w.WorkerState
	state.CachedBlocks = w.shadow.blocks
	return state
}
