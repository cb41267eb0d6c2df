package proxy

import (
	"maps"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/wire/serve"
)

const metricPrefix = "turnload_proxy_"

func (p *proxy) serveMetrics(call *serve.Call) {
	var page serve.Metrics
	decisions, outcomes := p.breakdown.counts()
	addCounts(&page, "requests_total", "Routed requests that have ended.", "outcome", outcomes)
	addCounts(&page, "decisions_total", "Routing decisions.", "decision", decisions)
	for _, a := range p.router.Workers() {
		labels := serve.Labels{"idx": strconv.Itoa(a.Index), "url": a.URL}
		if a.Rank != nil {
			labels["dp_rank"] = strconv.Itoa(*a.Rank)
		}
		gauge := func(name, help string, value int) { page.Gauge(metricPrefix+name, help, float64(value), labels) }
		counter := func(name, help string, value int) { page.Counter(metricPrefix+name, help, float64(value), labels) }
		up := 1
		if a.Down {
			up = 0
		}
		gauge("worker_up", "0 while the worker is passed over.", up)
		gauge("worker_num_requests", "Requests in flight.", a.NumRequests)
		gauge("worker_ongoing_tokens", "Prompt tokens in flight.", a.OngoingTokens)
		gauge("worker_pending_prefill_tokens", "Uncached prompt tokens of requests without a first token.", a.PendingPrefillTokens)
		gauge("worker_cached_blocks", "Blocks in the shadow cache.", a.CachedBlocks)
		gauge("worker_shadow_blocks", "Blocks that the shadow cache has room for.", a.ShadowBlocks)
		counter("worker_routed_total", "Requests routed here.", a.Routed)
		counter("worker_prompt_tokens_total", "Prompt tokens routed here.", a.PromptTokens)
		counter("worker_shadow_hit_tokens_total", "Prompt tokens that the shadow cache held.", a.HitTokens)
	}
	call.SendMetrics(&page)
}

func addCounts[Value ~string](page *serve.Metrics, name, help, label string, counts map[Value]int) {
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		page.Counter(metricPrefix+name, help, float64(counts[value]), serve.Labels{label: string(value)})
	}
}
