package proxy

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/wire/serve"
)

func TestShadowHasTheSizeOfTheWorkersCache(t *testing.T) {
	const (
		twoRanks = `vllm:num_requests_running{engine="0"} 0` + "\n" + `vllm:num_requests_running{engine="1"} 0` + "\n"
		pool     = `vllm:cache_config_info{kv_cache_size_tokens="51200",num_gpu_blocks="9",block_size="16",kv_offloading_size="None"} 1` + "\n"
		offloads = `vllm:cache_config_info{kv_cache_size_tokens="51200",kv_offloading_size="128.0"} 1` + "\n"
		host     = `vllm:kv_offload_config_info{cpu_kv_cache_size_tokens="153600"} 1` + "\n"
		hiCache  = `{"dp_size":1,"max_total_num_tokens":51200,"hicache_storage_backend":null,"hicache_ratio":2.0,"enable_hierarchical_cache":`
		unknown  = 32768
	)
	for _, c := range []struct {
		name, metrics, info string
		ranks, given, want  int
	}{
		{name: "vLLM", metrics: twoRanks + pool, want: 100},
		{name: "vLLM with its ranks given", metrics: pool, ranks: 1, want: 100},
		{name: "older vLLM", metrics: twoRanks + `vllm:cache_config_info{num_gpu_blocks="6400",block_size="16"} 1` + "\n", want: 100},
		{name: "vLLM with host memory", metrics: offloads + host, want: 300},
		{name: "the same before its first step", metrics: offloads, want: unknown},
		{name: "the same with a disk", metrics: offloads + host + `vllm:kv_offload_config_info{cpu_kv_cache_size_tokens=""} 1` + "\n", want: unknown},
		{name: "vLLM with a connector that hits", metrics: pool + "vllm:external_prefix_cache_hits_total 16\n", want: unknown},
		{name: "SGLang", info: hiCache + "false}", want: 100},
		{name: "SGLang with HiCache", info: hiCache + "true}", want: 200},
		{name: "the same in GB", info: hiCache + `true,"hicache_size":100}`, want: unknown},
		{name: "the same with metrics", info: hiCache + `true,"hicache_size":100}`, metrics: "sglang:hicache_host_total_tokens 256000\n", want: 500},
		{name: "a wild figure", metrics: `vllm:cache_config_info{kv_cache_size_tokens="NaN",num_gpu_blocks="-1",block_size="16"} 1` + "\n", want: unknown},
		{name: "a silent server", metrics: "<html>", want: unknown},
		{name: "--shadow-blocks", metrics: offloads + host, given: 7, want: 7},
	} {
		w := newWorker(t, answerAtOnce).serve("/metrics", answerWith(200, c.metrics)).serve("/server_info", answerWith(200, c.info))
		config := over(route.Unified, w)
		config.Ranks, config.ShadowBlocks = c.ranks, c.given
		cluster := New(config, new(serve.Listener))
		if err := cluster.readRanks(t.Context(), cluster.workers()[0]); err != nil {
			t.Fatal(err)
		}
		for _, stats := range cluster.router.Workers() {
			equal(t, "blocks of "+c.name, stats.ShadowBlocks, c.want)
		}
	}
}

func TestACallersKeyServesOneReadingOfTheRanks(t *testing.T) {
	var shown atomic.Int32
	locked := newWorker(t, answerAtOnce).serve("/server_info", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") == "" {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		shown.Add(1)
		fmt.Fprint(w, `{"dp_size":3}`)
	})
	c := New(over(route.Sticky, locked, newWorker(t, answerAtOnce)), new(serve.Listener))
	read := func() { _ = c.readRanks(t.Context(), c.workers()[0]) } // it fails without a key
	read()
	c.offerKey("Bearer k")
	equal(t, "key kept for a worker that has asked for none", c.workers()[1].key.Load(), nil)
	read()
	read()
	equal(t, "uses of the key", shown.Load(), 1)
	equal(t, "workers", len(c.router.Workers()), 4)
}
