package scrape

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/stats"
)

// The series that are read, besides those in the lists below.
const (
	vllmCached       = "vllm:prompt_tokens_cached_total"
	vllmPrompt       = "vllm:prompt_tokens_total"
	vllmBySource     = "vllm:prompt_tokens_cached_by_source_total"
	vllmExternalHits = "vllm:external_prefix_cache_hits_total"
	vllmCacheConfig  = "vllm:cache_config_info"
	sglangCached     = "sglang:cached_tokens_total"
	sglangStages     = "sglang:per_stage_req_latency_seconds"
	dynamoActive     = "dynamo_frontend_active_requests"
	dynamoQueued     = "dynamo_frontend_queued_requests"
	processStart     = "process_start_time_seconds"
	simLateness      = "turnload_sim_step_lateness_p99_seconds"
	simWorker        = "turnload_sim_worker_info"
	simTimeScale     = "turnload_sim_time_scale"
)

// The names under which vLLM, SGLang, TensorRT-LLM, Dynamo and llama.cpp export
// each figure. Of several on one page, the first counts.
var (
	hitNames = []string{
		"vllm:prefix_cache_hits_total", sglangCached, "trtllm_prompt_cached_tokens_total", "dynamo_frontend_cached_tokens_sum",
	}
	queryNames = []string{
		"vllm:prefix_cache_queries_total", "sglang:prompt_tokens_total", "trtllm_prompt_tokens_total", "dynamo_frontend_input_sequence_tokens_sum",
	}
	preemptionNames = []string{"vllm:num_preemptions_total", "sglang:num_retracted_requests_total"}
	ttftNames       = []string{
		"vllm:time_to_first_token_seconds", "sglang:time_to_first_token_seconds", "dynamo_frontend_time_to_first_token_seconds",
	}
	queueNames   = []string{"vllm:request_queue_time_seconds", "sglang:queue_time_seconds"}
	prefillNames = []string{"vllm:request_prefill_time_seconds"}
	kvUsageNames = []string{
		"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "trtllm_kv_cache_utilization",
	}
	runningNames = []string{
		"vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running", dynamoActive, "llamacpp:requests_processing",
	}
	waitingNames = []string{
		"vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting",
		dynamoQueued, "dynamo_frontend_router_queue_pending_requests", "llamacpp:requests_deferred",
	}
	blockNames = []string{"sglang:page_size", "dynamo_frontend_model_kv_cache_block_size"}
	poolNames  = []string{"sglang:max_total_num_tokens"}
	// In a disaggregated SGLang, requests wait in these before they reach its queue.
	disaggregatedQueueNames = []string{
		"sglang:num_prefill_bootstrap_queue_reqs", "sglang:num_decode_prealloc_queue_reqs", "sglang:num_decode_transfer_queue_reqs",
	}

	keptHistograms = slices.Concat(ttftNames, queueNames, prefillNames, []string{sglangStages})
	keptNames      = slices.Concat(hitNames, queryNames, preemptionNames, kvUsageNames, runningNames, waitingNames, disaggregatedQueueNames, blockNames, poolNames,
		[]string{vllmCached, vllmPrompt, vllmBySource, vllmExternalHits, vllmCacheConfig, processStart, simLateness, simTimeScale, simWorker})
)

func isKept(name string) bool {
	histogram := strings.TrimSuffix(strings.TrimSuffix(name, "_sum"), "_count")
	return slices.Contains(keptNames, name) || slices.Contains(keptHistograms, histogram)
}

// Figures reads the page of any known engine.
func (s Series) Figures() schema.Figures {
	f := schema.Figures{
		Preemptions: s.first(preemptionNames),
		TTFT:        s.timing(ttftNames),
		Queue:       s.timing(queueNames),
		Prefill:     cmp.Or(s.timing(prefillNames), s.timing([]string{sglangStages}, Label{"stage", "prefill_forward"})),
		KVUsage:     s.highest(kvUsageNames...),
		Running:     s.first(runningNames),
		Waiting:     s.first(waitingNames),
		// With context parallelism or a hybrid model, hits do not end on block_size.
		BlockSize:  cmp.Or(s.setting("cache_hit_alignment_tokens", "effective_attention_block_size", "block_size"), s.highest(blockNames...)),
		PoolTokens: cmp.Or(s.setting("kv_cache_size_tokens"), s.highest(poolNames...)),
	}
	s.readCache(&f)
	for _, name := range disaggregatedQueueNames {
		if queued := s.total(name); queued != nil {
			f.Waiting = new(stats.Or(f.Waiting, 0) + *queued)
		}
	}
	// Dynamo's active requests include those that have no token yet.
	if active, queued := s.total(dynamoActive), s.total(dynamoQueued); active != nil && queued != nil {
		f.Running = new(max(0, *active-*queued))
	}
	return f
}

func (s Series) readCache(f *schema.Figures) {
	// vLLM's prefix_cache counters leave out a connector's hits, and some of
	// its releases count a waiting request again at every attempt to schedule it.
	f.Hits, f.Queries = s.total(vllmCached), s.total(vllmPrompt)
	external := s.total(vllmExternalHits)
	if f.Hits == nil || f.Queries == nil {
		f.Hits, f.Queries = s.first(hitNames), s.first(queryNames)
		if f.Hits != nil {
			*f.Hits += stats.Or(external, 0)
		}
	}
	source := func(name string) *float64 { return s.total(vllmBySource, Label{"source", name}) }
	f.HostHits = cmp.Or(source("host"), s.total(sglangCached, Label{"cache_source", "host"}))
	f.StorageHits = cmp.Or(source("disk"), s.total(sglangCached, Label{"cache_source", "storage"}))
	f.PeerHits = source("p2p")
	f.ExternalHits = source("external_unspecified")
	if len(s[vllmBySource]) == 0 {
		f.ExternalHits = external
	}
}

// total adds up a series so that each request counts once. SGLang may export an
// engine's figure from each of its tensor, pipeline and context ranks, and its
// schedulers put a total beside the parts by priority.
func (s Series) total(name string, labels ...Label) *float64 {
	type engine struct{ server, rank string }
	type process struct {
		engine
		tensorRank, pipelineRank string
	}
	isGauge := slices.Contains(runningNames, name) || slices.Contains(waitingNames, name) || slices.Contains(disaggregatedQueueNames, name)
	_, hasTotal := s.Sum(name, Label{"priority", ""})
	byProcess := make(map[process]float64)
	for _, sample := range s[name] {
		if isPart := isGauge && hasTotal && sample.Labels["priority"] != ""; sample.has(labels) && !isPart {
			byProcess[process{engine{serverLabel(sample), rankLabel(sample)}, sample.Labels["tp_rank"], sample.Labels["pp_rank"]}] += sample.Value
		}
	}
	if len(byProcess) == 0 {
		return nil
	}
	byEngine := make(map[engine]float64)
	for p, value := range byProcess {
		byEngine[p.engine] = max(byEngine[p.engine], value)
	}
	// Sorting keeps the rounding of the sum the same from scrape to scrape.
	sum := 0.0
	for _, value := range slices.Sorted(maps.Values(byEngine)) {
		sum += value
	}
	return &sum
}

// first returns the total of the first of the series that the page has.
func (s Series) first(names []string) *float64 {
	for _, name := range names {
		if total := s.total(name); total != nil {
			return total
		}
	}
	return nil
}

// highest returns the largest sample of the first of the series that the page has.
func (s Series) highest(names ...string) *float64 {
	for _, name := range names {
		if len(s[name]) > 0 {
			return new(slices.MaxFunc(s[name], func(a, b Sample) int { return cmp.Compare(a.Value, b.Value) }).Value)
		}
	}
	return nil
}

func (s Series) timing(histograms []string, labels ...Label) *schema.Timing {
	for _, name := range histograms {
		sum, count := s.total(name+"_sum", labels...), s.total(name+"_count", labels...)
		if sum != nil && count != nil {
			return &schema.Timing{Sum: *sum, Count: *count}
		}
	}
	return nil
}

// setting returns the first of vLLM's cache settings that is a count. One that
// is not set reads "None".
func (s Series) setting(names ...string) *float64 {
	for _, sample := range s[vllmCacheConfig] {
		for _, name := range names {
			if count, err := strconv.Atoi(sample.Labels[name]); err == nil && count > 0 {
				return new(float64(count))
			}
		}
	}
	return nil
}
