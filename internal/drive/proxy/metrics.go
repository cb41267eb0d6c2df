package proxy

import (
	"strconv"

	"github.com/turnload/turnload/internal/wire/serve"
)

const metricPrefix = "turnload_proxy_"

func (p *Proxy) serveMetrics(call *serve.Call) {
	var page serve.Metrics
	for _, w := range p.router.Workers() {
		labels := serve.Labels{"idx": strconv.Itoa(w.Index), "url": w.URL}
		if w.Rank != nil {
			labels["dp_rank"] = strconv.Itoa(*w.Rank)
		}
		gauge := func(name, help string, value int) { page.Gauge(metricPrefix+name, help, float64(value), labels) }
		counter := func(name, help string, value int) { page.Counter(metricPrefix+name, help, float64(value), labels) }
		up := 1
		if w.Down {
			up = 0
		}
		gauge("worker_up", "0 while the worker is down.", up)
		gauge("worker_num_requests", "Requests in flight.", w.NumRequests)
		gauge("worker_ongoing_tokens", "Prompt tokens in flight.", w.OngoingTokens)
		gauge("worker_pending_prefill_tokens", "Uncached prompt tokens of requests without a first token.", w.PendingPrefillTokens)
		gauge("worker_cached_blocks", "Blocks in the shadow cache.", w.CachedBlocks)
		gauge("worker_shadow_blocks", "Blocks that the shadow cache has room for.", w.ShadowBlocks)
		counter("worker_routed_total", "Requests routed here.", w.Routed)
		counter("worker_prompt_tokens_total", "Prompt tokens routed here.", w.PromptTokens)
		counter("worker_shadow_hit_tokens_total", "Prompt tokens that the shadow cache held.", w.HitTokens)
	}
	call.SendMetrics(&page, p.breakdown.decisions, p.breakdown.outcomes)
}
