package vllm

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/setup/profile"
	"github.com/turnload/turnload/internal/testing/realtest"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// fitWorker runs turnload fit with flags, and returns the path and the settings of its profile.
func fitWorker(t testing.TB, flags string) (path string, settings map[string]string) {
	path = filepath.Join(t.TempDir(), "profile.yaml")
	t.Log(realtest.Turnload(t, "fit -o "+path+" "+flags))
	return path, testenv.Must(profile.Read(path)).Settings
}

func TestRealFitFindsThePoolAndTheBlockWithoutMetrics(t *testing.T) {
	url := smallAsync(t).URL
	_, settings := fitWorker(t, "--duration 1s --endpoint "+url+" --scrape "+url+"/no/metrics")
	if settings["block-size"] != "16" || settings["num-gpu-blocks-override"] != "1024" {
		t.Errorf("the profile has %v", settings)
	}
}

// expectFitted fits saved results. What it checks does not depend on their times, which a busy machine bends.
func expectFitted(t *testing.T, results, count string, prompt int) {
	path, _ := fitWorker(t, results)
	fit := testenv.Must(profile.Read(path)).Fit
	if !strings.HasPrefix(fit.Source, count+" of vllm bench serve") || fit.Measured.MaxPrompt != prompt || fit.Error.TTFT == nil || fit.Error.TPOT == nil {
		t.Errorf("the profile has %+v", fit)
	}
}

// rustSweep has vllm-rs run a benchmark for each of some flags, and returns the folder of their results.
func rustSweep(t testing.TB, server *Server, benchmarks ...string) string {
	dir := t.TempDir()
	program := testenv.Must(filepath.Glob(filepath.Join(realtest.Installed(t, "vllm/lib"), "python3*/site-packages/vllm/vllm-rs")))[0]
	for i, flags := range benchmarks {
		args := fmt.Sprintf("bench serve --base-url %s --model %s --tokenizer %s --prompt-token-ids --ignore-eos --disable-tqdm --save-result --result-filename %s/%d.json %s",
			server.URL, Model, realtest.Model(t), dir, i, flags)
		cmd := exec.Command(program, strings.Fields(args)...)
		cmd.Env = []string{"HOME=" + t.TempDir(), "HF_HUB_OFFLINE=1"}
		realtest.Exits(t, 0, cmd)
	}
	return dir
}

func TestRealFitReadsTheResultsOfVLLMRS(t *testing.T) {
	const shape = "--seed 1 --input-len 300 --output-len 8 --num-prompts 4 "
	dir := rustSweep(t, plain(t).usual.Server, shape+"--max-concurrency 1", shape+"--request-rate 20 --burstiness inf", shape+"--max-concurrency 2 --save-detailed")
	expectFitted(t, dir, "3 results", 300)
}

// BenchmarkFitBenchServe fits sweeps of a worker whose costs the fit is not told, and reports how far those are from the
// true ones. With one seed, later benchmarks find the prompts of earlier ones in the cache.
func BenchmarkFitBenchServe(b *testing.B) {
	server := Start(b, Options{Env: []string{"SLEEP_STEP_MS=25", "SLEEP_TOKEN_US=40", DevMode}})
	rustSweep(b, server, "--num-prompts 4 --output-len 8") // the first requests are slow
	for _, c := range []struct {
		name, flags string
		seeds       int
	}{{"detailed", "--save-detailed", 1}, {"means", "", 1}, {"detailed/one-seed", "--save-detailed", 0}, {"means/one-seed", "", 0}} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				server.ResetCache(b)
				var benchmarks []string
				for i, shape := range [][2]int{{1, 500}, {1, 4000}, {2, 4000}, {4, 4000}, {8, 2000}, {16, 2000}} {
					benchmarks = append(benchmarks, fmt.Sprintf("--max-concurrency %d --num-prompts %d --input-len %d --output-len 32 --seed %d %s", shape[0], 4*shape[0], shape[1], i*c.seeds, c.flags))
				}
				_, settings := fitWorker(b, rustSweep(b, server, benchmarks...))
				reportCosts(b, settings)
			}
		})
	}
}

// reportCosts reports the errors of a fit to a worker that sleeps for 25 ms a step, and 40 µs a token.
func reportCosts(b *testing.B, settings map[string]string) {
	for flag, truth := range map[string]time.Duration{"step-time": 25 * time.Millisecond, "token-time": 40 * time.Microsecond} {
		b.ReportMetric(100*(testenv.Must(time.ParseDuration(settings[flag])).Seconds()/truth.Seconds()-1), "%-"+flag)
	}
}

// BenchmarkFit fits a worker whose costs the fit is not told, and predicts agents on it.
// It reports how far each figure is from the true one.
func BenchmarkFit(b *testing.B) {
	server := Start(b, Options{
		Flags: strings.Fields("--block-size 32 --num-gpu-blocks-override 3000 --max-model-len 32768 --max-num-batched-tokens 4096"),
		Env:   []string{"SLEEP_STEP_MS=25", "SLEEP_TOKEN_US=40"},
	})
	path, settings := fitWorker(b, "--duration 40s --endpoint "+server.URL)
	if settings["block-size"] != "32" || settings["num-gpu-blocks-override"] != "3000" {
		b.Errorf("the profile has %v", settings)
	}

	for _, rate := range []string{"0.4", "0.8"} {
		b.Run("rate="+rate, func(b *testing.B) {
			report := func(name string, got, want float64) { b.ReportMetric(100*(got/want-1), "%-"+name) }
			load := "srr --warm-start --warmup 3s --duration 30s --drain 3s --rate " + rate
			for b.Loop() {
				measured := realtest.Load(b, load+" --endpoint "+server.URL).Summary.Windows.Steady
				predicted := realtest.Load(b, load+" --virtual --workers 1 --engine-profile "+path).Summary.Windows.Steady
				b.Logf("measured: TTFT %.4f s, TPOT %.4f s, hit ratio %.3f of %.3f", *measured.TTFT.P50, *measured.TPOT.P50, *measured.PrefixCacheHitRatio, *measured.ExpectedCacheHitRatio)
				report("TTFT-p50", *predicted.TTFT.P50, *measured.TTFT.P50)
				report("TPOT-p50", *predicted.TPOT.P50, *measured.TPOT.P50)
				report("hit-ratio", *predicted.PrefixCacheHitRatio, *measured.PrefixCacheHitRatio)
			}
			reportCosts(b, settings)
		})
	}
}
