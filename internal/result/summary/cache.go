package summary

import (
	"fmt"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/metrics"
)

// cacheEvidence compares what the server says it had cached with what it can
// have had. That is more than the expected figure: a prefix that sessions share
// may be cached by a request still in prefill, or by another shard.
type cacheEvidence struct {
	input, cached, possible int64
	// newPrompts have a sizeable part that no other request holds.
	newPrompts, newPromptsHit int
}

func (c *cacheEvidence) add(r *metrics.Record) {
	input, cached := r.InputTokens(), stats.Or(r.CachedTokens, 0)
	possible := max(stats.Or(r.ExpectedCachedTokens, 0), r.SharedPrefixTokens)
	c.input += int64(input)
	c.cached += int64(cached)
	c.possible += int64(possible)
	// Engines round a hit down to a block, most often of 16 tokens.
	const block = 16
	if fresh := input - possible; fresh > 2*block {
		c.newPrompts++
		if input-cached <= max(block, fresh/10) {
			c.newPromptsHit++
		}
	}
}

func (c *cacheEvidence) newPromptsCached() bool {
	return c.newPrompts > 0 && 10*c.newPromptsHit >= 9*c.newPrompts
}

// usageEvidence covers the steady successes whose cached tokens are known.
func (e *evidence) usageEvidence(s *Summary) *cacheEvidence {
	if s.Windows.Steady.UnknownCachedCount > e.impossibleCounts {
		return &e.countedCache
	}
	return &e.cache
}

func (e *evidence) cachedTokensMissing(s *Summary) string {
	steady, hits := &s.Windows.Steady, e.explained.HitRatio
	advice := wire.Server(e.run.Settings.Server).CacheReportAdvice()
	switch {
	case s.Completed.Steady == 0 || e.explained.ByPrefillLeg:
		return ""
	case steady.UnknownCachedCount > e.impossibleCounts:
		return fmt.Sprintf("The count of cached tokens is missing from %d of %d answers, though others have an explicit 0, so usage tells the hit ratio of the rest only. A gateway may be dropping the count.",
			steady.UnknownCachedCount-e.impossibleCounts, s.Completed.Steady)
	case steady.TotalCachedTokens != nil:
		return ""
	case hits != nil:
		return fmt.Sprintf("The answers have no count of cached tokens, so the hit ratio of %s is by the workers' counters, which include any other client, and nothing tells where reuse was lost. %s",
			units.Percent(*hits), advice)
	}
	return "The server reported no cached tokens, so the hit ratio is unknown. " + advice
}

func (e *evidence) cachedAboveExpected(s *Summary) string {
	const (
		warm    = "the cache was warm from a run with the same --salt"
		causes  = "Either " + warm + ", or a decode worker counts transferred tokens as cached. The analysis takes hits from the prefill workers where it has the proxy's breakdown or their --scrape."
		tooMany = "The server reported %.0f%% of prompt tokens as cached, but this run can explain only %.0f%%. %s"
		margin  = 0.05
	)
	steady, c, hits := &s.Windows.Steady, e.usageEvidence(s), e.explained.HitRatio
	if c.input == 0 {
		return ""
	}
	cached, possible := float64(c.cached)/float64(c.input), float64(c.possible)/float64(c.input)
	switch {
	// Where the prefill workers tell the hits, what the decode workers say does not matter.
	case hits != nil && e.explained.Split:
		if *hits > possible+margin {
			return fmt.Sprintf(tooMany, 100**hits, 100*possible, "Perhaps "+warm+".")
		}
	case e.cachedAbovePrompt && steady.PrefixCacheHitRatio == nil:
		return "The server called more tokens cached than a prompt had, so its count of the prompt must leave them out. Its usage gives no hit ratio, and the input tokens are too few. Use --scrape."
	case c.newPromptsCached() && hits != nil:
		return fmt.Sprintf("Even new prompts came back as cached, so the hit ratio of %s is by the workers' counters. Either %s, or this is a split cluster: then give each --scrape its role.", units.Percent(*hits), warm)
	case c.newPromptsCached():
		return "Even new prompts came back as cached, so the server's count says nothing of reuse and the hit ratio is left out. " + causes
	case cached > possible+margin:
		return fmt.Sprintf(tooMany, 100*cached, 100*possible, causes)
	}
	return ""
}
