package predict

import (
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/shape"
)

// These are the sizes of well-known models, with the fields of a config that state them.
const (
	dense8B = `"num_hidden_layers":32,"hidden_size":4096,"intermediate_size":14336,"vocab_size":128256,"num_attention_heads":32,"num_key_value_heads":8`
	moeMLA  = `"num_hidden_layers":61,"hidden_size":7168,"intermediate_size":18432,"vocab_size":129280,"num_attention_heads":128,"first_k_dense_replace":3,` +
		`"n_routed_experts":256,"n_shared_experts":1,"num_experts_per_tok":8,"moe_intermediate_size":2048,` +
		`"q_lora_rank":1536,"kv_lora_rank":512,"qk_nope_head_dim":128,"qk_rope_head_dim":64,"v_head_dim":128,"quantization_config":{"quant_method":"fp8"}`
	sparse = moeMLA + `,"index_topk":2048,"index_n_heads":64,"index_head_dim":128`
	hybrid = `"num_hidden_layers":60,"hidden_size":4096,"intermediate_size":8192,"vocab_size":248320,"num_attention_heads":32,"num_key_value_heads":2,"head_dim":256,` +
		`"full_attention_interval":4,"linear_conv_kernel_dim":4,"linear_key_head_dim":128,"linear_value_head_dim":128,` +
		`"linear_num_key_heads":16,"linear_num_value_heads":64,"mamba_ssm_dtype":"float32"`
)

func windowed() string {
	return dense8B + `,"sliding_window":128,"layer_types":[` + strings.Repeat(`"sliding_attention","full_attention",`, 15) + `"sliding_attention","full_attention"]`
}

func newWorker(t *testing.T, fields, gpuName string, gpus int, edits ...func(*Worker)) Worker {
	t.Helper()
	model, err := shape.Parse([]byte(`{"model_type":"new_this_month",` + fields + `}`))
	if err != nil {
		t.Fatal(err)
	}
	gpu, _ := FindGPU(gpuName)
	w := Worker{Model: model, GPU: gpu, Deployment: Deployment{TensorParallel: gpus}, Ranks: 1, Engine: engine.DefaultConfig()}
	for _, edit := range edits {
		edit(&w)
	}
	w.Engine = w.Defaults()
	return w
}

type derived struct {
	engine.Config
	*Prediction
}

func derive(t *testing.T, fields, gpuName string, gpus int, edits ...func(*Worker)) *derived {
	t.Helper()
	config, prediction, err := newWorker(t, fields, gpuName, gpus, edits...).Derive(Fitted())
	if err != nil {
		t.Fatal(err)
	}
	return &derived{config, prediction}
}

func (d *derived) step(w engine.Work) float64 {
	times := make([]time.Duration, 1)
	d.StepTimes([]engine.Work{w}, nil, times)
	return times[0].Seconds()
}

// perContext returns what a step takes longer for a token of context, among long ones.
func (d *derived) perContext(w engine.Work) float64 {
	w.Context = 100_000
	short := d.step(w)
	w.Context = 200_000
	return (d.step(w) - short) / 100_000
}

// tokenBytes returns the size of a token in the pool of one GPU.
func (d *derived) tokenBytes() float64 { return float64(d.PoolBytes) / float64(d.PoolTokens()) }

func near(t *testing.T, what string, got, want float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= 0.01) {
		t.Errorf("%s is %.4g, want %.4g", what, got, want)
	}
}

func drafts(w *Worker)       { w.Engine.Drafts = 3 }
func splitContext(w *Worker) { w.Engine.ContextParallel = 8 }
func fp8KV(w *Worker)        { w.KVCacheDType = "fp8_e4m3" }
func sglang(w *Worker)       { w.Engine.Kind = engine.SGLang }

func TestATokensKV(t *testing.T) {
	near(t, "GQA", derive(t, dense8B, "H100", 1).tokenBytes(), 32*8*2*128*2)
	near(t, "GQA in 8 bits", derive(t, dense8B, "H100", 1, fp8KV).tokenBytes(), 32*8*2*128)
	near(t, "GQA on 4 GPUs", derive(t, dense8B, "H100", 4).tokenBytes(), 32*2*2*128*2)
	near(t, "GQA on more GPUs than KV heads", derive(t, dense8B, "H100", 16).tokenBytes(), 32*2*128*2)
	near(t, "MLA", derive(t, moeMLA, "H200", 8).tokenBytes(), 61*576*2)
	near(t, "sparse MLA in 8 bits", derive(t, sparse, "H200", 8, fp8KV).tokenBytes(), 61*(656+132))
	near(t, "sparse MLA on SGLang and Blackwell", derive(t, sparse, "B200", 8, sglang).tokenBytes(), 61*(656+132))
	near(t, "MLA under context parallelism", derive(t, moeMLA, "H200", 8, splitContext).tokenBytes(), 61*576*2/8)
	near(t, "windows and a draft layer", derive(t, windowed(), "H100", 1, drafts).tokenBytes(), 17*8*2*128*2)
	near(t, "windows on SGLang", derive(t, windowed(), "H100", 1, sglang).tokenBytes(), 1.8*16*8*2*128*2)
	near(t, "a hybrid on SGLang", derive(t, hybrid, "H200", 8, sglang).tokenBytes(), 1.9*15*2*256*2)

	if d := derive(t, windowed(), "H100", 1); d.Window != 128 || d.WindowShare != 1 || d.Cost.KVBytesPerToken != 16*8*2*128*2 {
		t.Errorf("windows give the cache %+v", d.CacheConfig)
	}
	// A state of 533,504 bytes takes 521 tokens of 1,024.
	if d := derive(t, hybrid, "H200", 8); !d.Hybrid || d.HashUnit != 528 || d.StateBlocks != 3 {
		t.Errorf("a hybrid has the cache %+v", d.CacheConfig)
	}
}

func TestHostMemoryHoldsOneCopyOfLatentKV(t *testing.T) {
	for _, test := range []struct {
		worker      *derived
		bytes, gbps float64
	}{
		{derive(t, dense8B, "H100", 4), 32 * 8 * 2 * 128 * 2, 200},
		{derive(t, moeMLA, "H200", 8), 61 * 576 * 2, 50},
		{derive(t, moeMLA, "H200", 8, splitContext), 61 * 576 * 2, 400},
		{derive(t, moeMLA, "MI355X", 8), 8 * 61 * 576 * 2, 400},
	} {
		if c := test.worker.Cost; float64(c.KVBytesPerToken) != test.bytes || c.HostGBps != test.gbps {
			t.Errorf("on %s a token has %d bytes, loaded at %v GB/s", test.worker.GPU.Name, c.KVBytesPerToken, c.HostGBps)
		}
	}
}

func TestLongContextsCostWhatPhysicsSays(t *testing.T) {
	decode, chunk := engine.Work{Tokens: 1}, engine.Work{Tokens: 8192, Prefill: true}
	const h100Reads, h200Reads, computes = 0.85 * 3.35e12, 0.85 * 4.8e12, 0.6 * 989e12
	dense := derive(t, dense8B, "H100", 1)
	near(t, "a decode", dense.perContext(decode), 131_072/h100Reads)
	near(t, "a prefill", dense.perContext(chunk), 8192*4*32*4096/computes)
	near(t, "a decode with windows", derive(t, windowed(), "H100", 1).perContext(decode), 131_072/2/h100Reads)
	near(t, "a prefill with windows", derive(t, windowed(), "H100", 1).perContext(chunk), 8192*4*16*4096/computes)

	latent := derive(t, moeMLA, "H200", 8)
	near(t, "a decode under MLA", latent.perContext(decode), 61*576*2/h200Reads)
	near(t, "a prefill under MLA", latent.perContext(chunk), 61*2*16*(8192*(192+128)+512*256)/computes)
	// With all 128 heads on a GPU, a decode is bound by compute.
	whole := derive(t, moeMLA, "H200", 1, func(w *Worker) { w.Ranks = 16 })
	near(t, "a decode under data-parallel MLA", whole.perContext(decode), 61*2*128*(576+512)/computes)

	// Beyond its picks, only the indexer sees more.
	indexed := derive(t, sparse, "H200", 8)
	near(t, "a sparse decode", indexed.perContext(decode), 61*132/h200Reads)
	near(t, "a sparse prefill", indexed.perContext(chunk), 8192*61*(2*64*128/1979e12+8/4.8e12)/0.6)
}

// A profile states these costs, and flags may then add drafts.
func TestDraftsLeaveTheCostsOfContextAsTheyAre(t *testing.T) {
	for _, fields := range []string{hybrid, sparse} {
		plain, drafting := derive(t, fields, "MI355X", 8), derive(t, fields, "MI355X", 8, drafts)
		if a, b := plain.Cost, drafting.Cost; a.Context != b.Context || a.Attention != b.Attention || !reflect.DeepEqual(a.Shape.Reaches, b.Shape.Reaches) ||
			a.Shape.State != b.Shape.State || plain.HashUnit != drafting.HashUnit {
			t.Errorf("drafts change %+v to %+v", plain.Config, drafting.Config)
		}
	}
}

func TestWideExpertParallelismKeepsAGPUsSpeed(t *testing.T) {
	token := func(ranks int) float64 {
		return derive(t, moeMLA, "GB200", 1, func(w *Worker) { w.Ranks, w.ExpertParallel = ranks, true }).Cost.Token.Seconds()
	}
	if narrow, wide := token(8), token(64); wide > 1.15*narrow {
		t.Errorf("a token takes %v s on 8 ranks, and %v on 64", narrow, wide)
	}
}

func TestWeights(t *testing.T) {
	near(t, "8B in bf16", float64(derive(t, dense8B, "H100", 1).WeightBytes), 2*8.03e9)
	near(t, "8B in fp8 on 2", float64(derive(t, dense8B, "H100", 2, func(w *Worker) { w.Quantization = "fp8" }).WeightBytes), (6.98e9+2*1.05e9)/2)
	fp4 := func(w *Worker) { w.Quantization = "fp4" }
	near(t, "8B in NVFP4", float64(derive(t, dense8B, "B200", 1, fp4).WeightBytes), 6.98e9*9/16+2*1.05e9)
	near(t, "671B in MXFP4", float64(derive(t, moeMLA+`,"expert_dtype":"fp4"`, "B200", 8).WeightBytes), (654e9*17/32+14.3e9+2*1.85e9)/8+1.1e9)
	// Data-parallel ranks divide the 654B weights of the experts, and each has the other 17B.
	near(t, "671B on 16 ranks", float64(derive(t, moeMLA, "H200", 1, func(w *Worker) { w.Ranks = 16 }).WeightBytes), 654e9/16+15.3e9+2*1.85e9)
	near(t, "a dense model on 16 ranks", float64(derive(t, dense8B, "H100", 1, func(w *Worker) { w.Ranks = 16 }).WeightBytes), 2*8.03e9)
}

func TestASmallBatchReadsFewExperts(t *testing.T) {
	d := derive(t, moeMLA, "H200", 8)
	near(t, "reading all experts", d.Cost.Experts.Seconds(), 654e9/8/4.8e12/Fitted().Hopper.Memory)
	d.Cost.Step, d.Cost.Token, d.Cost.Context, d.Cost.Attention = 0, 0, 0, 0
	near(t, "one token", d.step(engine.Work{Tokens: 1}), d.Cost.Experts.Seconds()*8/256)
	near(t, "a chunk", d.step(engine.Work{Tokens: 8192}), d.Cost.Experts.Seconds())
}

func TestTheSchedulersDefaultsFollowTheGPU(t *testing.T) {
	for _, test := range []struct {
		gpu          string
		kind         engine.Kind
		budget, seqs int
	}{
		{"H100", engine.VLLM, 8192, 1024}, {"b200", engine.VLLM, 16_384, 1024}, {"A100", engine.VLLM, 2048, 256}, {"L40S", engine.VLLM, 2048, 256},
		{"rtx pro 6000", engine.VLLM, 8192, 1024}, {"H200", engine.SGLang, 8192, 2048}, {"L40S", engine.SGLang, 4096, 2048},
	} {
		if e := derive(t, dense8B, test.gpu, 1, func(w *Worker) { w.Engine.Kind = test.kind }); e.MaxBatchedTokens != test.budget || e.MaxSeqs != test.seqs || !e.Async {
			t.Errorf("%s on %s has a budget of %d, %d requests and async %v", test.kind, test.gpu, e.MaxBatchedTokens, e.MaxSeqs, e.Async)
		}
	}
	if e := derive(t, moeMLA, "H200", 1, sglang, drafts, func(w *Worker) { w.Ranks = 8 }); e.MaxBatchedTokens != 1024 || e.MaxSeqs != 6 {
		t.Errorf("a rank of SGLang's DP attention has a budget of %d, and %d requests", e.MaxBatchedTokens, e.MaxSeqs)
	}
	d, _ := newWorker(t, moeMLA, "H200", 8, sglang).deploy()
	near(t, "SGLang's share of memory", d.memoryShare(), 0.886)
}

func TestWorkersThatCannotRunAreRefused(t *testing.T) {
	for want, w := range map[string]Worker{
		"does not fit 4 H200 GPUs: in fp8 its weights take 15":    newWorker(t, moeMLA, "H200", 4),
		"It fits with --tensor-parallel-size 16":                  newWorker(t, moeMLA, "H100", 8),
		"It fits with --quantization fp8":                         newWorker(t, hybrid, "L40S", 1, func(w *Worker) { w.MemoryShare = 0.6 }),
		"of the 15.8 that it may use":                             newWorker(t, dense8B, "H100", 1, func(w *Worker) { w.MemoryShare = 0.2 }),
		"--tensor-parallel-size 3 does not divide the model's 32": newWorker(t, dense8B, "H100", 3),
		"whose KV so many GPUs would otherwise each hold":         newWorker(t, dense8B, "H100", 8, splitContext),
		"does not divide --tensor-parallel-size 4":                newWorker(t, moeMLA, "B300", 4, splitContext),
		"--enable-expert-parallel needs an MoE model":             newWorker(t, dense8B, "H100", 2, func(w *Worker) { w.ExpertParallel = true }),
	} {
		if _, _, err := w.Derive(Fitted()); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestAnErrorIsMeasuredOnlyForWorkersLikeThePublishedOnes(t *testing.T) {
	for want, d := range map[string]*derived{Dense: derive(t, dense8B, "H100", 1), Sparse: derive(t, sparse, "B200", 8), Recurrent: derive(t, hybrid, "MI355X", 8)} {
		if d.Error.Kind != want || d.Error.Unmeasured != "" {
			t.Errorf("got %+v for %s", d.Error, want)
		}
	}
	for want, d := range map[string]*derived{
		"this GPU":      derive(t, dense8B, "H100", 1, func(w *Worker) { w.GPU.BF16 = 756 }),
		"several nodes": derive(t, moeMLA, "H100", 16),
		"data-parallel": derive(t, moeMLA, "H200", 4, func(w *Worker) { w.Ranks = 2 }),
		"speculative":   derive(t, dense8B, "H100", 1, drafts),
	} {
		if d.Error.Kind != AnyKind || !strings.Contains(d.Error.Unmeasured, want) {
			t.Errorf("got %+v for %s", d.Error, want)
		}
	}
}

func TestAnUnmeasuredWorkerHasNoSmallerError(t *testing.T) {
	if plain, drafting := derive(t, hybrid, "H200", 8).Error, derive(t, hybrid, "H200", 8, drafts).Error; drafting.TPOT.P90 < plain.TPOT.P90 || drafting.TTFT.P90 < plain.TTFT.P90 {
		t.Errorf("drafts change the error from %+v to %+v", plain, drafting)
	}
}

func TestTheTableHoldsGPUs(t *testing.T) {
	for _, gpu := range GPUs() {
		if err := gpu.Check(); err != nil {
			t.Error(gpu.Name, err)
		}
	}
}
