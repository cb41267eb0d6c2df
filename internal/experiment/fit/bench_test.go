package fit

import (
	"encoding/csv"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/setup"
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
		flags := fmt.Sprintf("max-num-batched-tokens=2048 max-num-seqs=128 num-gpu-blocks-override=%d", blocks)
		model := fmt.Sprintf(" gpu-type=RTX-PRO-6000 model-config=%s tensor-parallel-size=%d", modelConfig(b, run), map[string]int{"Llama-3.1-8B": 1, "Qwen3-32B": 2}[run])
		for method, given := range map[string]*setup.Setup{"fitted": workerWith(b, flags), "both": workerWith(b, flags+model)} {
			b.Run(run+"/"+method, func(b *testing.B) {
				for b.Loop() {
					result := fitTo(b, &Measurement{Loads: []*Load{load}}, given)
					b.ReportMetric(100**result.Error.TTFT, "%-TTFT-error")
					b.ReportMetric(100**result.Error.TPOT, "%-TPOT-error")
				}
			})
		}
	}
}

func modelConfig(t testing.TB, name string) string {
	return testenv.Shared(t, "gpu/models/"+name+".json")
}

// errorLists holds errors in percent, by the name of their figure.
type errorLists map[string][]float64

func (e errorLists) add(figure string, predicted, measured float64) {
	e[figure] = append(e[figure], 100*math.Abs(predicted/measured-1))
}

func (e errorLists) report(b *testing.B) {
	for figure, errors := range e {
		b.ReportMetric(stats.Percentile(errors, 0.5), "%-"+figure+"-median")
		b.ReportMetric(stats.Percentile(errors, 0.9), "%-"+figure+"-p90")
	}
}

// A heldOutTable is the rows of a table that are fitted, and those that are then predicted.
type heldOutTable struct {
	seen, unseen []point
	// flags describe the worker, and model its model and GPUs.
	flags, model string
}

// benchmarkTables reports the errors on the unseen rows of a prediction, of a fit, and of a fit that
// starts from the prediction. The TTFT is compared up to some concurrency.
func benchmarkTables(b *testing.B, tables []heldOutTable, mostForTTFT int) {
	for _, method := range []string{"predicted", "fitted", "both"} {
		b.Run(method, func(b *testing.B) {
			errors := make(errorLists)
			for b.Loop() {
				for _, table := range tables {
					worker, sent := workerWith(b, table.flags+" "+table.model), routine{10, true}
					if method == "fitted" {
						worker = workerWith(b, table.flags)
					}
					if method != "predicted" {
						m := measurePoints(slices.Clone(table.seen))
						worker = &fitTo(b, m, worker).Worker
						sent = m.routine
					}
					for i, load := range loadsOf(table.unseen, sent) {
						measured := load.Observations[0]
						predicted := play(*engineOf(worker), load).predict(measured)
						errors.add("TPOT", predicted.TPOT, measured.TPOT)
						if table.unseen[i].concurrency <= mostForTTFT {
							errors.add("TTFT", predicted.TTFT, measured.TTFT)
						}
					}
				}
			}
			errors.report(b)
			b.ReportMetric(slices.Max(errors["TPOT"]), "%-TPOT-worst")
			b.ReportMetric(float64(len(errors["TPOT"])), "rows")
		})
	}
}

// BenchmarkGPUTables fits published figures up to a concurrency of 16, and reports the errors at
// 32 to 128, over all tensor-parallel sizes. The figures are from NVIDIA's aiconfigurator.
func BenchmarkGPUTables(b *testing.B) {
	path := testenv.Shared(b, "gpu/concurrency_points.csv")
	for _, c := range []struct{ name, where, sizes, flags, model string }{
		{"Llama-8B/trtllm", "model_path=meta-llama/Llama-3.1-8B-Instruct backend_version=1.0.0rc3", "1 2 4 8", "", modelConfig(b, "Llama-3.1-8B")},
		{"Qwen3-32B/trtllm", "model_path=Qwen/Qwen3-32B backend_version=1.0.0rc3", "1 2 4 8", "", modelConfig(b, "Qwen3-32B") + " quantization=fp8"},
		{"Qwen3-32B/vllm", "backend=vllm precision=", "2 4 8", "", modelConfig(b, "Qwen3-32B")},
		{"Qwen3-32B/sglang", "backend_version=0.5.1.post1", "2 4 8", "engine=sglang", modelConfig(b, "Qwen3-32B")},
	} {
		var tables []heldOutTable
		for size := range strings.FieldsSeq(c.sizes) {
			rows := func(concurrencies string) []point {
				return testenv.Must(FromTable(path, strings.Fields(c.where+" tp_size="+size+" "+concurrencies))).points
			}
			tables = append(tables, heldOutTable{
				rows("concurrency=8 concurrency=16"), rows("concurrency=32 concurrency=64 concurrency=128"),
				c.flags, "gpu-type=H100 tensor-parallel-size=" + size + " model-config=" + c.model,
			})
		}
		b.Run(c.name, func(b *testing.B) { benchmarkTables(b, tables, 128) })
	}
}

// BenchmarkGPULengths fits vLLM's rows with prompts of 1,024 tokens, and reports the errors at 8,192, up to a
// concurrency of 64. It takes one set-up of each model on each GPU. The figures are SemiAnalysis's, from InferenceX.
func BenchmarkGPULengths(b *testing.B) {
	all := testenv.Must(readTable(testenv.Shared(b, "gpu/fixed_shape.csv"), strings.Fields("engine=vllm ep=1 osl=1024 origin=inferencex origin=inferencemax")))
	setUps, order := make(map[string]*heldOutTable), []string{}
	for _, r := range all.rows {
		model := fmt.Sprintf("model-config=%s gpu-type=%s tensor-parallel-size=%s quantization=%s",
			modelConfig(b, all.cell(r, "model")), all.cell(r, "gpu"), all.cell(r, "tp"), all.cell(r, "precision"))
		if setUps[model] == nil {
			setUps[model], order = &heldOutTable{model: model}, append(order, model)
		}
		switch p, table := testenv.Must(all.point(r)), setUps[model]; {
		case p.concurrency > 64:
		case p.input == 1024:
			table.seen = append(table.seen, p.shortened())
		default:
			table.unseen = append(table.unseen, p.shortened())
		}
	}
	var tables []heldOutTable
	taken := make(map[string]bool)
	for _, model := range slices.Backward(order) { // the most GPUs first, so that the pool holds the rows
		pair, _, _ := strings.Cut(model, " tensor-parallel-size")
		if table := setUps[model]; !taken[pair] && len(table.seen) >= 4 && len(table.unseen) > 0 {
			tables, taken[pair] = append(tables, *table), true
		}
	}
	b.Log(len(tables), "set-ups")
	benchmarkTables(b, tables, 8)
}

// shortened returns the mean lengths of InferenceX, which draws them from 80 to 100% of those that it states.
func (p point) shortened() point {
	p.input, p.output = p.input*9/10, p.output*9/10
	return p
}

// BenchmarkGPULongPrompts fits rows on eight H200 with prompts of up to 4,096 tokens, and reports the errors from
// 12,288. The figures are SemiAnalysis's, from InferenceX. They are medians, and are taken for means.
func BenchmarkGPULongPrompts(b *testing.B) {
	text := strings.ReplaceAll(string(testenv.Must(os.ReadFile(testenv.Shared(b, "gpu/length_sweeps.csv")))), "_p50", "")
	path := testenv.WriteFile(b, filepath.Join(b.TempDir(), "sweeps.csv"), text)
	// GLM-5 ran with one draft. Its acceptance is not published, and this is DeepSeek's.
	for model, flags := range map[string]string{"GLM-5": "num-speculative-tokens=1 accepted-tokens=1.85", "Qwen3.5-397B-A17B": ""} {
		rows := func(where string) *table { return testenv.Must(readTable(path, strings.Fields(where+" model="+model))) }
		short, long := rows("isl=1024 isl=2048 isl=4096"), rows("isl=12288 isl=14336 isl=16384")
		b.Run(model, func(b *testing.B) {
			benchmarkTables(b, []heldOutTable{{
				testenv.Must(short.points()), testenv.Must(long.points()), flags,
				"gpu-type=H200 tensor-parallel-size=8 model-config=" + modelConfig(b, model) + " quantization=" + short.values("precision")[0],
			}}, 8)
		})
	}
}
