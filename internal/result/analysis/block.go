package analysis

import (
	"math"

	"github.com/turnload/turnload/internal/stats"
)

// DefaultEngineBlock is vLLM's block size in tokens.
const DefaultEngineBlock = 16

// A BlockSource says how the engine's block is known.
type BlockSource string

// The sources, the best first.
const (
	BlockGiven     BlockSource = "flag"
	BlockByHits    BlockSource = "hits" // only where they contradict the others
	BlockByMetrics BlockSource = "metrics"
	BlockAssumed   BlockSource = "default"
)

func (a *analyzer) findEngineBlock(given int) {
	a.EngineBlock, a.EngineBlockSource = DefaultEngineBlock, BlockAssumed
	stated := 0.0
	for _, server := range a.promptReaders() {
		stated = max(stated, server.block)
	}
	if stated >= 1 {
		a.EngineBlock, a.EngineBlockSource = int(min(stated, maxTokens)), BlockByMetrics
	}
	if shown := a.blockByHits(); shown > 0 {
		a.EngineBlock, a.EngineBlockSource = shown, BlockByHits
	}
	if given > 0 {
		a.EngineBlock, a.EngineBlockSource = given, BlockGiven
	}
	a.DropsLastBlock = a.dropsLastBlock()
}

// blockByHits returns the divisor of all hits, if they show that it is the
// block rather than EngineBlock, and else 0.
func (a *analyzer) blockByHits() int {
	divisor := int32(0)
	for _, r := range a.Requests {
		// A prompt that is cached whole has its last token computed again.
		if a.HitKnown(r) && r.Cached < r.Input-1 {
			divisor = stats.GCD(divisor, r.Cached)
		}
	}
	// A trace's own blocks give hits a divisor too. Only those that were cut
	// down to it are evidence, and each length once.
	lengths := make(map[int32]bool)
	for _, r := range a.Requests {
		if short := r.Expected - r.Cached; a.HitKnown(r) && r.Cached > 0 && short > 0 && short < divisor {
			lengths[r.Cached] = true
		}
	}
	block := max(a.EngineBlock, DefaultEngineBlock)
	switch {
	case int(divisor) < DefaultEngineBlock || int(divisor) == a.EngineBlock:
		return 0
	case int(divisor) < block && a.EngineBlockSource == BlockByMetrics:
		return int(divisor)
	// The chance that so many multiples of the block have this divisor must be small.
	case math.Pow(float64(block)/float64(divisor), float64(len(lengths)-1)) < 0.01 && len(lengths) > 1:
		return int(divisor)
	}
	return 0
}

// dropsLastBlock finds an engine whose best hits all end a block early, as
// vLLM's do under EAGLE and MTP speculation.
func (a *analyzer) dropsLastBlock() bool {
	// In a disaggregated cluster, a short reply may be just what is missing.
	if a.Disaggregated || a.EngineBlock < DefaultEngineBlock {
		return false
	}
	whole, oneShort := 0, 0
	for _, r := range a.Requests {
		switch short := int(r.Expected - r.Cached); {
		case !a.HitKnown(r) || r.Cached == 0 || short < 0:
		case short < a.EngineBlock:
			whole++
		case short < 2*a.EngineBlock:
			oneShort++
		}
	}
	return oneShort >= 20 && stats.Or(stats.Ratio(whole, oneShort), 0) < 0.02
}

// isRounding reports whether an engine that had so many tokens would report
// this hit. It never has the last one, so a whole block goes if that ends one.
func (a *analyzer) isRounding(cached, had int32) bool {
	block, short := a.EngineBlock, int(had-cached)
	// The expected length of a chat prompt is no more exact than this.
	if a.EngineBlockSource != BlockGiven {
		block = max(block, DefaultEngineBlock)
	}
	if a.DropsLastBlock {
		short -= block
	}
	return short < block || short == block && int(had)%block == 0
}
