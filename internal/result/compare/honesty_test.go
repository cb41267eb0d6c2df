package compare

import (
	"cmp"
	"flag"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"gonum.org/v1/gonum/stat"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/testing/testenv"
)

var trials = flag.Int("trials", 60, "comparisons for each case of TestLongIntervalsAreHonest")

// A model is a server whose TTFTs are correlated in every way that real ones are.
type model struct {
	slowdown float64 // the true effect
	drift    float64 // from run to run
	seeds    float64 // from seed to seed
}

// run draws 300 s of 150 sessions of 8 turns. The seed fixes the workload, and
// noise all else: the run's drift, the speed of each session's worker, and a
// congestion that lasts about 8 s.
func (m model) run(seed int64, noise *rand.Rand) *Run {
	const seconds, sessions, turns = 300, 150, 8
	workload := rand.New(rand.NewPCG(uint64(seed), 0))
	var congestion [seconds]float64
	level := noise.NormFloat64()
	for i := range congestion {
		level = 0.88*level + math.Sqrt(1-0.88*0.88)*noise.NormFloat64()
		congestion[i] = 0.25 * level
	}
	run := &analysis.Run{Run: &folder.Run{Manifest: folder.Manifest{Setup: setup.Setup{Command: setup.SRR, Seed: seed}}}, Facts: &summary.Facts{}}
	speed := math.Log(1+m.slowdown) + m.drift*noise.NormFloat64()
	if m.seeds > 0 {
		speed += m.seeds * workload.NormFloat64()
	}
	for session := range sessions {
		run.Sessions = append(run.Sessions, analysis.Session{Arrival: session})
		at, size, worker := seconds*workload.Float64(), 0.5*workload.NormFloat64(), 0.2*noise.NormFloat64()
		for turn := range turns {
			at = math.Mod(at+3*workload.ExpFloat64(), seconds)
			ttft := math.Exp(speed + size + 0.5*workload.NormFloat64() + worker + congestion[int(at)] + 0.2*noise.NormFloat64())
			run.Requests = append(run.Requests, &analysis.Request{
				Session: int32(session), Turn: int32(turn), Steady: true, OK: true, Dispatch: at, TTFT: ttft,
			})
		}
	}
	slices.SortFunc(run.Requests, func(a, b *analysis.Request) int { return cmp.Compare(a.Dispatch, b.Dispatch) })
	run.Facts.Windows.Steady.WallClockS, run.Facts.Windows.Steady.TTFT = seconds, analysis.Describe(run.Requests, analysis.TTFT)
	return &Run{run, &verdict.Summary{Figures: run.Facts.Figures}, &analysis.Analysis{}, steadyRequests(run, &analysis.Analysis{})}
}

// TestLongIntervalsAreHonest counts how often two sides are called different. The
// figures in docs/compare.md come from -v -trials 1000.
func TestLongIntervalsAreHonest(t *testing.T) {
	testenv.Long(t)
	for _, c := range []struct {
		name         string
		runsA, runsB int
		sameSeeds    bool
		b            model
		least, most  float64
	}{
		{"one a side, one seed", 1, 1, true, model{drift: 0.01}, 0.01, 0.085},
		{"one a side, two seeds", 1, 1, false, model{drift: 0.01}, 0.01, 0.085},
		{"one a side, more drift than allowed for", 1, 1, true, model{drift: 0.1}, 0.085, 1},
		{"three a side, paired", 3, 3, true, model{drift: 0.1}, 0.01, 0.085},
		{"two a side, paired", 2, 2, true, model{drift: 0.1}, 0.01, 0.15},
		{"ten a side, paired, on seeds that vary widely", 10, 10, true, model{drift: 0.3, seeds: 1.5}, 0.005, 0.085},
		{"three a side, unpaired", 3, 3, false, model{drift: 0.1}, 0.01, 0.085},
		{"three against one", 3, 1, false, model{drift: 0.1}, 0.01, 0.085},
		{"one a side, 50% slower", 1, 1, true, model{slowdown: 0.5, drift: 0.01}, 0.6, 1},
		{"three a side, 50% slower", 3, 3, true, model{slowdown: 0.5, drift: 0.01}, 0.6, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			noise, keys := rand.New(rand.NewPCG(7, 7)), []string{"ttft_stats_s.p50", p90, "ttft_stats_s.p99"}
			var called [3]float64
			for range *trials {
				side := func(m model, count int, seed int64) (runs []*Run) {
					for i := range count {
						runs = append(runs, m.run(seed+int64(i), noise))
					}
					return runs
				}
				seed := noise.Int64()
				got, err := compare(side(model{drift: c.b.drift, seeds: c.b.seeds}, c.runsA, seed), side(c.b, c.runsB, seed+int64(10*one(!c.sameSeeds))))
				if err != nil {
					t.Fatal(err)
				}
				for i, key := range keys {
					called[i] += one(got.Metrics[key].Verdict != Inconclusive) / float64(*trials)
				}
			}
			t.Logf("called different: p50 %.1f%%, p90 %.1f%%, p99 %.1f%%", 100*called[0], 100*called[1], 100*called[2])
			if share := stat.Mean(called[:], nil); share < c.least || share > c.most {
				t.Errorf("%.3f of the verdicts are conclusive, want %g to %g", share, c.least, c.most)
			}
		})
	}
}
