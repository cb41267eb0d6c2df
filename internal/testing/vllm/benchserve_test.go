package vllm

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// A benchResult is what vllm bench serve saves.
type benchResult struct {
	InputTokens  int64   `json:"total_input_tokens"`
	OutputTokens int64   `json:"total_output_tokens"`
	Throughput   float64 `json:"output_throughput"`
	TTFT         float64 `json:"mean_ttft_ms"`
	TPOT         float64 `json:"mean_tpot_ms"`
	ITL          float64 `json:"median_itl_ms"`
	Latency      float64 `json:"mean_e2el_ms"`
}

// sendWithBoth has vllm bench serve and turnload each send requests of 1,000 tokens in and 50 out, eight at a time.
// It checks that both count the same tokens, and that vLLM did the same work for both. The former saves its result at path.
func sendWithBoth(t testing.TB, server *Server, requests int, path string) (theirs benchResult, ours *metrics.Summary) {
	const shape = "--input-len 1000 --output-len 50"
	args := fmt.Sprintf(`-m vllm.entrypoints.cli.main bench serve --base-url %s --model %s --tokenizer %s --dataset-name random %s
		--ignore-eos --num-prompts %d --max-concurrency 8 --percentile-metrics ttft,tpot,itl,e2el --disable-tqdm --save-result --save-detailed --result-filename %s`,
		server.URL, Model, realtest.Model(t), shape, requests, path)
	before := server.counted(t)
	realtest.Exits(t, 0, python(t, strings.Fields(args)...))
	if err := json.Unmarshal(testenv.Must(os.ReadFile(path)), &theirs); err != nil {
		t.Fatal(err)
	}
	between := server.counted(t)
	run := realtest.Load(t, fmt.Sprintf("replay %s --sessions %d --concurrency 8 --endpoint %s", shape, requests, server.URL))
	run.Succeeded(t, requests)

	ours = &run.Summary.Windows.Steady
	if ours.TotalInputTokens != theirs.InputTokens || ours.TotalOutputTokens != theirs.OutputTokens {
		t.Errorf("turnload counts %d tokens in and %d out, and vllm bench serve %+v", ours.TotalInputTokens, ours.TotalOutputTokens, theirs)
	}
	if first, second := between.minus(before), server.counted(t).minus(between); first != second {
		t.Errorf("vLLM counted %+v for vllm bench serve, and %+v for turnload", first, second)
	}
	return theirs, ours
}

func TestRealOneShapeIsTheLoadOfBenchServe(t *testing.T) {
	path := filepath.Join(t.TempDir(), "result.json")
	sendWithBoth(t, plain(t).usual.Server, 16, path)
	// A start of vllm bench serve takes long, so this also stands for a fit of its file.
	expectFitted(t, path, "1 result", 1000)
}

// BenchmarkBenchServe gives turnload's figures over those of vllm bench serve.
func BenchmarkBenchServe(b *testing.B) {
	server := Start(b, Options{Env: []string{"SLEEP_STEP_MS=25", "SLEEP_TOKEN_US=40"}})
	realtest.Load(b, replayShape(b, 8, 8, 1000, 8)+"--endpoint "+server.URL) // the first requests are slow
	theirs, ours := sendWithBoth(b, server, 80, filepath.Join(b.TempDir(), "result.json"))
	b.Logf("vllm bench serve: %+v", theirs)
	b.ReportMetric(*ours.TTFT.Mean*1000/theirs.TTFT, "x-TTFT")
	b.ReportMetric(*ours.TPOT.Mean*1000/theirs.TPOT, "x-TPOT")
	b.ReportMetric(*ours.ITL.P50*1000/theirs.ITL, "x-ITL")
	b.ReportMetric(*ours.Latency.Mean*1000/theirs.Latency, "x-latency")
	b.ReportMetric(*ours.OutputTokensPerS/theirs.Throughput, "x-throughput")
}
