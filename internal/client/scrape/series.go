package scrape

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	"github.com/valyala/fasthttp"

	"github.com/turnload/turnload/internal/wire/transport"
)

const maxPage = 32 << 20

// Series holds a page's finite values by exact name, one for each set of labels.
// The parts of a histogram go by their own names, such as x_sum and x_count.
type Series map[string][]float64

// Sum adds up a series over its labels, and reports whether the page had it.
func (s Series) Sum(name string) (sum float64, found bool) {
	for _, value := range s[name] {
		sum += value
	}
	return sum, len(s[name]) > 0
}

// Fetch scrapes a target once.
func Fetch(ctx context.Context, target Target) (Series, error) {
	pool := transport.NewPool(target.Endpoint, target.TLS)
	defer pool.Close()
	return fetch(ctx, pool, timeout, func([]byte) bool { return true })
}

func fetch(ctx context.Context, pool *transport.Pool, limit time.Duration, keep func(name []byte) bool) (Series, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("no answer within %v", limit))
	defer cancel()
	request := &transport.Request{Headers: []transport.Header{{Name: "Accept", Value: "text/plain;version=0.0.4"}}}
	status, page, err := pool.Fetch(ctx, request, maxPage+1)
	switch {
	case err != nil:
		return nil, err
	case status == fasthttp.StatusNotFound || status == fasthttp.StatusNotImplemented:
		return nil, fmt.Errorf("HTTP %d; SGLang needs --enable-metrics, and llama.cpp --metrics", status)
	case status != fasthttp.StatusOK:
		return nil, fmt.Errorf("HTTP %d", status)
	case len(page) > maxPage:
		return nil, fmt.Errorf("the page is over %d MiB", maxPage>>20)
	}
	return parse(page, keep)
}

// parse hands the parser only the samples that are wanted. Without the TYPE
// lines, which some servers repeat, every series keeps its exact name.
func parse(page []byte, keep func(name []byte) bool) (Series, error) {
	// The parser's own messages quote the page, which may echo a secret.
	notPrometheus := errors.New("the answer is not Prometheus text; TensorRT-LLM serves that at /prometheus/metrics")
	var samples bytes.Buffer
	for line := range bytes.Lines(page) {
		line = bytes.TrimSpace(line)
		if len(line) == 0 || line[0] == '#' {
			continue
		}
		if line[0] == '[' || line[0] == '<' {
			return nil, notPrometheus
		}
		if end := bytes.IndexAny(line, "{ \t"); keep(line[:max(end, 0)]) {
			samples.Write(line)
			samples.WriteByte('\n')
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&samples)
	if err != nil {
		return nil, notPrometheus
	}
	series := make(Series)
	for name, family := range families {
		for _, metric := range family.GetMetric() {
			// The bound also keeps out NaN, and keeps every sum a JSON number.
			if value := metric.GetUntyped().GetValue(); math.Abs(value) < 1e100 {
				series[name] = append(series[name], value)
			}
		}
	}
	return series, nil
}

// The names under which vLLM, SGLang, TensorRT-LLM, Dynamo and llama.cpp export
// each figure of a Row. Of several on one page, the first counts.
var (
	hitNames = []string{
		"vllm:prefix_cache_hits_total", "sglang:cached_tokens_total",
		"trtllm_prompt_cached_tokens_total", "dynamo_frontend_cached_tokens_sum",
	}
	queryNames = []string{
		"vllm:prefix_cache_queries_total", "sglang:prompt_tokens_total",
		"trtllm_prompt_tokens_total", "dynamo_frontend_input_sequence_tokens_sum",
	}
	preemptionNames = []string{"vllm:num_preemptions_total", "sglang:num_retracted_requests_total"}
	kvUsageNames    = []string{
		"vllm:kv_cache_usage_perc", "vllm:gpu_cache_usage_perc", "sglang:token_usage", "trtllm_kv_cache_utilization",
	}
	runningNames = []string{
		"vllm:num_requests_running", "sglang:num_running_reqs", "trtllm_num_requests_running",
		"dynamo_frontend_active_requests", "llamacpp:requests_processing",
	}
	waitingNames = []string{
		"vllm:num_requests_waiting", "sglang:num_queue_reqs", "trtllm_num_requests_waiting",
		"dynamo_frontend_router_queue_pending_requests", "llamacpp:requests_deferred",
	}
	keptNames = slices.Concat(hitNames, queryNames, preemptionNames, kvUsageNames, runningNames, waitingNames)
)

func isKept(name []byte) bool { return slices.Contains(keptNames, string(name)) }

func (r *Row) fill(series Series) {
	first := func(names []string) (sum *float64, labelSets int) {
		for _, name := range names {
			if sum, found := series.Sum(name); found {
				return &sum, len(series[name])
			}
		}
		return nil, 0
	}
	r.Hits, _ = first(hitNames)
	r.Queries, _ = first(queryNames)
	r.Preemptions, _ = first(preemptionNames)
	r.Running, _ = first(runningNames)
	r.Waiting, _ = first(waitingNames)
	// Data-parallel engines on one page each have a pool of their own.
	if usage, engines := first(kvUsageNames); usage != nil {
		r.KVUsage = new(*usage / float64(engines))
	}
}
