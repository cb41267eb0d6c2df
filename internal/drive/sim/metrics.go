package sim

import (
	"slices"
	"strconv"
	"time"

	dto "github.com/prometheus/client_model/go"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/wire/serve"
)

// newLatencies returns histograms with vLLM's names and buckets.
func newLatencies(labels serve.Labels) [worker.LatencyCount]prometheus.Histogram {
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets, ConstLabels: labels})
	}
	firstToken := []float64{0.001, 0.005, 0.01, 0.02, 0.04, 0.06, 0.08, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80, 160, 640, 2560}
	interToken := []float64{0.01, 0.025, 0.05, 0.075, 0.1, 0.15, 0.2, 0.3, 0.4, 0.5, 0.75, 1, 2.5, 5, 7.5, 10, 20, 40, 80}
	phase := []float64{0.3, 0.5, 0.8, 1, 1.5, 2, 2.5, 5, 10, 15, 20, 30, 40, 50, 60, 120, 240, 480, 960, 1920, 7680}
	return [...]prometheus.Histogram{
		worker.TTFT:       histogram("vllm:time_to_first_token_seconds", "From arrival to the first token.", firstToken),
		worker.InterToken: histogram("vllm:inter_token_latency_seconds", "From token to token.", interToken),
		worker.Queue:      histogram("vllm:request_queue_time_seconds", "From arrival to the first step.", phase),
		worker.Prefill:    histogram("vllm:request_prefill_time_seconds", "From the first step to the first token.", phase),
		worker.Decode:     histogram("vllm:request_decode_time_seconds", "From the first token to the last.", phase),
		worker.EndToEnd:   histogram("vllm:e2e_request_latency_seconds", "From arrival to the last token.", phase),
	}
}

// metrics returns every rank's series under vLLM's names.
func (a *api) metrics() (m serve.Metrics) {
	for _, r := range a.ranks {
		m.Gauge("turnload_sim_step_lateness_p99_seconds", "How late the host has ended the simulated steps.", reportOf(r).LatenessP99, r.labels)
		r.addMetrics(&m, &a.config.Config)
	}
	// A router hides /v1/models, so this is how a scraper knows the simulator.
	m.Gauge("turnload_sim_time_scale", "What every simulated time is multiplied by.", a.config.Simulator.Engine.Cost.Scale)
	m.Gauge("turnload_sim_worker_info", "What the simulated worker's speed rests on, as JSON.", 1, serve.Labels{"basis": string(a.config.Simulator.Basis().Public())})
	return m
}

func (r *rank) addMetrics(m *serve.Metrics, c *cluster.Config) {
	r.mu.Lock()
	defer r.mu.Unlock()
	status, config, labels := r.worker.Counters(), c.Simulator, r.labels
	status.Status = r.worker.Gauges(time.Since(r.worker.Origin))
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
	counter("vllm:num_preemptions_total", "Requests preempted because the pool was full.", status.Preemptions, nil)
	counter("vllm:prompt_tokens_total", "Prompt tokens, cached or not.", status.PromptTokens, nil)
	counter("vllm:prompt_tokens_cached_total", "Prompt tokens that were not computed here.", status.CachedTokens, nil)
	cachedIn := func(source string, tokens int64) {
		counter("vllm:prompt_tokens_cached_by_source_total", "Cached prompt tokens, by where they were cached.", tokens, serve.Labels{"source": source})
	}
	onDevice := status.CachedTokens
	for source, tokens := range status.Loaded {
		cachedIn(string(source), tokens)
		onDevice -= tokens
	}
	cachedIn("device", onDevice)
	counter("vllm:generation_tokens_total", "Generated tokens.", status.GeneratedTokens, nil)
	if config.Engine.Drafts > 0 {
		counter("vllm:spec_decode_num_drafts_total", "Decodes that checked drafts.", status.Checks, nil)
		counter("vllm:spec_decode_num_draft_tokens_total", "Draft tokens that were checked.", status.Drafts, nil)
		counter("vllm:spec_decode_num_accepted_tokens_total", "Draft tokens that were accepted.", status.AcceptedDrafts, nil)
	}
	ended := func(reason string, count int64) {
		counter("vllm:request_success_total", "Requests that have ended.", count, serve.Labels{"finished_reason": reason})
	}
	ended("length", status.Finished)
	ended("abort", status.Aborted)
	ended("error", status.Failed)
	for _, histogram := range r.latencies {
		*m = append(*m, histogram)
	}
	if c.Disaggregated() || status.Imports > 0 {
		received := prometheus.NewDesc("vllm:nixl_bytes_transferred", "Bytes received from prefill workers.", nil, labels)
		*m = append(*m, prometheus.MustNewConstHistogram(received, uint64(status.Imports), float64(status.ImportedBytes), nil))
	}
	if config.StoreBlocks > 0 {
		loads := func(result string, count, failedKeys int64) {
			more := serve.Labels{"operation": "load_get", "status": result}
			counter("vllm:mooncake_store_operation_total", "Loads from the store.", count, more)
			counter("vllm:mooncake_store_operation_failed_keys_total", "Objects that the store did not find.", failedKeys, more)
		}
		loads("ok", status.Loads, 0)
		loads("partial_failure", status.FailedLoads, status.FailedLoads)
	}
}

// A Report tells how well the host kept the simulated pace.
type Report struct {
	Steps int64 `json:"steps"`
	// LatenessP99 is how long after its deadline a step ended, in seconds.
	LatenessP99 float64 `json:"lateness_p99_s"`
}

// latenessBuckets are 2% apart, from 10 µs to 1,000 s.
const latenessBuckets = 931

// newLateness returns a histogram of how late steps end. Only its p99 is shown.
func newLateness() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: "lateness", Buckets: prometheus.ExponentialBuckets(1e-5, 1.02, latenessBuckets)})
}

// reportOf returns the report on some ranks. Its p99 is up to 2% too high.
func reportOf(ranks ...*rank) (report Report) {
	var within, bounds [latenessBuckets]float64
	for _, r := range ranks {
		var sample dto.Metric
		_ = r.lateness.Write(&sample) // a histogram always can
		report.Steps += int64(sample.Histogram.GetSampleCount())
		for i, bucket := range sample.Histogram.Bucket {
			within[i] += float64(bucket.GetCumulativeCount())
			bounds[i] = bucket.GetUpperBound()
		}
	}
	if report.Steps > 0 {
		i, _ := slices.BinarySearch(within[:latenessBuckets-1], 0.99*float64(report.Steps))
		report.LatenessP99 = bounds[i]
	}
	return report
}
