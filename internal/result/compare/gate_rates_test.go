package compare

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/turnload/turnload/internal/ingest/synth"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/metrics"
)

// The gate of docs/guides/change.md.
const guideSeeds, guideLimit = 3, 0.5

// firstSeed keeps clear of the seeds up to 30, on which the method was chosen.
const firstSeed = 1001

// seedRuns are the runs of one seed: some of a cluster as it is, and one after a change for the worse.
type seedRuns struct {
	unchanged [3]*Run
	changed   *Run
}

// runSeeds also returns the true factor on the TTFT p90, as a geometric mean.
func runSeeds(t testing.TB, c noisyCluster, change func(*noisyCluster), count int) (seeds []seedRuns, factor float64) {
	changed, logs := c, 0.0
	change(&changed)
	for seed := int64(firstSeed); len(seeds) < count; seed++ {
		noise := rand.New(rand.NewPCG(uint64(seed), 1))
		runs := seedRuns{changed: changed.run(t, seed, noise)}
		for i := range runs.unchanged {
			runs.unchanged[i] = c.run(t, seed, noise)
			logs += math.Log(*runs.changed.steady().TTFT.P90 / *runs.unchanged[i].steady().TTFT.P90)
		}
		seeds = append(seeds, runs)
	}
	return seeds, math.Exp(logs / float64(count*len(seedRuns{}.unchanged)))
}

// gateRates returns how often gates on random choices of the runs end in each state, without and with the change.
func gateRates(t testing.TB, seeds []seedRuns, seedsASide, gates int) (unchanged, changed map[GateState]float64) {
	unchanged, changed = make(map[GateState]float64), make(map[GateState]float64)
	choice := rand.New(rand.NewPCG(1, 1))
	for range gates {
		var a, same, worse []*Run
		for _, i := range choice.Perm(len(seeds))[:seedsASide] {
			runs, order := &seeds[i], choice.Perm(len(seeds[i].unchanged))
			a, same, worse = append(a, runs.unchanged[order[0]]), append(same, runs.unchanged[order[1]]), append(worse, runs.changed)
		}
		count := func(rates map[GateState]float64, b []*Run) {
			c, err := compare(a, b)
			if err != nil {
				t.Fatal(err)
			}
			rates[c.gate(b, guideLimit).State] += 1 / float64(gates)
		}
		count(unchanged, same)
		count(changed, worse)
	}
	return unchanged, changed
}

func builtInCluster(length time.Duration) noisyCluster {
	return noisyCluster{
		trace: testenv.Must(synth.Agents(synth.Options{Seed: 42})), rate: 4, length: length,
		workers: 2, policy: "unified", slo: metrics.SLO{TTFTS: 0.5, TPOTS: 0.03}, drift: 0.02,
	}
}

func slowerPrefill(c *noisyCluster) { c.prefill = 1.9 }

func TestLongGateTellsADoublingFromNoise(t *testing.T) {
	testenv.Long(t)
	seeds, factor := runSeeds(t, builtInCluster(20*time.Second), slowerPrefill, 6)
	if factor < 1.7 || factor > 2.3 {
		t.Fatalf("the change multiplies the TTFT p90 by %.2f", factor)
	}
	if runs := seeds[0].unchanged; *runs[0].steady().TTFT.P90 == *runs[1].steady().TTFT.P90 {
		t.Fatal("the runs have no noise")
	}
	if unchanged, changed := gateRates(t, seeds, guideSeeds, 20); unchanged[GatePassed] < 0.949 || changed[GateRegressed] < 0.8 {
		t.Errorf("unchanged: %v; doubled: %v", unchanged, changed)
	}
}

// BenchmarkGate gives the figures in docs/compare.md. Run it with -benchtime 1x.
func BenchmarkGate(b *testing.B) {
	agents := testenv.Must(synth.Agents(synth.Options{Profile: "claude-code", Sessions: 500, MaxContext: 262_144, Seed: 42}))
	cluster := func(workers int, rate float64, policy string, drift float64) noisyCluster {
		return noisyCluster{trace: agents, rate: rate, length: 10 * time.Minute, workers: workers, policy: policy, slo: metrics.SLO{TTFTS: 5, TPOTS: 0.05}, drift: drift}
	}
	smallerPool := func(c *noisyCluster) { c.pool = 0.86 }
	for _, c := range []struct {
		name    string
		cluster noisyCluster
		change  func(*noisyCluster)
		// noisy marks runs that often cannot show the guide's limit on its seeds, and must then say so.
		noisy bool
	}{
		{"sticky", cluster(43, 0.05, "sticky", 0.02), smallerPool, false},
		{"drifting", cluster(43, 0.05, "sticky", 0.05), smallerPool, true},
		{"unified", cluster(43, 0.05, "unified", 0.02), slowerPrefill, false},
		{"built-in", builtInCluster(time.Minute), slowerPrefill, false},
		{"small", cluster(9, 0.01, "sticky", 0.02), smallerPool, true},
	} {
		b.Run(c.name, func(b *testing.B) {
			for b.Loop() {
				seeds, factor := runSeeds(b, c.cluster, c.change, 48)
				b.ReportMetric(factor, "×p90")
				for _, seedsASide := range []int{1, guideSeeds, 5} {
					unchanged, changed := gateRates(b, seeds, seedsASide, 400)
					b.Logf("%d seeds: unchanged %s; changed %s", seedsASide, failures(unchanged), failures(changed))
					falseAlarms := unchanged[GateRegressed] + one(!c.noisy)*unchanged[GateInconclusive]
					if seedsASide == guideSeeds && (falseAlarms > 0.05 || changed[GatePassed] > 0.2) {
						b.Error("the guide's gate has over 5% false alarms, or passes over one doubling in five")
					}
				}
			}
		})
	}
}

func failures(rates map[GateState]float64) string {
	return fmt.Sprintf("%.1f%% regressed, %.1f%% inconclusive", 100*rates[GateRegressed], 100*rates[GateInconclusive])
}
