package main

import (
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/stat"

	"github.com/turnload/turnload/internal/experiment/run"
	"github.com/turnload/turnload/internal/experiment/search"
	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/result/capacity"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
)

const (
	longRuns = 4
	onAgents = " --workers 4 --policy unified --skip-overlong --slo-ttft 5s --slo-tpot 50ms --duration 10m --budget 2h --trace "
	onTasks  = "--workers 4 --max-context 131072 --slo-task-slowdown 1.5 --duration 20m --budget 4h --trace "
)

// A searchCase is a search whose answer long virtual runs can tell.
type searchCase struct {
	flags string
	// The true capacity lies between these values, at each of which longRuns runs last so long.
	values []float64
	length string
}

// BenchmarkSearchMethod holds 80 searches against the truth. It takes some minutes; run it with -benchtime 1x.
func BenchmarkSearchMethod(b *testing.B) {
	profile := claudeCodeTrace(b)
	for name, c := range map[string]func(*testing.B) searchCase{
		"claude-code": func(*testing.B) searchCase { return searchCase{onAgents + profile, []float64{0.0032, 0.0042}, "160h"} },
		"weka": func(b *testing.B) searchCase {
			return searchCase{onAgents + testenv.Shared(b, "traces/weka"), []float64{0.0048, 0.006}, "40h"}
		},
		"concurrency": func(b *testing.B) searchCase {
			return searchCase{"--vary concurrency" + onAgents + testenv.Shared(b, "traces/weka"), []float64{34, 44}, "30h"}
		},
		"workers": func(b *testing.B) searchCase {
			flags := "--vary workers --rate 0.013" + strings.Replace(onAgents, " --workers 4", "", 1)
			return searchCase{flags + testenv.Shared(b, "traces/weka"), []float64{10, 8}, "20h"}
		},
		"tasks": func(b *testing.B) searchCase {
			return searchCase{onTasks + testenv.Shared(b, "traces/weka"), []float64{0.0085, 0.0097}, "30h"}
		},
		"built-in": func(*testing.B) searchCase { return smallSearch() },
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				truth, covered, medianError, medianWidth := checkSearch(b, c(b), 80)
				b.ReportMetric(truth, "truth")
				b.ReportMetric(100*covered, "%covered")
				b.ReportMetric(100*medianError, "%error")
				b.ReportMetric(medianWidth, "high/low")
				if covered < 0.8 || medianError > 0.15 {
					b.Errorf("the truth is %.3g; %.0f%% of intervals hold it, and the median error is %.1f%%", truth, 100*covered, 100*medianError)
				}
			}
		})
	}
}

func claudeCodeTrace(t testing.TB) string {
	path := filepath.Join(t.TempDir(), "claude-code.jsonl.zst")
	if err := formats.Save(t.Context(), path, testenv.Must(synth.Agents(synth.Options{Profile: "claude-code", Seed: 42}))); err != nil {
		t.Fatal(err)
	}
	return path
}

func smallSearch() searchCase {
	return searchCase{"--workers 1 --slo-ttft 500ms --slo-tpot 30ms --warmup 10s --duration 30s --drain 10s --budget 8m", []float64{2.8, 3.2}, "8m"}
}

func TestLongSearchFindsTheLongRunCapacity(t *testing.T) {
	testenv.Long(t)
	if truth, covered, medianError, _ := checkSearch(t, smallSearch(), 8); covered < 0.75 || medianError > 0.15 {
		t.Errorf("the truth is %.3g; %.0f%% of intervals hold it, and the median error is %.1f%%", truth, 100*covered, 100*medianError)
	}
}

func checkSearch(t testing.TB, c searchCase, seeds int) (truth, covered, medianError, medianWidth float64) {
	base := searchSpec(t, "--virtual "+c.flags)
	dir := t.TempDir()

	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	missedInRun := make([]float64, len(c.values)*longRuns)
	for i := range missedInRun {
		value := c.values[i/longRuns]
		group.Go(func() error {
			spec := base
			spec.Seed = int64(1000 + i%longRuns)
			spec.Command, spec.Out = setup.SRR, filepath.Join(dir, fmt.Sprint("long", i))
			switch base.Search.Vary {
			case setup.VaryRate:
				spec.Rate = value
			case setup.VaryConcurrency:
				spec.Command, spec.Concurrency = setup.Replay, int(value)
			case setup.VaryWorkers:
				spec.SetWorkers(int(value))
			}
			spec.SteadyS = testenv.Must(time.ParseDuration(c.length)).Seconds()
			spec.WarmupS = spec.SteadyS / 20
			defer os.RemoveAll(spec.Out)
			result, err := run.Execute(t.Context(), spec, io.Discard)
			if err == nil && spec.Targets.JudgesTasks() {
				missedInRun[i] = 1 - *result.Summary.Windows.Steady.Tasks.Attainment
			} else if err == nil {
				missedInRun[i] = 1 - *result.Summary.Windows.Steady.SLOAttainment
			}
			return err
		})
	}
	found := make([]*capacity.Search, seeds)
	for i := range found {
		group.Go(func() (err error) {
			spec := base
			spec.Seed, spec.Out = int64(i+1), filepath.Join(dir, fmt.Sprint(i))
			defer os.RemoveAll(spec.Out)
			found[i], err = search.Search(t.Context(), spec, io.Discard)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}

	missed := []float64{stat.Mean(missedInRun[:longRuns], nil), stat.Mean(missedInRun[longRuns:], nil)}
	if !(missed[0] < 0.1 && missed[1] > 0.1) {
		t.Fatalf("at %v, long runs miss %v of their requests, so the capacity is not between", c.values, missed)
	}
	truth = c.values[0] * math.Pow(c.values[1]/c.values[0], math.Log(0.1/missed[0])/math.Log(missed[1]/missed[0]))
	if base.Search.Vary == setup.VaryWorkers {
		truth = math.Ceil(truth)
	}
	var errors, estimates, widths []float64
	for _, s := range found {
		estimates = append(estimates, stats.Or(s.Estimate, 0))
		errors = append(errors, math.Abs(stats.Or(s.Estimate, 0)/truth-1))
		widths = append(widths, stats.Or(s.High, math.Inf(1))/stats.Or(s.Low, 0))
		if s.Estimate != nil && *s.Low <= truth && truth <= *s.High {
			covered++
		}
	}
	t.Logf("%d searches have no pass below their failures", stats.Count(found, func(s *capacity.Search) bool { return s.PassValue == nil }))
	slices.Sort(errors)
	slices.Sort(estimates)
	slices.Sort(widths)
	t.Logf("long runs missed %.3f; the first value was %.3g, and the estimates %.3g", missedInRun, found[0].Trials[0].Value, estimates)
	return truth, covered / float64(seeds), stats.Quantile(errors, 0.5), stats.Quantile(widths, 0.5)
}

func TestLongSearchStartsNearItsAnswer(t *testing.T) {
	testenv.Long(t)
	for _, flags := range []string{
		"--workers 1 --slo-latency 10s --duration 30s --budget 8m",
		"--workers 1 --slo-ttft 10s --time-scale 20 --duration 5m --budget 2h",
		"--workers 1 --input-len 1000 --output-len 200 --slo-tpot 20ms --duration 20s --budget 5m",
		"--vary workers --rate 0.02 --slo-ttft 30s --think-scale 10 --duration 10m --budget 3h --trace " + claudeCodeTrace(t),
	} {
		spec := searchSpec(t, "--virtual "+flags)
		spec.Out = t.TempDir()
		s := testenv.Must(search.Search(t.Context(), spec, io.Discard))
		share := s.Axis().Load(s.Trials[0].Value) / s.Axis().Load(stats.Or(s.Estimate, 0))
		if t.Logf("%s: the first trial had %.2f of the answer's load", flags, share); share < 0.4 || share > 1.7 {
			t.Fail()
		}
	}
}

// With these seeds one of the first two trials fails, and the lighter one has too few tasks.
func TestLongSearchGoesOnBetweenAFailureAndTooFewTasks(t *testing.T) {
	testenv.Long(t)
	spec, between := searchSpec(t, "--virtual "+onTasks+testenv.Shared(t, "traces/weka")), 0
	spec.SteadyS, spec.Search.Budget = 900, 80*time.Minute
	for _, spec.Seed = range []int64{1, 5, 12} {
		spec.Out = t.TempDir()
		s := testenv.Must(search.Search(t.Context(), spec, io.Discard))
		if s.Trials[0].Verdict != capacity.Pass && s.Trials[1].Verdict != capacity.Pass {
			between++
		}
		if s.Estimate == nil {
			t.Errorf("seed %d gives no estimate after %d trials", spec.Seed, len(s.Trials))
		}
	}
	if between == 0 {
		t.Error("no seed starts that way any more; find others")
	}
}

// With these seeds the trial well under the edge fails by chance.
func TestLongSearchGoesBelowItsLightestFailure(t *testing.T) {
	testenv.Long(t)
	spec := searchSpec(t, "--virtual"+onAgents+claudeCodeTrace(t))
	for _, spec.Seed = range []int64{1, 49} {
		spec.Out = t.TempDir()
		s := testenv.Must(search.Search(t.Context(), spec, io.Discard))
		if light := s.Trials[2]; light.Verdict != capacity.Fail || light.Value >= s.Trials[1].Value {
			t.Errorf("seed %d does not start that way any more; find another", spec.Seed)
		}
		if s.Passed() == nil {
			t.Errorf("seed %d has no pass below its failures after %d trials", spec.Seed, len(s.Trials))
		}
	}
}
