package warning

import (
	"fmt"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/internal/wire"
)

func (f *facts) cachedTokensMissing() string {
	steady, hits := &f.Windows.Steady, f.analysis.HitRatio
	advice := wire.Server(f.Run.Settings.Dialect).CacheReportAdvice()
	if f.Run.IsRealTraffic() {
		advice = "Start vLLM with --enable-prompt-tokens-details, or SGLang with --enable-cache-report."
	}
	switch {
	case f.Completed.Steady == 0 || stats.Or(f.analysis.CacheSource, "") == analysis.FromBreakdown:
		return ""
	case f.Cache.MissingCounts > 0:
		return fmt.Sprintf("The count of cached tokens is missing from %s of %s answers, though others have an explicit 0, so the hit ratio covers only the answers that have it. A gateway may be dropping the count.",
			units.Count(f.Cache.MissingCounts), units.Count(f.Completed.Steady))
	case steady.TotalCachedTokens != nil:
		return ""
	case hits != nil:
		return fmt.Sprintf("The answers have no count of cached tokens, so the hit ratio of %s is by the workers' counters, which include any other client, and the run cannot show where reuse was lost. %s",
			units.Percent(*hits), advice)
	}
	return "The server reported no cached tokens, so the hit ratio is unknown. " + advice
}

func (f *facts) cachedAboveExpected() string {
	const (
		warm    = "the cache was warm from a run with the same --salt"
		causes  = "Either " + warm + ", or a decode worker counts transferred tokens as cached. With the proxy's breakdown or a --scrape of the prefill workers, the analysis takes the hits from those."
		resent  = "Retries hit what their failed attempts had prefilled, so the hit ratio overstates the reuse between turns."
		tooMany = "The server reported %.0f%% of prompt tokens as cached, but this run can explain only %.0f%%. %s"
	)
	steady, c, hits := &f.Windows.Steady, &f.Cache, f.analysis.HitRatio
	if c.Input == 0 {
		return ""
	}
	cached, possible := float64(c.Cached)/float64(c.Input), float64(c.Possible)/float64(c.Input)
	describe := func(hitRatio float64, cause string) string {
		if c.RetriesExplain(hitRatio) {
			cause = resent
		}
		return fmt.Sprintf(tooMany, 100*hitRatio, 100*possible, cause)
	}
	switch {
	// Where the prefill workers tell the hits, what the decode workers say does not matter.
	case hits != nil && f.analysis.Disaggregated:
		if c.CannotExplain(*hits) {
			return describe(*hits, "Perhaps "+warm+".")
		}
	case c.AbovePrompt && steady.PrefixCacheHitRatio == nil:
		return "The server called more tokens cached than a prompt had, so its count of the prompt must leave them out. Its usage gives no hit ratio, and the input tokens are too few. Use --scrape."
	case c.NewPromptsCached() && hits != nil:
		return fmt.Sprintf("Even new prompts came back as cached, so the hit ratio of %s is by the workers' counters. Either %s, or this is a disaggregated cluster: then give each --scrape its role.", units.Percent(*hits), warm)
	case c.NewPromptsCached():
		return "Even new prompts came back as cached, so the server's count says nothing of reuse and the hit ratio is left out. " + causes
	case c.CannotExplain(cached):
		return describe(cached, causes)
	}
	return ""
}
