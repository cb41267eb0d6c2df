package worker

import (
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/model/shape"
)

func builtInWorker() Config {
	c := DefaultConfig()
	c.Engine.Blocks, c.MaxModelLen = 20_000, 200_000
	return c
}

func predictedWorker() Config {
	c := builtInWorker()
	c.Ranks, c.Deployment = 2, predict.Deployment{ModelConfig: "Qwen/Qwen3-32B", TensorParallel: 4}
	c.Prediction = &predict.Prediction{
		Model: &shape.Model{Type: "qwen3"}, GPU: predict.GPU{Name: "H200"}, Weights: shape.FP8, KV: shape.BF16,
		Error: predict.Error{Kind: "dense models", TTFT: predict.Spread{Median: 0.1, P90: 0.25}, TPOT: predict.Spread{Median: 0.05, P90: 0.2}},
	}
	return c
}

func changed(c Config, change func(*Config)) Config {
	change(&c)
	return c
}

func fittedTo4000(c *Config) {
	c.Profile = &Fit{Source: "gpu1", Measured: Range{MaxPrompt: 4000}, Error: Errors{TTFT: new(0.03), TPOT: new(-0.1)}}
}

func TestABasisFollowsTheWorkerAndItsLoad(t *testing.T) {
	predicted, fitted := predictedWorker(), changed(builtInWorker(), fittedTo4000)
	byHand := func(c *Config) { c.Profile = &Fit{Source: "a guess"} }
	withoutAttention := changed(fitted, func(c *Config) { c.Engine.Cost.Attention = 0 })
	undetermined := changed(fitted, func(c *Config) { fittedTo4000(c); c.Profile.Undetermined = []string{"context-time"} })
	overridden := func(c *Config) { c.Overrides = []string{"context-time"} }
	short := slices.Repeat([]int{1000}, 99)

	measured := &Margin{Scaling{1 / 1.25, 1 / 1.2}, Scaling{1 / 0.75, 1 / 0.8}}
	unmeasured := &Margin{Scaling{0.5, 1 / 1.2}, Scaling{2, 1 / 0.8}}
	beyondFit := &Margin{Scaling{0.5, 1 / 1.1}, Scaling{2, 1 / 0.9}}
	for _, c := range []struct {
		name    string
		worker  Config
		prompts []int
		label   string
		says    string
		margin  *Margin
		far     bool
	}{
		{"built in", builtInWorker(), []int{100_000}, "", "8B model", nil, false},
		{"short prompts", predicted, []int{32_768}, "unfitted prediction", "Qwen3-32B on 8 H200 GPUs (fp8 weights, bf16 KV). Predictions for dense models were off by 10% in TTFT and 5% in TPOT", measured, false},
		{"one long prompt", predicted, append(short, 32_769), "unfitted prediction", "reach 32,769 tokens, and beyond 32,768 its error is unmeasured", unmeasured, false},
		{"a profile that only names a model", changed(predicted, byHand), short, "unfitted prediction", "dense models", measured, false},
		{"an overridden cost", changed(predicted, overridden), short, "unfitted prediction", "KV). Its error is unmeasured, since its speed was changed by --context-time.", unmeasured, false},
		{"a worker unlike any measured", changed(predictedWorker(), func(c *Config) { c.Prediction.Error.Unmeasured = "no such GPU" }), short, "unfitted prediction", "unmeasured: no such GPU", unmeasured, false},
		{"by hand", changed(builtInWorker(), byHand), []int{100_000}, "unmeasured profile", "its error is unknown", nil, false},
		{"within a fit", fitted, []int{5000}, "", "3.0% in TTFT and 10.0% in TPOT", nil, false},
		{"a changed fit", changed(fitted, overridden), short, "changed since its fit", "unmeasured", nil, false},
		{"beyond a fit", fitted, []int{16_000}, "beyond its fit", "unmeasured", beyondFit, false},
		{"far beyond a fit", fitted, []int{16_001}, "beyond its fit", "unmeasured", beyondFit, true},
		{"few prompts but most of the work", fitted, append(short, 120_000), "beyond its fit", "unmeasured", beyondFit, true},
		{"a trifle of the work", fitted, append(slices.Repeat(short, 10), 17_000), "", "A fitted profile.", nil, false},
		{"a cost of 0", withoutAttention, []int{8001}, "beyond its fit", "unmeasured", beyondFit, true},
		{"an undetermined cost", undetermined, []int{8001}, "beyond its fit", "unmeasured", beyondFit, true},
		{"which a flag gives", changed(undetermined, overridden), []int{8001}, "beyond its fit", "unmeasured", beyondFit, false},
		{"a fit with a model", changed(predicted, fittedTo4000), []int{120_000}, "beyond its fit", "A fitted profile of Qwen3-32B", unmeasured, false},
	} {
		b := c.worker.Basis().Under(slices.Values(c.prompts))
		if b.Label() != c.label || !strings.Contains(b.Describe(), c.says) || (b.WhyNoVerdict() != "") != c.far {
			t.Errorf("%s: [%s] %s %s", c.name, b.Label(), b.Describe(), b.WhyNoVerdict())
		}
		if got := b.Margin(); (got == nil) != (c.margin == nil) || got != nil && got.String() != c.margin.String() {
			t.Errorf("%s: the margin is %v, want %v", c.name, got, c.margin)
		}
	}
}

func TestALargeErrorGivesABoundedMargin(t *testing.T) {
	for share, want := range map[float64][2]float64{0: {1, 1}, 0.5: {1 / 1.5, 2}, 0.99: {1 / 1.99, 2}, 3: {0.25, 4}} {
		if least, most := factorsWithin(share); math.Abs(least-want[0])+math.Abs(most-want[1]) > 1e-9 {
			t.Errorf("an error of %v allows %v to %v, want %v", share, least, most, want)
		}
	}
}

func TestScalingMovesAPrefillAndADecodeApart(t *testing.T) {
	base := builtInWorker()
	times := func(c Config) (prefill, decode float64) {
		_, step := c.playAlone(50_000, 2)
		return c.ColdTTFT(100_000).Seconds(), step.Seconds()
	}
	prefill, decode := times(base)
	for _, by := range []Scaling{{2, 1}, {0.5, 1}, {1, 1.5}} {
		gotPrefill, gotDecode := times(base.Scaled(by))
		if math.Abs(gotPrefill/prefill/by.Prefill-1) > 0.02 || math.Abs(gotDecode/decode/by.Decode-1) > 0.02 {
			t.Errorf("scaled by %v, a prefill takes %.3f times as long and a decode %.3f", by, gotPrefill/prefill, gotDecode/decode)
		}
	}
}

func TestAColdPromptPaysForEveryChunk(t *testing.T) {
	c := builtInWorker()
	c.Engine.MaxBatchedTokens = 1000
	cost := &c.Engine.Cost
	cost.Context, cost.Attention, cost.Request = 0, 0, time.Second
	if got, want := c.ColdTTFT(10_000), time.Second+10*cost.Step+10_000*cost.Token; got != want {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestAModelIsNamedByItsPath(t *testing.T) {
	for path, want := range map[string]string{
		"Qwen/Qwen3-32B": "Qwen3-32B", "/models/GLM-5.2/config.json": "GLM-5.2", "models/GLM-5.2/": "GLM-5.2", "GLM-5.2.json": "GLM-5.2",
		"config.json": "qwen3", "../config.json": "qwen3", "hub/models--Qwen--Qwen3-8B/snapshots/9c925d/config.json": "Qwen/Qwen3-8B",
	} {
		c := predictedWorker()
		if c.Deployment.ModelConfig = path; c.modelName() != want {
			t.Errorf("%s gives %q, want %q", path, c.modelName(), want)
		}
	}
}

func TestWhatAServerTellsOfItsWorker(t *testing.T) {
	told := func(c Config) string { return string(c.Basis().Public()) }
	fitted := told(changed(builtInWorker(), fittedTo4000))
	if strings.Contains(fitted, "gpu1") {
		t.Errorf("the source is told: %s", fitted)
	}
	for _, text := range []string{"", "[]", told(builtInWorker()), `{"basis":"fitted"}`, `{"basis":"predicted"}`, `{"basis":"other"}`} {
		if b := LeastTrusted([]string{text}, strings.ToUpper); b != nil {
			t.Errorf("%s gives %+v", text, b)
		}
	}
	withCommand := strings.Replace(told(predictedWorker()), "{", `{"fit_command":"rm -r .",`, 1)
	b := LeastTrusted([]string{fitted, withCommand}, strings.ToUpper)
	if b.Kind != Predicted || b.FitCommand != "" || !strings.Contains(b.Describe(), "QWEN3-32B ON 8 H200") || !strings.Contains(b.Describe(), "DENSE MODELS") {
		t.Errorf("got %+v", b)
	}
}
