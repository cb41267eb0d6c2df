package main

import (
	"math"
	"os"
	"path/filepath"
	"testing"

	"github.com/turnload/turnload/internal/testing/testenv"
)

// The steps are slow, so that a busy host's delays over HTTP stay small beside them.
func TestLongVirtualTimeAgreesWithTheSimulatorOverHTTP(t *testing.T) {
	testenv.Long(t)
	const load = "srr --rate 3 --warmup 0s --warm-start=false --duration 15s --drain 1m --max-turns 4 --max-output 16 --salt same --step-time 60ms --token-time 150us "
	moe := filepath.Join(t.TempDir(), "config.json")
	if err := os.WriteFile(moe, []byte(`{"hidden_size": 1024, "num_hidden_layers": 8, "num_attention_heads": 8, "vocab_size": 32000,
		"intermediate_size": 2048, "num_local_experts": 8, "num_experts_per_tok": 2, "max_position_embeddings": 131072, "dtype": "bfloat16"}`), 0o600); err != nil {
		t.Fatal(err)
	}
	for name, cluster := range map[string]string{
		"ranks":    "--workers 2 --data-parallel-size 2 --policy sticky --async-scheduling",
		"drafts":   "--num-speculative-tokens 3 --accepted-tokens 2.4 --async-scheduling",
		"lockstep": "--data-parallel-size 4 --gpu-type H200 --model-config " + moe,
		"split":    "--prefill-workers 2 --decode-workers 1 --prefill-routing session",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			overHTTP, virtual := command(t, "", load+cluster).start(), command(t, "", load+cluster+" --virtual").start()
			overHTTP.exits(0)
			virtual.exits(0)
			want, got := overHTTP.summary().Windows.Steady, virtual.summary().Windows.Steady
			for figure, pair := range map[string][2]*float64{
				"mean TTFT": {got.TTFT.Mean, want.TTFT.Mean}, "mean TPOT": {got.TPOT.Mean, want.TPOT.Mean}, "mean latency": {got.Latency.Mean, want.Latency.Mean},
			} {
				t.Logf("%s: %.4f s in virtual time, %.4f s over HTTP", figure, *pair[0], *pair[1])
				if math.Abs(*pair[0] / *pair[1] - 1) > 0.2 {
					t.Errorf("the %s differs by over 20%%", figure)
				}
			}
		})
	}
}
