package fit

import (
	"bytes"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// modelOf returns the flags for a model of some 20 billion weights on an H100, with further keys in its config.
func modelOf(t testing.TB, keys string) string {
	config := `{"hidden_size": 2048, "num_hidden_layers": 32, "num_attention_heads": 32, "intermediate_size": 8192, "vocab_size": 100000,
		"max_position_embeddings": 131072, "num_experts": 64, "num_experts_per_tok": 4, "moe_intermediate_size": 1536, ` + keys + "}"
	return "gpu-type=H100 model-config=" + testenv.WriteFile(t, filepath.Join(t.TempDir(), "config.json"), config)
}

func smallMoE(t testing.TB) string { return modelOf(t, `"num_key_value_heads": 4, "head_dim": 128`) }

func expectNear(t *testing.T, what string, got, want, tolerance float64) {
	t.Helper()
	if !(math.Abs(got/want-1) <= tolerance) {
		t.Errorf("%s is %.4g, want %.4g within %v%%", what, got, want, 100*tolerance)
	}
}

func expectNote(t *testing.T, result *Result, want string) {
	t.Helper()
	if !strings.Contains(strings.Join(result.Notes, "\n"), want) {
		t.Errorf("the notes lack %q: %q", want, result.Notes)
	}
}

func tinyPrompts() []benchmark {
	return []benchmark{{64, 32, 1, 3, 0}, {400, 32, 1, 3, 0}, {200, 32, 4, 2, 0}, {64, 32, 8, 2, 0}, {200, 32, 16, 2, 0}}
}

func TestGoodDataOverrulesAPrediction(t *testing.T) {
	t.Parallel()
	latent := `"kv_lora_rank": 512, "qk_rope_head_dim": 64, "qk_nope_head_dim": 128, "v_head_dim": 128`
	for name, flags := range map[string]string{
		"MLA":         modelOf(t, latent),
		"SGLang":      smallMoE(t) + " engine=sglang",
		"speculation": smallMoE(t) + " num-speculative-tokens=2 accepted-tokens=2",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			truth := workerWith(t, flags)
			factors := map[string]float64{"step-time": 3, "expert-time": 0.3, "token-time": 4, "context-time": 3.5, "attention-time": 0.3, "request-time": 1, "prompt-time": 1}
			scaleCosts(truth, func(flag string) float64 { return factors[flag] })
			m := benchmarked(t, truth, meansOnly, append(tinyPrompts(), benchmark{8000, 32, 2, 1, 0}, benchmark{100_000, 32, 1, 2, 0}, benchmark{30_000, 256, 4, 1, 0})...)
			result := fitTo(t, m, workerWith(t, flags+" enable-prefix-caching=false"))
			for _, term := range allTerms()[:5] {
				expectCost(t, result, term.flag, *term.in(&engineOf(truth).Cost), 0.15)
			}
			expectNote(t, result, "multiplied the predicted --step-time by ")
		})
	}
}

func TestWhatShortPromptsCannotTellStaysAsPredicted(t *testing.T) {
	t.Parallel()
	model := smallMoE(t)
	truth, predicted := workerWith(t, model), engineOf(workerWith(t, model))
	scaleCosts(truth, func(flag string) float64 { return 1 + 0.1*float64(len(flag)%4) })
	// Errors that fall as the prompts grow would drive both costs below 0.
	m := benchmarked(t, truth, func(r *savedResult) {
		meansOnly(r)
		r.MeanTPOT *= 1.05 - float64(r.InputTokens/r.Completed)/4000
	}, tinyPrompts()...)
	result := fitTo(t, m, workerWith(t, model))
	expectCost(t, result, "context-time", predicted.Cost.Context, 0.01)
	expectCost(t, result, "attention-time", predicted.Cost.Attention, 0.01)
	expectNote(t, result, "cannot tell --context-time, --attention-time")
	if fitted := engineOf(&result.Worker); fitted.Blocks != predicted.Blocks || fitted.MaxBatchedTokens != predicted.MaxBatchedTokens || !slices.Contains(result.Undetermined, "attention-time") {
		t.Errorf("the worker is %+v, with %q undetermined; want the predicted pool and budget of %+v", fitted, result.Undetermined, predicted)
	}
}

// Each source becomes loads, of which these are the kinds: a table's rows, a benchmark's means, and single requests.
func TestWithoutAModelAnUntoldCostIsNeitherZeroNorSilent(t *testing.T) {
	t.Parallel()
	truth := workerWith(t, "step-time=12ms token-time=54us context-time=0 attention-time=0")
	var rows []point
	for _, b := range tinyPrompts() {
		saved := b.on(truth)
		rows = append(rows, point{input: b.input, output: b.output, concurrency: b.slots, ttft: saved.MeanTTFT / 1000, tpot: saved.MeanTPOT / 1000})
	}
	for name, m := range map[string]*Measurement{
		"table": measurePoints(rows), "means": benchmarked(t, truth, meansOnly, tinyPrompts()...), "requests": benchmarked(t, truth, asSaved, tinyPrompts()...),
	} {
		t.Run(name, func(t *testing.T) {
			result, typical := fitTo(t, m, workerWith(t, "max-num-batched-tokens=8192 enable-prefix-caching=false")), engine.DefaultCost()
			// The worker is half as fast as the default one.
			expectCost(t, result, "attention-time", 2*typical.Attention, 0.1)
			expectCost(t, result, "context-time", typical.Context, 0.1)
			expectNote(t, result, "Give --model-config and --gpu-type, or measure longer prompts")
			if !slices.Contains(result.Undetermined, "attention-time") || !slices.Contains(result.Undetermined, "context-time") {
				t.Errorf("the undetermined costs are %q", result.Undetermined)
			}
		})
	}
}

func TestTablesOfShortPromptsGiveLongPrefillsInProportionToTheGPUs(t *testing.T) {
	t.Parallel()
	cold := func(size string) float64 {
		where := "model_path=Qwen/Qwen3-32B backend=vllm precision= osl=128 concurrency=8 concurrency=16 concurrency=32 tp_size=" + size
		m := testenv.Must(FromTable(testenv.Shared(t, "gpu/concurrency_points.csv"), strings.Fields(where)))
		model := workerWith(t, "gpu-type=H100 tensor-parallel-size="+size+" model-config="+modelConfig(t, "Qwen3-32B"))
		fitted := &fitTo(t, m, model).Worker
		expectNear(t, "the time to read KV", engineOf(fitted).Cost.Context.Seconds(), engineOf(model).Cost.Context.Seconds(), 0.5)
		return coldPrefill(fitted, 120_000)
	}
	// The weights take 7.7e15 operations and attention 1.5e16, so four H100 at their peak would need 5.8 s.
	if two, four := cold("2"), cold("4"); four < 5.8 || two/four < 1.5 || two/four > 2.1 {
		t.Errorf("120,000 tokens take %.1f s on two GPUs, and %.1f s on four", two, four)
	}
}

func TestAProfileStatesAllThatWasPredicted(t *testing.T) {
	t.Parallel()
	flags := smallMoE(t) + " num-speculative-tokens=2 accepted-tokens=2"
	result := fitTo(t, tableOf(t, "100,5,1,40,4", "100,5,2,45,4.5", "100,5,4,50,5"), workerWith(t, flags))
	profile := result.Worker.Profile(result.Fit)
	for flag := range strings.FieldsSeq(`model-config gpu-type tensor-parallel-size engine step-time expert-time draft-time token-time context-time attention-time
		mixed-context-time request-time prompt-time kv-bytes-per-token num-gpu-blocks-override block-size max-num-batched-tokens max-num-seqs async-scheduling`) {
		if profile.Settings[flag] == "" {
			t.Errorf("the profile lacks %s", flag)
		}
	}
	var text bytes.Buffer
	if err := profile.Write(&text); err != nil {
		t.Fatal(err)
	}
	sim := setup.New(setup.Sim)
	sim.EngineProfile = testenv.WriteFile(t, filepath.Join(t.TempDir(), "profile.yaml"), text.String())
	if err := sim.Resolve(nil); err != nil {
		t.Fatal(err)
	}
	read, fitted := *engineOf(&sim), *engineOf(&result.Worker)
	if read.Cost.Shape = fitted.Cost.Shape; read != fitted {
		t.Errorf("the profile reads as %+v, want %+v", read, fitted)
	}
}

func TestAWorkersOwnSizesWinOverThePrediction(t *testing.T) {
	const limit = 65_536
	plain := workerWith(t, smallMoE(t))
	hybrid, windowed := workerWith(t, smallMoE(t)), workerWith(t, smallMoE(t))
	engineOf(hybrid).Hybrid, engineOf(hybrid).StateBlocks = true, 3
	engineOf(windowed).Window, engineOf(windowed).WindowShare = 128, 1
	for name, c := range map[string]struct {
		worker *setup.Setup
		filled bool
		blocks int
	}{
		// vLLM states room for ten requests of the limit, of 128 blocks each.
		"plain": {plain, false, 10 * 128},
		// Each also has two states.
		"hybrid": {hybrid, false, 10 * (128 + 2*3)},
		// Each also has the window and two steps of 8,192 tokens, in 33 blocks, and a block in which the window starts.
		"windowed":       {windowed, false, 10 * (128 + 34)},
		"filled":         {plain, true, 10 * 128},
		"filled, hybrid": {hybrid, true, engineOf(hybrid).PoolTokens() / 512},
	} {
		m := &Measurement{BlockTokens: 512, PoolTokens: 10 * limit, MaxContext: limit, poolWasFilled: c.filled}
		config, err := (&Result{Worker: *c.worker}).sizeEngine(m, c.worker)
		if err != nil || config.HashUnit != 512 || config.Blocks != c.blocks {
			t.Errorf("%s: %d blocks of %d tokens, want %d of 512: %v", name, config.Blocks, config.HashUnit, c.blocks, err)
		}
	}
}

func TestAnUntoldCostOfMixedStepsIsDroppedHoweverWellItFits(t *testing.T) {
	truth := workerWith(t, "mixed-context-time=400us")
	p := &problem{terms: termsOf(known()), loads: benchmarked(t, truth, asSaved, benchmark{4000, 32, 4, 3, 0}).Loads, ttftWeight: 1, scale: 1}
	if got := p.dropOptional(t.Context(), p.evaluate(*engineOf(truth)), []string{mixedTimeKey}).config.Cost.MixedContext; got != 0 {
		t.Errorf("--mixed-context-time is %v", got)
	}
}
