package size

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/turnload/turnload/internal/ingest/formats"
	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// A question is the flags of a search, each as KEY=VALUE, and the options beside them.
type question struct {
	flags, prices string
	Options
}

func (q question) sizer(t testing.TB, more ...string) *sizer {
	base := setup.New(setup.Search)
	for _, flag := range slices.Concat(strings.Fields(q.flags), []string{"out=" + t.TempDir()}, more) {
		key, value, _ := strings.Cut(flag, "=")
		if err := base.Set(key, value); err != nil {
			t.Fatal(err)
		}
	}
	if q.prices != "" {
		if err := q.Prices.Set(q.prices); err != nil {
			t.Fatal(err)
		}
	}
	s := testenv.Must(newSizer(testenv.Must(NewSpace(t.Context(), base, q.Options, "test", os.Getenv)), io.Discard))
	t.Cleanup(func() { s.log.file.Close() })
	return s
}

func smallModel() string {
	return " model-config=" + filepath.Join(testenv.Root(), "cmd/turnload/testdata/models/small-8B") + " "
}

// longRuns tell the truth: runs on seeds that no search has seen, without any of its choices and corrections.
type longRuns struct {
	*sizer
	t                testing.TB
	warmup, duration string
	missed           map[string]float64
}

// missShare pools four runs, or two that are far from the target.
func (l *longRuns) missShare(name string, cluster pools) float64 {
	key := fmt.Sprint(name, cluster)
	if share, known := l.missed[key]; known {
		return share
	}
	c := l.candidates[slices.IndexFunc(l.candidates, func(c *candidate) bool { return c.Name == name })]
	var requests, tasks tally
	for pair := range 2 {
		var group errgroup.Group
		var windows [2]metrics.Summary
		for i := range windows {
			group.Go(func() (err error) {
				spec := c.with(cluster)
				if spec.Seed = int64(1000 + 2*pair + i); c.lost > 0 {
					spec.LoseWorkers(c.lost)
				}
				if err = cmp.Or(spec.Set("warmup", l.warmup), spec.Set("duration", l.duration)); err == nil {
					windows[i], err = spec.Measure(l.t.Context())
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			l.t.Fatal(err)
		}
		for _, w := range windows {
			turns, judged := float64(w.Turns()), stats.Or(w.Tasks, metrics.Tasks{})
			requests = sum(requests, tally{turns, turns * (1 - stats.Or(w.SLOAttainment, 1))})
			tasks = sum(tasks, tally{float64(judged.JudgedCount), float64(judged.JudgedCount) * (1 - stats.Or(judged.Attainment, 1))})
		}
		l.missed[key] = max(requests.Missed/requests.All, tasks.Missed/max(1, tasks.All))
		if excess := l.excess(l.missed[key]); excess > 2 || excess < 0.5 {
			break
		}
	}
	l.t.Logf("%s, %v: %.1f%% miss", name, cluster, 100*l.missed[key])
	return l.missed[key]
}

// cheapest tries every set-up, with every split, from just under a cost that holds down to its first count that fails.
func (l *longRuns) cheapest(cost float64) float64 {
	for _, c := range l.candidates {
		holds := func(workers int) bool {
			for prefill := 1 + c.lost; c.Disaggregated && prefill < workers-c.lost; prefill++ {
				if l.excess(l.missShare(c.Name, pools{workers, prefill})) <= 1 {
					return true
				}
			}
			return !c.Disaggregated && l.excess(l.missShare(c.Name, pools{all: workers})) <= 1
		}
		for workers := int(math.Ceil(cost/l.cost(c, 1)-1e-9)) - 1; workers >= c.least() && holds(workers); workers-- {
			cost = l.cost(c, workers)
		}
	}
	return cost
}

// checkMethod returns the share of searches whose choice holds, and their costs over that of the true best.
func checkMethod(t testing.TB, q question, seeds int, warmup, duration string) (held float64, costs []float64) {
	truth := &longRuns{q.sizer(t), t, warmup, duration, make(map[string]float64)}
	chosen := make([]*candidate, seeds)
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for seed := range chosen {
		s := q.sizer(t, fmt.Sprint("seed=", seed))
		group.Go(func() error {
			if err := s.choose(t.Context()); err != nil || len(s.ranked()) == 0 {
				return cmp.Or(err, fmt.Errorf("seed %d finds no set-up", seed))
			}
			chosen[seed] = s.ranked()[0]
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	least, times := math.Inf(1), make(map[string]int)
	for _, c := range chosen {
		times[fmt.Sprint(c.Name, c.pools(c.workers))]++
		if costs = append(costs, truth.cost(c, c.workers)); truth.excess(truth.missShare(c.Name, c.pools(c.workers))) <= 1 {
			held, least = held+1, min(least, truth.cost(c, c.workers))
		}
	}
	if held == 0 {
		t.Fatalf("no choice holds: %v", times)
	}
	least = truth.cheapest(least)
	t.Logf("the best costs %.0f, and the choices were %v", least, times)
	for i := range costs {
		costs[i] /= least
	}
	return held / float64(seeds), costs
}

// BenchmarkMethod holds 20 searches of each of four spaces against the truth. It takes about an hour of CPU; run it with -benchtime 1x.
func BenchmarkMethod(b *testing.B) {
	trace := filepath.Join(b.TempDir(), "claude-code.jsonl.zst")
	if err := formats.Save(b.Context(), trace, testenv.Must(synth.Agents(synth.Options{Profile: "claude-code", Seed: 42}))); err != nil {
		b.Fatal(err)
	}
	one := func(value string) []string { return []string{value} }
	for name, c := range map[string]func(*testing.B) (q question, warmup, duration string){
		"claude-code": func(*testing.B) (question, string, string) {
			return question{
				"rate=0.05 slo-ttft=5s slo-tpot=50ms" + smallModel() + "trace=" + trace, "H100=2.5,H200=3.2,host=0.003",
				Options{Lists: Lists{TensorParallel: one("1"), KVTypes: one("auto")}},
			}, "3h", "14h"
		},
		// In the others, one worker fewer collapses. Here it misses only a little more.
		"gradual": func(*testing.B) (question, string, string) {
			return question{"rate=0.03 slo-ttft=5s slo-tpot=50ms max-context=262144 trace=" + trace, "H100=2.5,host=0.01", Options{Lists: Lists{HostGiB: []string{"0", "96"}}}}, "3h", "24h"
		},
		"weka": func(b *testing.B) (question, string, string) {
			return question{
				"rate=0.02 slo-task-slowdown=1.5 survive=1 retries=2" + smallModel() + "trace=" + testenv.Shared(b, "traces/weka"), "",
				Options{Lists: Lists{GPUTypes: one("H100"), TensorParallel: []string{"1", "2"}, HostGiB: one("0")}},
			}, "3h", "24h"
		},
		"pools": func(*testing.B) (question, string, string) {
			return question{
				"rate=12 slo-ttft=500ms slo-tpot=12ms", "",
				Options{Lists: Lists{HostGiB: one("0"), Policies: []string{"working_set", "llm_d"}}, Disaggregated: true},
			}, "2m", "10m"
		},
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				q, warmup, duration := c(b)
				held, costs := checkMethod(b, q, 20, warmup, duration)
				median := stats.Percentile(costs, 0.5)
				b.ReportMetric(100*held, "%held")
				b.ReportMetric(median, "median/best")
				b.ReportMetric(slices.Max(costs), "most/best")
				if held < 0.9 || median > 1.1 {
					b.Errorf("%.0f%% of the choices hold, and they cost %.2f times the best at the median", 100*held, median)
				}
			}
		})
	}
}
