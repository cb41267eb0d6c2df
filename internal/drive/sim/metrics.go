package sim

import (
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/wire/serve"
)

// stats are what a worker counts beside its engine's totals. Times are in
// seconds on the engine's clock.
type stats struct {
	promptTokens, cachedTokens, generatedTokens int64
	hostTokens, remoteTokens                    int64 // the parts of cachedTokens from outside the pool
	finished, aborted, failed                   int64
	firstToken, interToken                      histogram
	queue, prefill, decode, latency             histogram // of requests that have finished
	lateness                                    histogram // of each step's end, in real time
}

// newStats returns histograms with vLLM's bounds.
func newStats() stats {
	phase := func() histogram {
		return newHistogram(0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680)
	}
	return stats{
		firstToken: newHistogram(0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560),
		interToken: newHistogram(0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80),
		queue:      phase(), prefill: phase(), decode: phase(), latency: phase(), lateness: newLateness(),
	}
}

// tokenTimes are when a request got its first token and its latest.
type tokenTimes struct{ first, last time.Duration }

// countToken counts the token that r got at clock.
func (s *stats) countToken(r *engine.Request, times *tokenTimes, clock time.Duration) {
	s.generatedTokens++
	if r.Generated == 1 {
		times.first = clock
		s.promptTokens += int64(r.Prompt)
		s.cachedTokens += int64(r.Cached)
		if r.FromHost {
			s.hostTokens += int64(r.Loaded)
		} else {
			s.remoteTokens += int64(r.Loaded)
		}
		s.firstToken.observe((clock - r.Arrival).Seconds())
	} else {
		s.interToken.observe((clock - times.last).Seconds())
	}
	times.last = clock
	if r.Finished() {
		s.finished++
		s.queue.observe((r.Started - r.Queued).Seconds())
		s.prefill.observe((times.first - r.Started).Seconds())
		s.decode.observe((clock - times.first).Seconds())
		s.latency.observe((clock - r.Arrival).Seconds())
	}
}

// metrics returns every rank's series under vLLM's names.
func (a *api) metrics() *serve.Metrics {
	m := new(serve.Metrics)
	for rank, w := range a.ranks {
		w.addMetrics(m, &a.config.Config, rank)
	}
	// A router hides /v1/models, so this is how a scraper knows the simulator.
	m.Gauge("turnload_sim_time_scale", "What every simulated time is multiplied by.", a.config.Simulator.Engine.Cost.Scale)
	return m
}

func (w *simEngine) addMetrics(m *serve.Metrics, c *cluster.Config, rank int) {
	w.mu.Lock()
	defer w.mu.Unlock()
	status, stats, config := w.engine.Status(), &w.stats, c.Simulator
	labels := serve.Labels{"engine": strconv.Itoa(rank), "model_name": config.Model}
	gauge := func(name, help string, value float64, more serve.Labels) { m.Gauge(name, help, value, labels, more) }
	counter := func(name, help string, value int64, more serve.Labels) {
		m.Counter(name, help, float64(value), labels, more)
	}

	gauge("vllm:num_requests_running", "Requests in the running batch.", float64(len(status.Running)), nil)
	gauge("vllm:num_requests_waiting", "Requests that wait for their turn or their KV.", float64(status.Waiting), nil)
	gauge("vllm:kv_cache_usage_perc", "Share of the KV pool that requests hold, from 0 to 1.", status.Usage(), nil)
	gauge("vllm:cache_config_info", "The KV pool's settings.", 1, serve.Labels{
		"block_size":           strconv.Itoa(config.Engine.BlockTokens()),
		"kv_cache_size_tokens": strconv.Itoa(config.Engine.PoolTokens()),
		"num_gpu_blocks":       strconv.Itoa(config.Engine.Blocks * config.Ranks), // vLLM gives every rank the sum
	})
	if tokens := config.Engine.HostTokens(); tokens > 0 {
		gauge("vllm:kv_offload_config_info", "The size of host memory.", 1, serve.Labels{"cpu_kv_cache_size_tokens": strconv.Itoa(tokens)})
	}
	counter("vllm:prefix_cache_queries_total", "Tokens looked up in the prefix cache.", status.Queries, nil)
	counter("vllm:prefix_cache_hits_total", "Tokens found in the prefix cache.", status.Hits, nil)
	counter("vllm:external_prefix_cache_queries_total", "Tokens asked of host memory, the store or a prefill worker.", status.ExternalQueries, nil)
	counter("vllm:external_prefix_cache_hits_total", "Tokens found there.", status.ExternalHits, nil)
	counter("vllm:num_preemptions_total", "Requests preempted for want of blocks.", status.Preemptions, nil)
	counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.", stats.promptTokens, nil)
	counter("vllm:prompt_tokens_cached_total", "Prompt tokens that were not computed here.", stats.cachedTokens, nil)
	cachedIn := func(source string, tokens int64) {
		counter("vllm:prompt_tokens_cached_by_source_total", "Cached prompt tokens, by where they lay.", tokens, serve.Labels{"source": source})
	}
	cachedIn("device", stats.cachedTokens-stats.hostTokens-stats.remoteTokens)
	cachedIn("host", stats.hostTokens)
	cachedIn("external_unspecified", stats.remoteTokens)
	counter("vllm:generation_tokens_total", "Generated tokens.", stats.generatedTokens, nil)
	ended := func(reason string, count int64) {
		counter("vllm:request_success_total", "Requests that have ended.", count, serve.Labels{"finished_reason": reason})
	}
	ended("length", stats.finished)
	ended("abort", stats.aborted)
	ended("error", stats.failed)
	m.Histogram("vllm:request_queue_time_seconds", "From arrival to the first step.", stats.queue.Histogram, labels)
	m.Histogram("vllm:request_prefill_time_seconds", "From the first step to the first token.", stats.prefill.Histogram, labels)
	m.Histogram("vllm:request_decode_time_seconds", "From the first token to the last.", stats.decode.Histogram, labels)
	m.Histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.", stats.firstToken.Histogram, labels)
	m.Histogram("vllm:inter_token_latency_seconds", "From token to token.", stats.interToken.Histogram, labels)
	m.Histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.", stats.latency.Histogram, labels)
	gauge("turnload_sim_step_lateness_p99_seconds", "How late the host has ended the simulated steps.", stats.lateness.quantile(0.99), nil)

	if c.Disaggregated() || status.Imports > 0 {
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
}
