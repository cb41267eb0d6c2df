package fit

import (
	"encoding/csv"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// BenchmarkGPURuns fits the first third of two overloaded runs of vLLM on real GPUs, and
// reports the errors of the means on the rest. They were measured by LLMServingSim's authors.
func BenchmarkGPURuns(b *testing.B) {
	file := testenv.Must(os.Open(testenv.Shared(b, "gpu/vllm_requests.csv")))
	defer file.Close()
	rows := testenv.Must(csv.NewReader(file).ReadAll())
	for run, blocks := range map[string]int{"Llama-3.1-8B": 36_578, "Qwen3-32B": 28_614} {
		load := new(Load)
		for _, row := range rows {
			if !strings.HasSuffix(row[0], run) {
				continue
			}
			cell := func(name string) float64 {
				return testenv.Must(strconv.ParseFloat(row[slices.Index(rows[0], name)], 64))
			}
			i := load.add(Request{
				Arrival: seconds(cell("queued_s")), After: none, Base: int(cell("shares_with")), Shared: 16 * int(cell("shared_blocks_of_16")),
				Prompt: int(cell("input_tokens")), Output: int(cell("output_tokens")),
			})
			load.Observations = append(load.Observations, Observation{
				First: i, Last: i, HeldOut: i >= 100, TTFT: cell("first_token_s") - cell("queued_s"),
				TPOT: (cell("last_token_s") - cell("first_token_s")) / (cell("output_tokens") - 1),
			})
		}
		given := known(budgetKey, seqsKey)
		given.Cluster.Simulator.Engine.MaxBatchedTokens, given.Cluster.Simulator.Engine.MaxSeqs = 2048, 128
		b.Run(run, func(b *testing.B) {
			for b.Loop() {
				result := testenv.Must(Fit(b.Context(), &Measurement{Loads: []*Load{load}, PoolTokens: 16 * blocks}, given))
				b.ReportMetric(100**result.Error.TTFT, "%-TTFT-error")
				b.ReportMetric(100**result.Error.TPOT, "%-TPOT-error")
			}
		})
	}
}

// BenchmarkGPUTables fits published figures up to a concurrency of 16, and reports the errors at
// 32 to 128, over all tensor-parallel sizes. The figures are from NVIDIA's aiconfigurator.
func BenchmarkGPUTables(b *testing.B) {
	path := testenv.Shared(b, "gpu/concurrency_points.csv")
	for _, c := range []struct{ name, where, sizes string }{
		{"Llama-8B/trtllm", "model_path=meta-llama/Llama-3.1-8B-Instruct backend_version=1.0.0rc3", "1 2 4 8"},
		{"Qwen3-32B/trtllm", "model_path=Qwen/Qwen3-32B backend_version=1.0.0rc3", "1 2 4 8"},
		{"Qwen3-32B/vllm", "backend=vllm precision=", "2 4 8"},
		{"Qwen3-32B/sglang", "backend_version=0.5.1.post1", "2 4 8"},
	} {
		b.Run(c.name, func(b *testing.B) {
			var ttft, tpot []float64
			for b.Loop() {
				for size := range strings.FieldsSeq(c.sizes) {
					where := strings.Fields(c.where + " tp_size=" + size)
					light := testenv.Must(FromTable(path, append(where, "concurrency=8", "concurrency=16")))
					result := testenv.Must(Fit(b.Context(), light, known()))
					heavy := testenv.Must(FromTable(path, append(where, "concurrency=32", "concurrency=64", "concurrency=128")))
					rounds := len(light.Loads[0].Requests) / light.points[0].concurrency
					for _, load := range loadsOf(heavy.points, rounds) {
						measured := load.Observations[0]
						predicted := play(result.Worker.Cluster.Simulator.Engine, load).predict(measured)
						ttft = append(ttft, 100*math.Abs(predicted.TTFT/measured.TTFT-1))
						tpot = append(tpot, 100*math.Abs(predicted.TPOT/measured.TPOT-1))
					}
				}
			}
			slices.Sort(ttft)
			slices.Sort(tpot)
			b.ReportMetric(stats.Quantile(ttft, 0.5), "%-TTFT-median")
			b.ReportMetric(stats.Quantile(tpot, 0.5), "%-TPOT-median")
			b.ReportMetric(slices.Max(tpot), "%-TPOT-worst")
		})
	}
}
