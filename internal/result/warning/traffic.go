package warning

import (
	"fmt"
)

// trafficRules are for real traffic, where there is no plan for the load to fall short of.
func trafficRules() []rule {
	return []rule{
		{WorkerDown, (*facts).workerDown},
		{RecordsUnreadable, (*facts).recordsUnreadable},
		{RequestsFailed, (*facts).requestsFailed},
		{CachedTokensMissing, (*facts).cachedTokensMissing},
		{CachedAboveExpected, (*facts).cachedAboveTraffic},
		{StreamBuffered, (*facts).streamBuffered},
		{FewSamples, (*facts).fewSamples},
	}
}

func (f *facts) cachedAboveTraffic() string {
	switch c := &f.Cache; {
	case c.Input == 0:
	case c.NewPromptsCached():
		return "Even new prompts came back as cached, so the server's count says nothing of reuse and the hit ratio is left out. A decode worker may count transferred tokens as cached."
	case c.CannotExplain(float64(c.Cached) / float64(c.Input)):
		return fmt.Sprintf("The server reported %.0f%% of prompt tokens as cached, but this traffic can explain only %.0f%%, so the server's losses are understated. "+
			"Either other traffic filled its cache, or its chat template needs --system-first or --old-reasoning.",
			100*float64(c.Cached)/float64(c.Input), 100*float64(c.Possible)/float64(c.Input))
	}
	return ""
}
