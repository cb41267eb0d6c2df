package setup

import (
	"cmp"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/model/worker"
)

// A command is the words of one, for a shell.
type command []string

func (c *command) add(applies bool, format string, args ...any) {
	if applies {
		*c = append(*c, fmt.Sprintf(format, args...))
	}
}

// ServeCommand returns the words that start a real worker like a resolved set-up's simulated ones of a role.
func (s *Setup) ServeCommand(role route.Role) []string {
	w, connector := s.Cluster.Simulator, cmp.Or(s.Cluster.Routing.Connector, route.NIXL)
	if w.Engine.Kind == engine.SGLang {
		return sglangCommand(w, role, connector)
	}
	c := vllmCommand(w)
	c.add(s.IsGiven(engineBlockSize), "--block-size=%d", w.Engine.HashUnit)
	c.add(s.IsGiven("num-gpu-blocks-override"), "--num-gpu-blocks-override=%d", w.Engine.Blocks)
	c.add(role == route.Colocated && w.Engine.HostBytes > 0, "--kv-offloading-size=%s", s.Text(fieldOf("kv-offloading-size")))
	c.add(role != route.Colocated, "--kv-transfer-config=%s", transferConfig(role, connector, w.Engine.HostBytes))
	return c
}

// servedModel returns what an engine loads: an id or a folder. A config by itself names neither.
func servedModel(w *worker.Config) string {
	name := w.Deployment.ModelConfig
	if dir, file := filepath.Split(name); file == "config.json" && dir != "" {
		return filepath.Clean(dir)
	} else if name == "" || strings.HasSuffix(name, ".json") {
		return "MODEL"
	}
	return name
}

// hasOwnLimit reports a worker whose context limit is a model's. That of the built-in one is only its pool.
func hasOwnLimit(w *worker.Config) bool { return w.Prediction != nil || w.Profile != nil }

func hasFP8KV(w *worker.Config) bool { return w.Prediction != nil && w.Prediction.KV == shape.FP8 }

// quantizesOnLoad reports weights that an engine converts itself. Other formats need a checkpoint that has them.
func quantizesOnLoad(w *worker.Config) bool { return w.Deployment.Quantization == string(shape.FP8) }

func vllmCommand(w *worker.Config) command {
	c, d, e := command{"vllm", "serve", servedModel(w)}, &w.Deployment, &w.Engine
	c.add(d.TensorParallel > 0, "--tensor-parallel-size=%d", d.TensorParallel)
	c.add(w.Ranks > 1, "--data-parallel-size=%d", w.Ranks)
	c.add(e.ContextParallel > 1, "--decode-context-parallel-size=%d", e.ContextParallel)
	c.add(d.ExpertParallel, "--enable-expert-parallel")
	c.add(quantizesOnLoad(w), "--quantization=fp8")
	c.add(hasFP8KV(w), "--kv-cache-dtype=fp8")
	c.add(d.MemoryShare > 0, "--gpu-memory-utilization=%g", d.MemoryShare)
	c.add(hasOwnLimit(w), "--max-model-len=%d", w.MaxModelLen)
	c.add(true, "--max-num-seqs=%d", e.MaxSeqs)
	c.add(true, "--max-num-batched-tokens=%d", e.MaxBatchedTokens)
	c.add(e.LongPrefill > 0, "--long-prefill-token-threshold=%d", e.LongPrefill)
	c.add(e.Drafts > 0, `--speculative-config={"method":"mtp","num_speculative_tokens":%d}`, e.Drafts)
	c.add(e.PrefixCaching && e.Hybrid, "--enable-prefix-caching")
	c.add(!e.PrefixCaching, "--no-enable-prefix-caching")
	return append(c, "--enable-prompt-tokens-details")
}

// transferConfig has host memory as a second connector, since vLLM's --kv-offloading-size would replace the first.
func transferConfig(role route.Role, connector route.Connector, hostBytes int64) string {
	name, kvRole := "NixlConnector", "kv_consumer"
	if connector == route.Mooncake {
		name = "MooncakeConnector"
	}
	if role == route.Prefill {
		kvRole = "kv_producer"
	}
	transfer := fmt.Sprintf(`{"kv_connector":%q,"kv_role":%q}`, name, kvRole)
	if hostBytes == 0 {
		return transfer
	}
	host := fmt.Sprintf(`{"kv_connector":"OffloadingConnector","kv_role":"kv_both","kv_connector_extra_config":{"cpu_bytes_to_use":%d}}`, hostBytes)
	return fmt.Sprintf(`{"kv_connector":"MultiConnector","kv_role":%q,"kv_connector_extra_config":{"connectors":[%s,%s]}}`, kvRole, transfer, host)
}

func sglangCommand(w *worker.Config, role route.Role, connector route.Connector) command {
	c, d, e := command{"python", "-m", "sglang.launch_server", "--model-path=" + servedModel(w), "--host=0.0.0.0", "--port=8000"}, &w.Deployment, &w.Engine
	// Under DP attention, SGLang's sizes are those of all ranks together.
	sharing := 1
	if w.Lockstep {
		sharing = w.Ranks
	}
	c.add(d.TensorParallel > 0, "--tp-size=%d", d.TensorParallel*sharing)
	c.add(w.Ranks > 1, "--dp-size=%d", w.Ranks)
	c.add(w.Lockstep, "--enable-dp-attention")
	c.add(e.ContextParallel > 1, "--dcp-size=%d", e.ContextParallel)
	c.add(d.ExpertParallel, "--ep-size=%d", d.TensorParallel*sharing)
	c.add(quantizesOnLoad(w), "--quantization=fp8")
	c.add(hasFP8KV(w), "--kv-cache-dtype=fp8_e4m3")
	c.add(d.MemoryShare > 0, "--mem-fraction-static=%g", d.MemoryShare)
	c.add(hasOwnLimit(w), "--context-length=%d", w.MaxModelLen)
	c.add(true, "--max-running-requests=%d", e.MaxSeqs*sharing)
	c.add(true, "--chunked-prefill-size=%d", e.MaxBatchedTokens*sharing)
	c.add(!e.PrefixCaching, "--disable-radix-cache")
	if e.Drafts > 0 {
		c = append(c, "--speculative-algorithm=EAGLE", "--speculative-eagle-topk=1",
			fmt.Sprint("--speculative-num-steps=", e.Drafts), fmt.Sprint("--speculative-num-draft-tokens=", e.Drafts+1))
	}
	if e.HostBytes > 0 { // SGLang takes whole GB, for each GPU
		c = append(c, "--enable-hierarchical-cache", fmt.Sprintf("--hicache-size=%.0f", math.Ceil(float64(e.HostBytes)/1e9/float64(max(1, d.TensorParallel)))))
	}
	if role != route.Colocated {
		c = append(c, "--disaggregation-mode="+role.String(), "--disaggregation-transfer-backend="+string(connector))
	}
	return append(c, "--enable-cache-report", "--enable-metrics")
}

// ProxyCommand returns the words that route as a resolved set-up does, but for those that name the workers.
func (s Setup) ProxyCommand() []string {
	if !s.Disaggregated() {
		s.Give("policy")
	}
	return append([]string{"turnload", "proxy"}, s.flags(Proxy)...)
}

// OnRealWorkers returns the command line of a virtual run for as many real workers, which it calls gpu1:8000 and so on.
func (s Setup) OnRealWorkers() []string {
	var simulated []string
	for _, f := range s.givenIn("cluster", "worker", "virtual", "events") {
		simulated = append(simulated, f.Key)
	}
	var hosts [route.Decode + 1][]string
	for i := range s.Cluster.WorkerCount() {
		role := s.Cluster.Role(i)
		hosts[role] = append(hosts[role], fmt.Sprintf("gpu%d:8000", i+1))
	}
	c := command{"turnload", string(s.Command)}
	c.add(!s.Disaggregated(), "--worker=%s", strings.Join(hosts[route.Colocated], ","))
	c.add(s.Disaggregated(), "--prefill=%s", strings.Join(hosts[route.Prefill], ","))
	c.add(s.Disaggregated(), "--decode=%s", strings.Join(hosts[route.Decode], ","))
	s = s.Public()
	return slices.Concat(c, s.flags(s.Command, simulated...))
}
