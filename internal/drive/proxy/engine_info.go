package proxy

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"

	"github.com/turnload/turnload/internal/client/scrape"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire"
	"github.com/turnload/turnload/internal/wire/transport"
)

const (
	vllmRunning       = "vllm:num_requests_running"
	vllmCacheConfig   = "vllm:cache_config_info"
	vllmOffloadConfig = "vllm:kv_offload_config_info"
	vllmConnectorHits = "vllm:external_prefix_cache_hits_total"
	sglangPoolTokens  = "sglang:max_total_num_tokens"
	sglangHostTokens  = "sglang:hicache_host_total_tokens"

	// maxCacheTokens is more than any cache holds, and keeps a wild figure within an int.
	maxCacheTokens = 1 << 40
)

var errLocked = errors.New("it wants a key")

// readEngineInfo returns a worker's ranks and the cache of each, from vLLM's metrics or SGLang's settings: the
// metrics of one SGLang node leave out the ranks of the others. With an error, it returns what the metrics have told.
func (w *worker) readEngineInfo(ctx context.Context, key string) (ranks []int, cache route.CacheSize, err error) {
	page, err := w.get(ctx, "/metrics", key)
	if err != nil {
		return nil, cache, err
	}
	// A page of another kind tells nothing.
	series, _ := scrape.Parse(page, vllmRunning, vllmCacheConfig, vllmOffloadConfig, vllmConnectorHits, sglangPoolTokens, sglangHostTokens)
	if len(series[vllmRunning])+len(series[vllmCacheConfig]) > 0 {
		ranks = vllmRanks(series)
		return ranks, vllmCacheSize(series, max(len(ranks), 1)), nil
	}
	cache = route.CacheSize{Pool: largest(series[sglangPoolTokens]), Host: largest(series[sglangHostTokens])}
	for _, path := range []string{"/server_info", "/get_server_info"} { // the second in older versions
		page, err := w.get(ctx, path, key)
		if err != nil {
			return nil, cache, err
		}
		var settings sglangSettings
		if json.Unmarshal(page, &settings) == nil && (settings.Ranks > 0 || settings.PoolTokens > 0) {
			return countedRanks(max(settings.Ranks, len(settings.States))), settings.cacheSize(cache.Host), nil
		}
	}
	return nil, cache, nil
}

func vllmRanks(series scrape.Series) (numbers []int) {
	for _, sample := range series[vllmRunning] {
		if number, err := strconv.Atoi(sample.Labels["engine"]); err == nil && len(numbers) < maxRanks {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return slices.Compact(numbers)
}

func vllmCacheSize(series scrape.Series, ranks int) (size route.CacheSize) {
	connectorHits, _ := series.Sum(vllmConnectorHits)
	offloads := connectorHits > 0
	for _, sample := range series[vllmCacheConfig] {
		size.Pool, size.Block = tokens(setting(sample, "kv_cache_size_tokens")), tokens(setting(sample, "block_size"))
		if size.Pool == 0 { // an older vLLM, whose blocks are the sum over the ranks
			size.Pool = tokens(setting(sample, "num_gpu_blocks") * setting(sample, "block_size") / float64(ranks))
		}
		offloads = offloads || setting(sample, "kv_offloading_size") > 0
	}
	// There is one series for each tier, from the engine's first step on. Only host memory's has a size.
	for _, sample := range series[vllmOffloadConfig] {
		tier := tokens(setting(sample, "cpu_kv_cache_size_tokens"))
		size.Host, size.UnknownTier = max(size.Host, tier), size.UnknownTier || tier == 0
	}
	size.UnknownTier = size.UnknownTier || (offloads && size.Host == 0)
	return size
}

type sglangSettings struct {
	Ranks int `json:"dp_size"`
	// States has one entry a rank, also under DP attention, which dp_size may leave out.
	States     []struct{} `json:"internal_states"`
	PoolTokens float64    `json:"max_total_num_tokens"`
	PageTokens float64    `json:"page_size"`

	HiCache   bool    `json:"enable_hierarchical_cache"`
	HostRatio float64 `json:"hicache_ratio"`
	HostGB    float64 `json:"hicache_size"` // overrides the ratio
	Storage   string  `json:"hicache_storage_backend"`
	LMCache   bool    `json:"enable_lmcache"`
}

// cacheSize takes the tokens of host memory that the metrics give, or 0.
func (s sglangSettings) cacheSize(host int) route.CacheSize {
	if host == 0 && s.HiCache && s.HostGB == 0 {
		host = tokens(s.HostRatio * s.PoolTokens)
	}
	return route.CacheSize{Pool: tokens(s.PoolTokens), Host: host, Block: tokens(s.PageTokens), UnknownTier: (s.HiCache && host == 0) || s.Storage != "" || s.LMCache}
}

// setting returns a label as a number, which is 0 for one that reads "None".
func setting(sample scrape.Sample, label string) float64 {
	value, _ := strconv.ParseFloat(sample.Labels[label], 64)
	return value
}

func largest(samples []scrape.Sample) (count int) {
	for _, sample := range samples {
		count = max(count, tokens(sample.Value))
	}
	return count
}

func tokens(count float64) int {
	if count > 0 {
		return int(min(count, maxCacheTokens))
	}
	return 0
}

// get returns a page of the worker's, which is empty if it has none such. The key, if any, is shown only on demand.
func (w *worker) get(ctx context.Context, path, key string) ([]byte, error) {
	request := transport.Request{Route: path}
	status, page, err := fetch(ctx, w.pool, request, checkTimeout)
	if key != "" && wantsKey(status) {
		request.Headers = []wire.Header{{Name: "Authorization", Value: key}}
		status, page, err = fetch(ctx, w.pool, request, checkTimeout)
	}
	switch {
	case err != nil || status == http.StatusOK:
		return page, err
	case wantsKey(status):
		return nil, errLocked
	case status == http.StatusServiceUnavailable:
		return nil, fmt.Errorf("%s answers with status %d", path, status)
	}
	return nil, nil
}

func wantsKey(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}
