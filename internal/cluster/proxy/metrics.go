package proxy

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/turnload/turnload/internal/wire/serve"
)

const metricPrefix = "turnload_proxy_"

// serveMetrics answers in Prometheus's text format.
func (p *proxy) serveMetrics(call *serve.Call) {
	var page bytes.Buffer
	decisions, outcomes := p.breakdown.counts()
	writeCounts(&page, "requests_total", "Routed requests that have ended.", "outcome", outcomes)
	writeCounts(&page, "decisions_total", "Routing decisions.", "decision", decisions)

	accounts := p.cluster.accounts()
	perWorker := func(name, kind, help string, value func(account) int) {
		writeHeading(&page, name, kind, help)
		for _, a := range accounts {
			fmt.Fprintf(&page, "%s%s{idx=\"%d\",url=%q} %d\n", metricPrefix, name, a.Index, a.URL, value(a))
		}
	}
	perWorker("worker_up", "gauge", "0 while the worker is passed over.", func(a account) int {
		if a.Down {
			return 0
		}
		return 1
	})
	perWorker("worker_num_requests", "gauge", "Requests in flight.", func(a account) int { return a.NumRequests })
	perWorker("worker_ongoing_tokens", "gauge", "Prompt tokens in flight.", func(a account) int { return a.OngoingTokens })
	perWorker("worker_pending_prefill_tokens", "gauge", "Uncached prompt tokens of requests without a first token.",
		func(a account) int { return a.PendingPrefillTokens })
	perWorker("worker_cached_blocks", "gauge", "Blocks in the shadow cache.", func(a account) int { return a.CachedBlocks })
	perWorker("worker_routed_total", "counter", "Requests routed here.", func(a account) int { return a.routed })
	perWorker("worker_prompt_tokens_total", "counter", "Prompt tokens routed here.", func(a account) int { return a.promptTokens })
	perWorker("worker_shadow_hit_tokens_total", "counter", "Prompt tokens that the shadow cache held.",
		func(a account) int { return a.hitTokens })
	call.Send(http.StatusOK, "text/plain; version=0.0.4; charset=utf-8", page.Bytes())
}

func writeHeading(page *bytes.Buffer, name, kind, help string) {
	fmt.Fprintf(page, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n", metricPrefix+name, help, kind)
}

func writeCounts[Label ~string](page *bytes.Buffer, name, help, label string, counts map[Label]int) {
	writeHeading(page, name, "counter", help)
	for _, value := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(page, "%s%s{%s=%q} %d\n", metricPrefix, name, label, value, counts[value])
	}
}
