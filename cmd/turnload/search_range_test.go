package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/experiment/search"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/browser"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const (
	predictedWorker = " --model-config testdata/models/small-8B --gpu-type H100 --tensor-parallel-size 2"
	// Long prompts are all the work of this load, so the workers that it needs follow the time of a prefill.
	prefillSearch = "--virtual --vary workers --rate 8 --isl 40000 --osl 2 --policy load_only --slo-ttft 6s --warmup 10s --duration 40s --drain 20s" +
		" --token-time 20us --attention-time 0s" + predictedWorker
)

func searchSpec(t testing.TB, flags string) run.Spec {
	load, cmd := new(loadCommand), new(cobra.Command)
	load.register(cmd, setup.Search)
	if err := cmd.ParseFlags(append(strings.Fields("--salt s "+flags), "--out", filepath.Join(t.TempDir(), "search"))); err != nil {
		t.Fatal(err)
	}
	return testenv.Must(load.spec(t.Context()))
}

func TestLongARangeAllowsAPrefillTwiceAsFastOrAsSlow(t *testing.T) {
	testenv.Long(t)
	spec := searchSpec(t, prefillSearch+" --rate 5 --duration 4m --budget 100m")
	s := testenv.Must(search.Search(t.Context(), spec, io.Discard))
	r := s.Range
	// So many workers are always busy. A short trial bears a little overload, and a queue needs some room.
	busy := spec.Rate * spec.Cluster.Simulator.ColdTTFT(40_000).Seconds()
	for factor, estimate := range map[float64]float64{0.5: *r.Faster.Estimate, 1: *s.Estimate, 2: *r.Slower.Estimate} {
		if least := factor * busy; estimate < 0.9*least || estimate > 1.5*least {
			t.Errorf("prefills of %v times the length keep %.1f workers busy, and the estimate is %v", factor, least, estimate)
		}
	}
	if *r.High < 2*busy || *r.Low > *r.Faster.Estimate || *r.High < *r.Slower.Estimate || *s.High >= *r.Slower.Estimate {
		t.Errorf("the range is %v to %v, and the interval %v to %v", *r.Low, *r.High, *s.Low, *s.High)
	}
	if s.SpentS > spec.Search.Budget.Seconds() || s.SpentS < r.Slower.Search.SpentS+r.Faster.Search.SpentS+float64(len(s.Trials))*spec.SteadyS/2 {
		t.Errorf("it spent %v s", s.SpentS)
	}
	for _, trial := range slices.Concat(s.Trials, r.Slower.Search.Trials) {
		if got := trial.Summary.PerGPU.GPUs; got != 2*int(trial.Value) {
			t.Errorf("%v workers have %d GPUs", trial.Value, got)
		}
	}
}

// A cancellingWriter cancels once it is given a text.
type cancellingWriter struct {
	at     string
	cancel func()
}

func (w cancellingWriter) Write(text []byte) (int, error) {
	if bytes.Contains(text, []byte(w.at)) {
		w.cancel()
	}
	return len(text), nil
}

func TestAnInterruptedRangeStaysOpen(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	s, err := search.Search(ctx, searchSpec(t, prefillSearch+" --budget 15m"), cancellingWriter{"a faster worker", cancel})
	if err == nil || s.Complete || s.Range.Low != nil || s.Range.High == nil {
		t.Fatalf("%v: %+v", err, s.Range)
	}
	var first, rebuilt strings.Builder
	_, _ = report.PrintSearch(&first, s), report.PrintSearch(&rebuilt, testenv.Must(search.Rebuild(t.Context(), s.Folder)))
	if text := strings.Join(strings.Fields(first.String()), " "); first.String() != rebuilt.String() || !strings.Contains(text, "was interrupted") || !strings.Contains(text, "faster worker was not tried") {
		t.Errorf("%s\nRebuilt:\n%s", &first, &rebuilt)
	}
}

func TestRealBrowserShowsAPredictionAndItsRange(t *testing.T) {
	testenv.Program(t, "chromium")
	s := testenv.Must(search.Search(t.Context(), searchSpec(t, prefillSearch+" --budget 15m"), io.Discard))
	var visits []browser.Visit
	for _, page := range []string{search.PageFile, filepath.Join(*s.PassTrial, "report.html")} {
		for _, medium := range []browser.Medium{browser.Desktop, browser.DarkPhone, browser.Paper} {
			visits = append(visits, browser.Visit{Name: page, Path: filepath.Join(s.Folder, page), Medium: medium})
		}
	}
	for i, seen := range browser.Open(t, visits...) {
		if !strings.Contains(seen.FirstScreen, "unfitted prediction") || !strings.Contains(seen.Text, "turnload fit") || seen.Tone == "good" {
			t.Errorf("%s (%s) has the tone %q, and shows:\n%s", visits[i].Name, visits[i].Medium, seen.Tone, seen.FirstScreen)
		}
	}
}

// BenchmarkSearchRange holds the short searches that give a range against whole searches on the same workers.
func BenchmarkSearchRange(b *testing.B) {
	agents := " --max-model-len 500000 --skip-overlong --slo-ttft 5s --slo-tpot 50ms --duration 10m --trace " + claudeCodeTrace(b)
	for name, flags := range map[string]string{
		"workers": "--vary workers --rate 0.05" + agents,
		"short":   "--workers 1 --slo-ttft 500ms --slo-tpot 30ms --warmup 10s --duration 30s --drain 10s",
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				var misses []float64
				held, extra := 0.0, 0.0
				for seed := range 3 {
					spec := searchSpec(b, fmt.Sprint("--virtual --seed ", seed, " ", flags, predictedWorker))
					s := testenv.Must(search.Search(b.Context(), spec, io.Discard))
					for _, side := range []capacity.Side{s.Range.Slower, s.Range.Faster} {
						whole := searchSpec(b, fmt.Sprint("--virtual --seed ", 100+seed, " ", flags, predictedWorker))
						whole.ScaleWorker(side.Scaling)
						whole.Cluster.Simulator.Prediction = nil // or it would seek a range of its own
						estimate := *testenv.Must(search.Search(b.Context(), whole, io.Discard)).Estimate
						misses, extra = append(misses, math.Abs(*side.Estimate/estimate-1)), extra+float64(len(side.Search.Trials))
						if *s.Range.Low <= estimate && estimate <= *s.Range.High {
							held++
						}
						b.Logf("%.3g (%.3g to %.3g): %.3g in short, %.3g in whole", *s.Estimate, *s.Range.Low, *s.Range.High, *side.Estimate, estimate)
					}
				}
				slices.Sort(misses)
				b.ReportMetric(100*stats.Quantile(misses, 0.5), "%apart")
				b.ReportMetric(100*held/float64(len(misses)), "%held")
				b.ReportMetric(2*extra/float64(len(misses)), "extra-trials")
			}
		})
	}
}
