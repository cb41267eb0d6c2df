package fit

import (
	"encoding/json"
	"fmt"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// workerWith returns the resolved worker that some flags describe, each as KEY=VALUE.
func workerWith(t testing.TB, flags string) *setup.Setup {
	t.Helper()
	s := setup.New(setup.Worker)
	for flag := range strings.FieldsSeq(flags) {
		key, value, _ := strings.Cut(flag, "=")
		if err := s.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	if err := s.Resolve(func(string) string { return "" }); err != nil {
		t.Fatal(err)
	}
	return &s
}

// A benchmark sends requests of one length from some slots, for some rounds.
type benchmark struct {
	input, output, slots, rounds int
	// cached is how many of its first prompts the worker has in its cache.
	cached int
}

// savedResult has the keys that 'vllm bench serve' saves, under their own names.
type savedResult struct {
	Date         string      `json:"date"`
	Model        string      `json:"model_id"`
	Rate         string      `json:"request_rate"`
	Concurrency  int         `json:"max_concurrency"`
	Completed    int         `json:"completed"`
	InputTokens  int         `json:"total_input_tokens"`
	OutputTokens int         `json:"total_output_tokens"`
	MeanTTFT     float64     `json:"mean_ttft_ms"`
	MeanTPOT     float64     `json:"mean_tpot_ms"`
	Inputs       []int       `json:"input_lens,omitempty"`
	Outputs      []int       `json:"output_lens,omitempty"`
	Starts       []float64   `json:"start_times,omitempty"`
	TTFTs        []float64   `json:"ttfts,omitempty"`
	Gaps         [][]float64 `json:"itls,omitempty"`
}

// on returns what a benchmark saves of a worker, with --save-detailed.
func (b benchmark) on(truth *setup.Setup) savedResult {
	load := loadsOf([]point{{input: b.input, output: b.output, concurrency: b.slots}}, routine{rounds: b.rounds})[0]
	count := len(load.Requests)
	load = load.primed(func(i int) int { return b.input * min(1, max(0, b.cached-i)) })
	load.placement = placement{truth.Cluster.Simulator.Ranks, truth.Cluster.Simulator.Lockstep, true}
	saved := savedResult{Model: "m", Rate: "inf", Concurrency: b.slots, Completed: count, InputTokens: count * b.input, OutputTokens: count * b.output}
	for _, o := range play(truth.Cluster.Simulator.Engine, load).outcomes[load.primers:] {
		ttft, decode := (o.firstToken - o.arrival).Seconds(), (o.finish - o.firstToken).Seconds()
		saved.Inputs, saved.Outputs = append(saved.Inputs, b.input), append(saved.Outputs, b.output)
		saved.Starts, saved.TTFTs, saved.Gaps = append(saved.Starts, o.arrival.Seconds()), append(saved.TTFTs, ttft), append(saved.Gaps, []float64{decode / 2, decode / 2})
		saved.MeanTTFT += 1000 * ttft / float64(count)
		saved.MeanTPOT += 1000 * decode / float64(count*(b.output-1))
	}
	return saved
}

func meansOnly(r *savedResult) {
	r.Inputs, r.Outputs, r.Starts, r.TTFTs, r.Gaps = nil, nil, nil, nil, nil
}

func asSaved(*savedResult) {}

// benchmarked returns what the results of some benchmarks tell, after an edit of each.
func benchmarked(t testing.TB, truth *setup.Setup, edit func(*savedResult), benchmarks ...benchmark) *Measurement {
	t.Helper()
	dir := t.TempDir()
	for i, b := range benchmarks {
		saved := b.on(truth)
		saved.Date = fmt.Sprintf("20270101-1200%02d", i)
		edit(&saved)
		// The names sort against the dates.
		testenv.WriteFile(t, filepath.Join(dir, fmt.Sprintf("%d.json", 99-i)), testenv.Must(json.Marshal(saved)))
	}
	m, err := FromBenchServe([]string{dir}, nil)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// shortPrompts is a sweep such as people publish.
func shortPrompts() []benchmark {
	return []benchmark{{1024, 128, 1, 4, 0}, {256, 128, 4, 4, 0}, {2048, 128, 4, 4, 0}, {1024, 128, 16, 3, 0}, {256, 128, 32, 3, 0}, {1024, 128, 64, 3, 0}}
}

func longPrompts() []benchmark {
	return append(shortPrompts(), benchmark{16_000, 128, 8, 2, 0}, benchmark{64_000, 128, 1, 3, 0}, benchmark{48_000, 256, 4, 2, 0})
}

// coldPrefill returns the seconds to the first token of a prompt that has the worker to itself.
func coldPrefill(worker *setup.Setup, tokens int) float64 {
	return benchmark{tokens, 2, 1, 1, 0}.on(worker).MeanTTFT / 1000
}

// BenchmarkKnownTruth fits workers whose true costs are each from a third of their prediction to three times it, on the means
// of benchmarks with 3% of noise. It reports the median and the 90th percentile of the errors on loads that no fit saw.
func BenchmarkKnownTruth(b *testing.B) {
	for _, data := range []struct {
		name       string
		benchmarks []benchmark
	}{{"short", shortPrompts()}, {"long", longPrompts()}} {
		for _, method := range []string{"predicted", "fitted", "both"} {
			b.Run(data.name+"/"+method, func(b *testing.B) {
				errors := make(errorLists)
				for b.Loop() {
					for seed := range 18 {
						flags := []string{"DeepSeek-R1.json gpu-type=B200 tensor-parallel-size=8", "Qwen3-30B-A3B.json gpu-type=H200 tensor-parallel-size=2", "gpt-oss-120b.json gpu-type=B200"}
						model := "model-config=" + testenv.Shared(b, "gpu/models") + "/" + flags[seed%len(flags)]
						truth, worker, random := workerWith(b, model), workerWith(b, model), rand.New(rand.NewPCG(uint64(seed), 0))
						scaleCosts(truth, func(string) float64 { return math.Pow(3, 2*random.Float64()-1) })
						m := benchmarked(b, truth, func(r *savedResult) {
							meansOnly(r)
							r.MeanTTFT, r.MeanTPOT = r.MeanTTFT*(1+0.03*random.NormFloat64()), r.MeanTPOT*(1+0.03*random.NormFloat64())
						}, data.benchmarks...)
						if method == "fitted" {
							worker = workerWith(b, "")
						}
						if method != "predicted" {
							worker = &fitTo(b, m, worker).Worker
						}
						many, agents := benchmark{3000, 256, 128, 3, 0}, benchmark{50_000, 512, 8, 1, 8}
						errors.add("batch-TPOT", many.on(worker).MeanTPOT, many.on(truth).MeanTPOT)
						errors.add("agents-TPOT", agents.on(worker).MeanTPOT, agents.on(truth).MeanTPOT)
						errors.add("cold-TTFT", coldPrefill(worker, 120_000), coldPrefill(truth, 120_000))
					}
				}
				errors.report(b)
			})
		}
	}
}

func scaleCosts(worker *setup.Setup, factor func(flag string) float64) {
	for _, t := range allTerms() {
		cost := t.in(&engineOf(worker).Cost)
		*cost = seconds(cost.Seconds() * factor(t.flag))
	}
}

func engineOf(worker *setup.Setup) *engine.Config { return &worker.Cluster.Simulator.Engine }
