package sim

import (
	"bytes"
	"fmt"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/cluster/engine"
)

// stats are what a worker counts beside its engine's totals. Times are in
// seconds on the engine's clock.
type stats struct {
	promptTokens, cachedTokens, generatedTokens int64
	finished, aborted, failed                   int64
	queue, firstToken, interToken, latency      histogram
	lateness                                    histogram // of each step's end, in real time
}

func newStats() stats {
	latencies := func() histogram { return newHistogram(0.001, 1000, 2) }
	return stats{queue: latencies(), firstToken: latencies(), interToken: latencies(), latency: latencies(), lateness: newLateness()}
}

func newLateness() histogram { return newHistogram(1e-5, 1000, 1.02) }

// countToken counts the token that r got at clock, having got the one before at previous.
func (s *stats) countToken(r *engine.Request, previous, clock time.Duration) {
	s.generatedTokens++
	if r.Generated == 1 {
		s.promptTokens += int64(r.Prompt)
		s.cachedTokens += int64(r.Cached)
		s.queue.observe((r.Started - r.Arrival).Seconds())
		s.firstToken.observe((clock - r.Arrival).Seconds())
	} else {
		s.interToken.observe((clock - previous).Seconds())
	}
	if r.Finished() {
		s.finished++
		s.latency.observe((clock - r.Arrival).Seconds())
	}
}

// metrics returns the worker's series under vLLM's names.
func (a *api) metrics() []byte {
	a.worker.mu.Lock()
	defer a.worker.mu.Unlock()
	status, stats, config := a.worker.engine.Status(), &a.worker.stats, a.config.Simulator.Engine
	model := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(a.config.Simulator.Model)
	p := &page{labels: `engine="0",model_name="` + model + `"`}

	p.gauge("vllm:num_requests_running", "Requests in the running batch.", float64(len(status.Running)))
	p.gauge("vllm:num_requests_waiting", "Requests that wait for their turn or their KV.", float64(status.Waiting))
	p.gauge("vllm:kv_cache_usage_perc", "Share of the KV pool that requests hold, from 0 to 1.", 1-float64(status.FreeBlocks)/float64(status.Blocks))
	p.family("vllm:cache_config_info", "gauge", "The KV pool's settings.")
	p.sample("", fmt.Sprintf(`,block_size="%d",num_gpu_blocks="%d"`, config.BlockTokens(), config.Blocks), 1)
	p.counter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache.", status.Queries)
	p.counter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache.", status.Hits)
	p.counter("vllm:external_prefix_cache_queries_total", "Tokens asked of the store or a prefill worker.", status.ExternalQueries)
	p.counter("vllm:external_prefix_cache_hits_total", "Tokens found there.", status.ExternalHits)
	p.counter("vllm:num_preemptions_total", "Requests preempted for want of blocks.", status.Preemptions)
	p.counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.", stats.promptTokens)
	p.counter("vllm:prompt_tokens_cached_total", "Prompt tokens that were not computed here.", stats.cachedTokens)
	p.counter("vllm:generation_tokens_total", "Generated tokens.", stats.generatedTokens)
	p.family("vllm:request_success_total", "counter", "Requests that have ended.")
	p.sample("", `,finished_reason="length"`, float64(stats.finished))
	p.sample("", `,finished_reason="abort"`, float64(stats.aborted))
	p.sample("", `,finished_reason="error"`, float64(stats.failed))
	p.histogram("vllm:request_queue_time_seconds", "From arrival to the first step.", &stats.queue)
	p.histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.", &stats.firstToken)
	p.histogram("vllm:inter_token_latency_seconds", "From token to token.", &stats.interToken)
	p.histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.", &stats.latency)
	p.gauge("turnload_sim_step_lateness_p99_seconds", "How late the host has ended the simulated steps.", stats.lateness.quantile(0.99))

	if a.config.Split() || status.Imports > 0 {
		p.histogram("vllm:nixl_bytes_transferred", "Bytes received from prefill workers.",
			&histogram{total: status.Imports, sum: float64(status.ImportedBytes)})
	}
	if a.config.Simulator.StoreBlocks > 0 {
		p.storeLoads("vllm:mooncake_store_operation_total", "Loads from the store.", status.Loads, status.FailedLoads)
		p.storeLoads("vllm:mooncake_store_operation_failed_keys_total", "Objects that the store did not find.", 0, status.FailedKeys)
	}
	return p.Bytes()
}

// A page is metrics in Prometheus's text format.
type page struct {
	bytes.Buffer
	labels string // of every sample
	name   string // of the present family
}

func (p *page) family(name, kind, help string) {
	p.name = name
	fmt.Fprintf(p, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, help, kind)
}

func (p *page) sample(suffix, moreLabels string, value float64) {
	fmt.Fprintf(p, "%s%s{%s%s} %v\n", p.name, suffix, p.labels, moreLabels, value)
}

func (p *page) gauge(name, help string, value float64) {
	p.family(name, "gauge", help)
	p.sample("", "", value)
}

func (p *page) counter(name, help string, value int64) {
	p.family(name, "counter", help)
	p.sample("", "", float64(value))
}

func (p *page) storeLoads(name, help string, ok, failed int64) {
	p.family(name, "counter", help)
	p.sample("", `,operation="load_get",status="ok"`, float64(ok))
	p.sample("", `,operation="load_get",status="partial_failure"`, float64(failed))
}

func (p *page) histogram(name, help string, h *histogram) {
	p.family(name, "histogram", help)
	var seen int64
	for i, bound := range h.bounds {
		seen += h.counts[i]
		p.sample("_bucket", fmt.Sprintf(`,le="%v"`, bound), float64(seen))
	}
	p.sample("_bucket", `,le="+Inf"`, float64(h.total))
	p.sample("_sum", "", h.sum)
	p.sample("_count", "", float64(h.total))
}
