package realtest

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// ServeCommands returns, as JSON, the commands that size would print for an engine's colocated, prefill and decode workers, with every flag that they can have.
// Each has two ranks of four GPUs, and 100 GiB of host memory for a rank.
func ServeCommands(t testing.TB, engine string) string {
	config := testenv.WriteFile(t, filepath.Join(t.TempDir(), "config.json"), `{"model_type": "mixtral", "num_hidden_layers": 8, "hidden_size": 2048, "intermediate_size": 4096,
		"num_attention_heads": 16, "num_key_value_heads": 8, "vocab_size": 32000, "num_local_experts": 8, "num_experts_per_tok": 2, "max_position_embeddings": 8192}`)
	var commands [][]string
	for role, connector := range []string{route.Colocated: "", route.Prefill: "nixl", route.Decode: "mooncake"} {
		s := setup.New(setup.Worker)
		flags := `gpu-type=H200 tensor-parallel-size=4 data-parallel-size=2 enable-expert-parallel=true quantization=fp8 kv-cache-dtype=fp8 gpu-memory-utilization=0.9
			kv-offloading-size=100 num-speculative-tokens=2 accepted-tokens=2 max-num-seqs=64 max-model-len=4096 engine-block-size=64 engine=` + engine
		if engine == "vllm" {
			flags += " long-prefill-token-threshold=512 num-gpu-blocks-override=1000"
		}
		for _, flag := range append(strings.Fields(flags), "model-config="+config) {
			key, value, _ := strings.Cut(flag, "=")
			if err := s.Set(key, value); err != nil {
				t.Fatal(err)
			}
		}
		if err := s.Resolve(os.Getenv); err != nil {
			t.Fatal(err)
		}
		s.Cluster.Routing.Connector = route.Connector(connector)
		commands = append(commands, s.ServeCommand(route.Role(role)))
	}
	return string(testenv.Must(json.Marshal(commands)))
}
