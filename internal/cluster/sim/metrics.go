package sim

import (
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/cluster/engine"
	"github.com/turnload/turnload/internal/wire/serve"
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
func (a *api) metrics() *serve.Metrics {
	a.worker.mu.Lock()
	defer a.worker.mu.Unlock()
	status, stats, config := a.worker.engine.Status(), &a.worker.stats, a.config.Simulator
	m, labels := new(serve.Metrics), serve.Labels{"engine": "0", "model_name": config.Model}
	gauge := func(name, help string, value float64, more serve.Labels) { m.Gauge(name, help, value, labels, more) }
	counter := func(name, help string, value int64, more serve.Labels) {
		m.Counter(name, help, float64(value), labels, more)
	}

	gauge("vllm:num_requests_running", "Requests in the running batch.", float64(len(status.Running)), nil)
	gauge("vllm:num_requests_waiting", "Requests that wait for their turn or their KV.", float64(status.Waiting), nil)
	gauge("vllm:kv_cache_usage_perc", "Share of the KV pool that requests hold, from 0 to 1.", 1-float64(status.FreeBlocks)/float64(status.Blocks), nil)
	gauge("vllm:cache_config_info", "The KV pool's settings.", 1,
		serve.Labels{"block_size": strconv.Itoa(config.Engine.BlockTokens()), "num_gpu_blocks": strconv.Itoa(config.Engine.Blocks)})
	counter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache.", status.Queries, nil)
	counter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache.", status.Hits, nil)
	counter("vllm:external_prefix_cache_queries_total", "Tokens asked of the store or a prefill worker.", status.ExternalQueries, nil)
	counter("vllm:external_prefix_cache_hits_total", "Tokens found there.", status.ExternalHits, nil)
	counter("vllm:num_preemptions_total", "Requests preempted for want of blocks.", status.Preemptions, nil)
	counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.", stats.promptTokens, nil)
	counter("vllm:prompt_tokens_cached_total", "Prompt tokens that were not computed here.", stats.cachedTokens, nil)
	counter("vllm:generation_tokens_total", "Generated tokens.", stats.generatedTokens, nil)
	ended := func(reason string, count int64) {
		counter("vllm:request_success_total", "Requests that have ended.", count, serve.Labels{"finished_reason": reason})
	}
	ended("length", stats.finished)
	ended("abort", stats.aborted)
	ended("error", stats.failed)
	m.Histogram("vllm:request_queue_time_seconds", "From arrival to the first step.", stats.queue.Histogram, labels)
	m.Histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.", stats.firstToken.Histogram, labels)
	m.Histogram("vllm:inter_token_latency_seconds", "From token to token.", stats.interToken.Histogram, labels)
	m.Histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.", stats.latency.Histogram, labels)
	gauge("turnload_sim_step_lateness_p99_seconds", "How late the host has ended the simulated steps.", stats.lateness.quantile(0.99), nil)

	if a.config.Split() || status.Imports > 0 {
		m.Histogram("vllm:nixl_bytes_transferred", "Bytes received from prefill workers.",
			serve.Histogram{Count: status.Imports, Sum: float64(status.ImportedBytes)}, labels)
	}
	if config.StoreBlocks > 0 {
		loads := func(result string, count, failedKeys int64) {
			more := serve.Labels{"operation": "load_get", "status": result}
			counter("vllm:mooncake_store_operation_total", "Loads from the store.", count, more)
			counter("vllm:mooncake_store_operation_failed_keys_total", "Objects that the store did not find.", failedKeys, more)
		}
		loads("ok", status.Loads, 0)
		loads("partial_failure", status.FailedLoads, status.FailedKeys)
	}
	return m
}
