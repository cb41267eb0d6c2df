package vllm

import (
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
	cost := func(flag string) float64 { return float64(testenv.Must(time.ParseDuration(settings[flag]))) }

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
			report("step-time", cost("step-time"), float64(25*time.Millisecond))
			report("token-time", cost("token-time"), float64(40*time.Microsecond))
		})
	}
}
