package sim

import (
	"math"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/units"
)

// The times are the engine's own, which a busy machine does not change.
func TestARequestTakesWhatTheDescriptionSays(t *testing.T) {
	const dense = `{"num_hidden_layers": 32, "hidden_size": 4096, "intermediate_size": 14336, "num_attention_heads": 32, "num_key_value_heads": 8, "vocab_size": 100000`
	const moe = dense + `, "num_experts": 16, "num_experts_per_tok": 2, "moe_intermediate_size": 2048`
	for _, c := range []struct {
		model, flags string
		prompt       int
	}{
		{dense, "max-model-len=131072", 100_000},
		{dense, "max-model-len=30000 long-prefill-token-threshold=512", 29_999},
		{dense, "max-model-len=30000 engine=sglang", 29_999},
		{dense, "max-model-len=30000 num-speculative-tokens=3 accepted-tokens=2", 29_999},
		{moe, "max-model-len=30000 data-parallel-size=4 enable-expert-parallel=true", 29_999},
	} {
		s := setup.New(setup.Sim)
		err := s.Set("model-config", testenv.WriteFile(t, filepath.Join(t.TempDir(), "config.json"), c.model+"}"))
		for flag := range strings.FieldsSeq("gpu-type=H200 time-scale=0.02 " + c.flags) {
			if key, value, _ := strings.Cut(flag, "="); err == nil {
				err = s.Set(key, value)
			}
		}
		if err == nil {
			err = s.Resolve(func(string) string { return "" })
		}
		if err != nil {
			t.Fatal(err)
		}
		urls, _ := start(t, Config{Config: *s.Cluster, Listen: "127.0.0.1:0"})
		worker := s.Cluster.Simulator

		body{Prompt: ids(c.prompt), MaxTokens: 1}.ask(t, urls[0], nil)
		ttft := metric(t, urls[0], "time_to_first_token_seconds")
		described := strings.Join(worker.Lines(nil), " ")
		if want := units.Count(c.prompt) + " tokens " + units.Seconds(ttft); !strings.Contains(described, want) || math.Abs(worker.ColdTTFT(c.prompt).Seconds()/ttft-1) > 1e-6 {
			t.Errorf("%s: a request took %v s, but: %s", c.flags, ttft, described)
		}
		if worker.Engine.Drafts > 0 {
			continue // the length of the reply would decide its drafts
		}
		body{Prompt: ids(1001)[1:], MaxTokens: 2}.ask(t, urls[0], nil)
		if step := metric(t, urls[0], "inter_token_latency_seconds"); !strings.Contains(described, "step takes "+units.Seconds(step)) {
			t.Errorf("%s: a decode step took %v s, but: %s", c.flags, step, described)
		}
	}
}
