package setup

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const (
	moeConfig = `{"num_hidden_layers":48,"hidden_size":2048,"intermediate_size":6144,"vocab_size":150000,"num_attention_heads":32,"num_key_value_heads":4,` +
		`"head_dim":128,"num_experts":128,"num_experts_per_tok":8,"moe_intermediate_size":768,"max_position_embeddings":262144}`
	hybridConfig = `{"num_hidden_layers":60,"hidden_size":4096,"intermediate_size":8192,"vocab_size":248320,"num_attention_heads":32,"num_key_value_heads":2,"head_dim":256,` +
		`"full_attention_interval":4,"linear_conv_kernel_dim":4,"linear_key_head_dim":128,"linear_value_head_dim":128,` +
		`"linear_num_key_heads":16,"linear_num_value_heads":64,"mamba_ssm_dtype":"float32"}`
)

func inTempDir(t *testing.T, name, content string) string {
	return testenv.WriteFile(t, filepath.Join(t.TempDir(), name), content)
}

func TestFlagsOverrideWhatIsDerived(t *testing.T) {
	model := "--model-config " + inTempDir(t, "config.json", moeConfig)
	checkValues(t, new(resolved(t, Sim, model+" --gpu-type B200")),
		"max-num-seqs=1024 max-num-batched-tokens=16384 async-scheduling=true max-model-len=262144 tensor-parallel-size=1 kv-bytes-per-token=98304")
	checkValues(t, new(resolved(t, Sim, model+" --gpu-type B200 --max-num-seqs 7 --async-scheduling=false --num-gpu-blocks-override 100 --step-time 1s")),
		"max-num-seqs=7 async-scheduling=false max-model-len=1600 step-time=1s")
	hybrid := "--gpu-type H200 --tensor-parallel-size 8 --model-config " + inTempDir(t, "config.json", hybridConfig)
	checkValues(t, new(resolved(t, Sim, hybrid+" --block-size 16 --num-gpu-blocks-override 1000")), "engine-block-size=528 num-gpu-blocks-override=1000")
	checkValues(t, new(resolved(t, Sim, "--num-speculative-tokens 2 --accepted-tokens 2.5 --step-time 10ms")), "speculative=true draft-time=900µs")
	if w := resolved(t, Sim, model+" --gpu-type H100 --tensor-parallel-size 2 --data-parallel-size 4").Cluster.Simulator; !w.Lockstep || w.GPUs() != 8 {
		t.Errorf("four ranks of two GPUs have %d GPUs, and lockstep %v", w.GPUs(), w.Lockstep)
	}
	if notes := resolved(t, Sim, model+" --gpu-type H100").Cluster.Simulator.Prediction.Notes; len(notes) != 1 || !strings.Contains(notes[0], "cannot hold the model's 262,144") {
		t.Errorf("a pool under the model's context has the notes %q", notes)
	}
}

func TestAProfileNeedsNoOtherFile(t *testing.T) {
	for _, config := range []string{moeConfig, hybridConfig} {
		model, gpu := inTempDir(t, "config.json", config), inTempDir(t, "H20.yaml", "{memory_gib: 95, bandwidth_tb_s: 4, bf16_tflops: 148, link_gb_s: 450}")
		s := resolved(t, Worker, "--tensor-parallel-size 2 --model-config "+model+" --gpu-type "+gpu)
		s.Give(engineBlockSize, "num-gpu-blocks-override", "step-time")
		var text strings.Builder
		testenv.Must(0, s.Profile(worker.Fit{}).Write(&text))
		testenv.Must(0, os.Remove(model))
		testenv.Must(0, os.Remove(gpu))
		profile := "--engine-profile " + inTempDir(t, "worker.yaml", text.String())

		got, want := resolved(t, Sim, profile).Cluster.Simulator, s.Cluster.Simulator
		if !reflect.DeepEqual(got.Engine, want.Engine) || !reflect.DeepEqual(got.Prediction, want.Prediction) || got.Prediction.GPU.Name != "H20" {
			t.Errorf("the profile gives\n%+v, want\n%+v", got, want)
		}
		if other := resolved(t, Sim, profile+" --block-size 16").Cluster.Simulator.Engine; other.CacheConfig != want.Engine.CacheConfig {
			t.Errorf("with vLLM's usual blocks the cache is %+v, want %+v", other.CacheConfig, want.Engine.CacheConfig)
		}
		resolved(t, Sim, profile+" --tensor-parallel-size 2")
		for _, flag := range []string{"--tensor-parallel-size 4", "--gpu-type H200", "--kv-cache-dtype fp8", "--engine sglang"} {
			if err := new(given(t, Sim, profile+" "+flag)).Resolve(os.Getenv); err == nil || !strings.Contains(err.Error(), flag+" makes another worker") {
				t.Errorf("%s: %v", flag, err)
			}
		}
	}
}

func TestAProfileThatOnlyNamesAModelTakesOtherGPUs(t *testing.T) {
	profile := inTempDir(t, "worker.yaml", "engine_profile: 1\nsettings: {model-config: beside.json, gpu-type: H200}")
	model := testenv.WriteFile(t, filepath.Join(filepath.Dir(profile), "beside.json"), moeConfig)
	got, want := resolved(t, Sim, "--gpu-type B200 --engine-profile "+profile), resolved(t, Sim, "--gpu-type B200 --model-config "+model)
	if !reflect.DeepEqual(got.Cluster.Simulator.Engine, want.Cluster.Simulator.Engine) {
		t.Errorf("got\n%+v, want\n%+v", got.Cluster.Simulator.Engine, want.Cluster.Simulator.Engine)
	}
}

func TestFlagsThatWouldDoNothingAreRefused(t *testing.T) {
	model := "--model-config " + inTempDir(t, "config.json", moeConfig)
	gpuFile := func(text string) string { return model + " --gpu-type " + inTempDir(t, "gpu.yaml", text) }
	for line, want := range map[string]string{
		model:                                                 "needs --gpu-type: A100, ",
		model + " --gpu-type H900":                            `"H900" is neither a file nor one of A100, `,
		model + " --gpu-type B200 --hybrid":                   "--hybrid contradicts",
		"--gpu-type H200":                                     "--gpu-type needs --model-config",
		"--kv-cache-dtype fp8":                                "--kv-cache-dtype needs --model-config",
		"--tensor-parallel-size 8":                            "--tensor-parallel-size needs --model-config",
		"--num-speculative-tokens 2":                          "needs --accepted-tokens",
		"--accepted-tokens 2":                                 "needs --num-speculative-tokens",
		"--num-speculative-tokens 2 --accepted-tokens 3.1":    "more than the 3 that a step can yield",
		"--engine sglang --long-prefill-token-threshold 1024": "SGLang has no such limit",
		gpuFile("{memory_gib: 80, bandwidth_tb_s: 3350, bf16_tflops: 989, link_gb_s: 450}"): "bandwidth_tb_s must be from 0.01 to 99, not 3350",
		gpuFile("memory: 80"): "field memory not found",
		gpuFile(""):           "under the keys memory_gib",
		gpuFile("{family: Hopper, memory_gib: 80, bandwidth_tb_s: 3, bf16_tflops: 989}"): "gpu.yaml: link_gb_s is missing",
	} {
		if err := new(given(t, Sim, line)).Resolve(os.Getenv); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestDifferencesNameTheGPUAndNotEachCost(t *testing.T) {
	path := inTempDir(t, "config.json", moeConfig)
	on := func(flags string) *Setup {
		return new(resolved(t, SRR, "--rate 1 --model-config "+path+" "+flags).Public())
	}
	keys := func(setups ...*Setup) (keys string) {
		for _, d := range Differences(setups...) {
			keys += d.Key + " "
		}
		return keys
	}
	h200 := on("--gpu-type H200")
	if got, want := keys(h200, on("--gpu-type B200 --token-time 1us")), "gpu-type max-num-batched-tokens num-gpu-blocks-override token-time "; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
	testenv.WriteFile(t, path, strings.Replace(moeConfig, `"num_experts_per_tok":8`, `"num_experts_per_tok":4`, 1))
	if got := keys(h200, on("--gpu-type H200")); got != "token-time " {
		t.Errorf("a changed config gives the differences %q", got)
	}
}

func TestAStoredProfileWithAModelOpens(t *testing.T) {
	s := resolved(t, Sim, "--engine-profile "+filepath.Join(testenv.Root(), "testdata/profiles/v1-model.yaml"))
	checkValues(t, &s, "expert-time=3.26ms num-gpu-blocks-override=1995525 max-model-len=65536")
	if w := s.Cluster.Simulator; w.Engine.Window != 256 || w.Engine.Cost.Shape.ExpertChance != 4.0/64 || w.GPUs() != 2 || w.Basis().Kind != worker.Fitted {
		t.Errorf("the profile gives %+v", w)
	}
}
