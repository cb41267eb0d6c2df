package published

import (
	"testing"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/predict"
)

// TestStepsAgainstKernelTimings checks the costs that come from physics on two GPUs that gave no constant.
// It prints its table under -v.
func TestStepsAgainstKernelTimings(t *testing.T) {
	listed := newWorker(readModel(t, "Llama-3.1-8B"), "RTX-PRO-6000", engine.VLLM, predict.Deployment{})
	other := listed
	other.GPU = predict.GPU{Name: "RTX 4090", Family: predict.Ada, MemoryGiB: 24, BandwidthTBps: 1.008, BF16: 165, LinkGBps: 32}
	rows := readTable(t, "llama8b_steps.csv.zst")
	for name, w := range map[string]predict.Worker{"RTXPRO6000": listed, "RTX4090": other} {
		config, _, err := w.Derive(predict.Fitted())
		if err != nil {
			t.Fatal(err)
		}
		attentionOnly := config
		attentionOnly.Cost.Step, attentionOnly.Cost.Token = 0, 0
		var reading, attending, mixed, steps misses
		for _, r := range rows {
			if r.text("gpu") != name {
				continue
			}
			var batch []engine.Work
			for range r.count("decodes") {
				batch = append(batch, engine.Work{Context: r.count("decode_context"), Tokens: 1})
			}
			decodes := len(batch)
			if tokens := r.count("prefill_tokens"); tokens > 0 {
				batch = append(batch, engine.Work{Context: r.count("prefill_context"), Tokens: tokens, Prefill: true})
			}
			steps.add(1000*stepSeconds(&config, batch...), r.number("step_ms"))
			// Below this, launches make up most of a kernel's time.
			const longMs = 5
			switch predicted, measured := 1000*stepSeconds(&attentionOnly, batch...), r.number("attention_ms"); {
			case measured < longMs:
			case decodes == len(batch):
				reading.add(predicted, measured)
			case decodes == 0:
				attending.add(predicted, measured)
			default:
				mixed.add(predicted, measured)
			}
		}
		t.Logf("%s: rows, median, p90, bias\n| decodes' attention | %v |\n| a prefill's attention | %v |\n| both | %v |\n| the whole step | %v |", name, reading, attending, mixed, steps)
		if reading.spread().Median > 0.15 || attending.spread().Median > 0.45 {
			t.Errorf("%s: the reading of KV or the work of attention is far from the kernels'", name)
		}
	}
}
