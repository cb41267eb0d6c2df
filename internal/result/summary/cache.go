package summary

import (
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// CacheCounts compares what the server says it had cached with what it can
// have had. That is more than the expected figure: a prefix that sessions share
// may be cached by a request still in prefill, or by another shard.
type CacheCounts struct {
	Input, Cached, Possible int64
	// resent is the rest of the retries' prompts, which a failed attempt may have prefilled without sending a token.
	resent int64
	// MissingCounts are answers without a count, from a server that reports a count of 0.
	MissingCounts int
	// AbovePrompt reports that an answer called more tokens cached than its prompt had.
	AbovePrompt bool
	// newPrompts have a sizeable part that no other request holds.
	newPrompts, newPromptsHit int
}

func (c *CacheCounts) add(r *metrics.Record) {
	input, cached := r.InputTokens(), stats.Or(r.CachedTokens, 0)
	possible := max(stats.Or(r.ExpectedCachedTokens, 0), r.SharedPrefixTokens)
	c.Input += int64(input)
	c.Cached += int64(cached)
	c.Possible += int64(possible)
	if r.IsRetry() {
		c.resent += int64(max(0, input-possible))
		return
	}
	// Engines round a hit down to a block, most often of 16 tokens.
	const block = 16
	if fresh := input - possible; fresh > 2*block {
		c.newPrompts++
		countIf(&c.newPromptsHit, input-cached <= max(block, fresh/10))
	}
}

// NewPromptsCached reports counts that say nothing of reuse, as those of a decode worker.
func (c *CacheCounts) NewPromptsCached() bool {
	return c.newPrompts > 0 && 10*c.newPromptsHit >= 9*c.newPrompts
}

// CannotExplain reports a hit ratio that is well above what the run's own requests can have cached.
func (c *CacheCounts) CannotExplain(hitRatio float64) bool { return c.wellAbove(hitRatio, c.Possible) }

// RetriesExplain reports such a hit ratio that retries can have caused, by hitting what their failed attempts left.
func (c *CacheCounts) RetriesExplain(hitRatio float64) bool {
	return c.CannotExplain(hitRatio) && !c.wellAbove(hitRatio, c.Possible+c.resent)
}

func (c *CacheCounts) wellAbove(hitRatio float64, tokens int64) bool {
	const margin = 0.05
	return c.Input > 0 && hitRatio > float64(tokens)/float64(c.Input)+margin
}

// A cacheTally counts the steady successes twice, since only the whole run shows whether a missing count means 0.
type cacheTally struct {
	missingAsZero, reported CacheCounts
	impossible              int
	abovePrompt             bool
}

func (t *cacheTally) add(r *metrics.Record) {
	if r.Window != metrics.Steady {
		return
	}
	if r.CachedKnown(false) {
		t.missingAsZero.add(r)
	} else {
		t.impossible++
	}
	if r.CachedTokens != nil {
		t.reported.add(r)
		t.abovePrompt = t.abovePrompt || *r.CachedTokens > r.InputTokens()
	}
}

func (t *Fold) describeCache() {
	t.Cache = t.cache.missingAsZero
	if missing := t.Windows.Steady.UnknownCachedCount - t.cache.impossible; missing > 0 {
		t.Cache = t.cache.reported
		t.Cache.MissingCounts = missing
	}
	t.Cache.AbovePrompt = t.cache.abovePrompt
	if t.Cache.NewPromptsCached() {
		t.Windows.Warmup.PrefixCacheHitRatio, t.Windows.Steady.PrefixCacheHitRatio, t.Windows.Drain.PrefixCacheHitRatio = nil, nil, nil
		for i := range t.Stages {
			t.Stages[i].PrefixCacheHitRatio = nil
		}
	}
}
