package compare

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/model/route"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

const p90 = "ttft_stats_s.p90"

// steadyTurns returns 200 requests over 100 s, each with the given TTFT.
func steadyTurns(ttft float64) (turns []testrun.Turn) {
	for i := range 200 {
		turns = append(turns, testrun.Turn{Session: i, At: float64(i) / 2, TTFT: ttft})
	}
	return turns
}

func steadyRun(t *testing.T, ttft float64, edits ...func(*folder.Manifest)) string {
	return testrun.New(t, 100, testrun.Records(steadyTurns(ttft)...), edits...).Dir
}

func seed(n int64) func(*folder.Manifest) { return func(m *folder.Manifest) { m.Seed = n } }

func TestIntervalsByHand(t *testing.T) {
	// Each run is given as its seed and the logarithm of its TTFT.
	runs := func(seedsAndLogs ...float64) (dirs []string) {
		for run := range slices.Chunk(seedsAndLogs, 2) {
			dirs = append(dirs, steadyRun(t, math.Exp(run[1]), seed(int64(run[0]))))
		}
		return dirs
	}
	for name, c := range map[string]struct {
		a, b           []string
		method         Method
		centre, margin float64
		verdict        Verdict
	}{
		// The differences are 0.3, 0.2 and 0.1: 4.303 × 0.1/√3.
		"paired": {runs(1, 1, 2, 2, 3, 3), runs(3, 3.1, 1, 1.3, 2, 2.2), PairedRepeats, 0.2, 0.2484, Inconclusive},
		// Repeats that agree leave the allowance for drift: 1.96 × 0.01 × √(2/2).
		"two pairs": {runs(1, 1, 2, 2), runs(1, 1.1, 2, 2.1), PairedRepeats, 0.1, 0.0196, Worse},
		// 4.303 × 0.1 × √(1 + 1/3).
		"one seed, one against three": {runs(1, 0.9), runs(1, 0.1, 1, 0.2, 1, 0.3), PairedRepeats, -0.7, 0.4969, Better},
		// Each variance is 0.01, and there are 4 degrees of freedom: 2.776 × √(0.02/3).
		"Welch": {runs(1, 1.1, 2, 1.2, 3, 1.3), runs(4, 0.1, 5, 0.2, 6, 0.3), Repeats, -1, 0.2267, Better},
		// 4.303 × 0.1 × √(1 + 1/3).
		"one against three": {runs(0, 0.9), runs(1, 0.1, 2, 0.2, 3, 0.3), Repeats, -0.7, 0.4969, Better},
		// Only the allowance for drift: 1.96 × 0.01 × √2.
		"one a side":        {runs(0, 0), runs(0, 0.03), Blocks, 0.03, 0.02772, Worse},
		"one seed of three": {runs(1, 2, 2, 0, 3, 1), runs(2, 0.03), Blocks, 0.03, 0.02772, Worse},
	} {
		table, err := Two(c.a, c.b)
		if err != nil {
			t.Fatal(err)
		}
		got := table.Cells[1].Versus
		d := got.Metrics[p90]
		up, down := math.Log(1 + *d.High / *d.A)-c.centre, c.centre-math.Log(1 + *d.Low / *d.A)
		if got.Method != c.method || d.Verdict != c.verdict || *d.Difference != *d.B-*d.A || math.Abs(up/c.margin-1) > 0.01 || math.Abs(up-down) > 1e-6 {
			t.Errorf("%s: %s by %s, from −%g to +%g", name, d.Verdict, got.Method, down, up)
		}
		if verdict := got.Metrics["tpot_stats_s.p90"].Verdict; verdict != Inconclusive {
			t.Errorf("%s: the TPOT, which is the same, is %s", name, verdict)
		}
	}
}

// The exact bootstrap of a sum must give the textbook variance.
func TestBlocksOfErrorsByHand(t *testing.T) {
	records := testrun.Records(steadyTurns(1)...)
	for block, errors := range []int{0, 1, 2, 3, 4} {
		for i := range errors {
			testrun.Fail(&records[40*block+i], "boom")
		}
	}
	table, err := Two([]string{steadyRun(t, 1)}, []string{testrun.New(t, 100, records).Dir})
	if err != nil {
		t.Fatal(err)
	}
	// The blocks' variance is 2.5: 1.1 × 2.776 × √(5 × 2.5).
	if d := table.Cells[1].Versus.Metrics["error_count"]; *d.Difference != 10 || math.Abs(*d.High-10-10.8) > 0.1 || d.Verdict != Inconclusive {
		t.Errorf("%s: %g up to %g", d.Verdict, *d.Difference, *d.High)
	}
}

func TestASideThatOnlyFailsIsWorse(t *testing.T) {
	records := testrun.Records(steadyTurns(1)...)
	for i := range records {
		testrun.Fail(&records[i], "boom")
	}
	table, err := Two([]string{steadyRun(t, 1)}, []string{testrun.New(t, 100, records).Dir})
	if err != nil {
		t.Fatal(err)
	}
	c := table.Cells[1].Versus
	table.ApplyGate(10)
	if c.Metrics["error_count"].Verdict != Worse || c.Metrics[p90].B != nil || c.Metrics[p90].Verdict != Inconclusive || table.Gate.State != GateRegressed {
		t.Errorf("got %+v", c.Metrics)
	}
}

func TestRefusals(t *testing.T) {
	base := steadyRun(t, 1)
	for want, b := range map[string][]string{
		"trace digest":       {steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.Digest = "other" })},
		"--rate":             {base, steadyRun(t, 1, func(m *folder.Manifest) { m.Rate = 3 })},
		"--think-scale":      {steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.Transform.ThinkScale = new(0.0) })},
		"--max-turns":        {steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.Transform.MaxTurns = 8 })},
		"--max-request-rate": {steadyRun(t, 1, func(m *folder.Manifest) { m.MaxRequestRate = 1 })},
		"trace's span":       {steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.SpanS = 60 })},
		"sim died":           {steadyRun(t, 1, func(m *folder.Manifest) { m.Ending.Stop, m.Ending.Cause = folder.StopFailed, "sim died" })},
		"given twice":        {base, base + "/."},
		"not a run folder":   {t.TempDir()},
		"no request":         {testrun.New(t, 100, nil).Dir},
	} {
		if _, err := Two([]string{base}, b); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that says %q", err, want)
		}
	}
}

func TestCells(t *testing.T) {
	cells := Cells([]Cell{
		{Name: "base", Dirs: []string{steadyRun(t, 1), steadyRun(t, 1.1), steadyRun(t, 1.2)}},
		{Name: "slow", Dirs: []string{steadyRun(t, 5), t.TempDir(), steadyRun(t, 5.1)}},
		{Name: "capped", Dirs: []string{steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.Transform.MaxTurns = 8 })}},
		{Name: "broken", Error: "no proxy"},
	}).Cells
	if s := cells[0].Metrics[p90]; math.Abs(s.Mean-1.1) > 1e-9 || s.Min != 1 || s.Max != 1.2 || s.Runs != 3 || cells[0].Versus != nil {
		t.Errorf("base: %+v", cells[0])
	}
	if slow := cells[1]; slow.Versus.Metrics[p90].Verdict != Worse || len(slow.Dirs) != 2 || !strings.Contains(slow.Error, "not a run folder") {
		t.Errorf("slow: %+v", slow)
	}
	if capped := cells[2]; capped.Versus != nil || !strings.Contains(capped.NotCompared, `--max-turns is "none"`) || capped.Metrics[p90].Mean != 1 {
		t.Errorf("capped: %+v", capped)
	}
	if broken := cells[3]; broken.Error != "no proxy" || len(broken.Metrics) != 0 {
		t.Errorf("broken: %+v", broken)
	}
}

// A hard request must weigh on both sides of the same resample, even where one
// side sent it later. Then equal TTFTs leave only the allowance for drift.
func TestAPairStaysInOneBlock(t *testing.T) {
	early, late := steadyTurns(1), steadyTurns(1)
	for i := range early {
		ttft := float64(1 + i)
		early[i].TTFT, late[i].TTFT, late[i].At = ttft, ttft, math.Mod(late[i].At+30, 100)
	}
	table, err := Two([]string{testrun.New(t, 100, testrun.Records(early...)).Dir}, []string{testrun.New(t, 100, testrun.Records(late...)).Dir})
	if err != nil {
		t.Fatal(err)
	}
	d := table.Cells[1].Versus.Metrics["ttft_stats_s.p50"]
	if margin := math.Log(1 + *d.High / *d.A); math.Abs(margin-0.02772) > 1e-4 {
		t.Errorf("the margin is %.4f of the TTFT, want 0.0277", margin)
	}
}

func TestAContextLimitCountsOnceItCuts(t *testing.T) {
	limit := func(m *folder.Manifest) { m.MaxContext = 4096 }
	if _, err := Two([]string{steadyRun(t, 1)}, []string{steadyRun(t, 1, limit)}); err != nil {
		t.Errorf("a limit that no turn reached: %v", err)
	}
	records := testrun.Records(steadyTurns(1)...)
	records[7] = metrics.Record{RequestID: "long", Window: metrics.Steady, Status: metrics.StatusSkipped, DueUnix: testrun.Start + 3}
	_, err := Two([]string{steadyRun(t, 1)}, []string{testrun.New(t, 100, records, limit).Dir})
	if err == nil || !strings.Contains(err.Error(), `--max-context is "none"`) {
		t.Errorf("a limit that kept a turn back: %v", err)
	}
}

func TestSheddingLoadIsNotBeingQuicker(t *testing.T) {
	records := testrun.Records(steadyTurns(0.5)...)
	for i := 0; i < len(records); i += 10 {
		testrun.Fail(&records[i], "busy")
	}
	whole, shedding := []string{steadyRun(t, 1)}, []string{testrun.New(t, 100, records).Dir}
	for _, sides := range [][2][]string{{whole, shedding}, {shedding, whole}} {
		table, err := Two(sides[0], sides[1])
		if err != nil {
			t.Fatal(err)
		}
		if c := table.Cells[1].Versus; c.Metrics[p90].Verdict != Inconclusive || !strings.Contains(strings.Join(c.Notes, " "), "10.0%") {
			t.Errorf("%s, with the notes %q", c.Metrics[p90].Verdict, c.Notes)
		}
	}
}

func TestTheBestCellAndWhatDiffers(t *testing.T) {
	cell := func(name string, ttft float64) Cell {
		c := Cell{Name: name}
		for repeat := range int64(3) {
			c.Dirs = append(c.Dirs, steadyRun(t, ttft+0.1*float64(repeat), func(m *folder.Manifest) {
				m.Seed, m.Cluster = repeat, &cluster.Config{Routing: route.Config{Policy: route.PolicyName(name)}}
				m.Targets.Require = []string{"ttft_stats_s.p90<4"}
			}))
		}
		return c
	}
	table := Cells([]Cell{cell("slow", 5), cell("near", 1.01), cell("quick", 1), cell("fair", 3), {Name: "broken", Error: "no proxy"}})
	if got := fmt.Sprint(*table.Best); got != "{quick ttft_stats_s.p90 [near] <nil> false}" || table.Cells[0].RunsMissed != 3 || table.Cells[3].RunsMissed != 0 {
		t.Errorf("the best is %s, and the first cell missed in %d runs", got, table.Cells[0].RunsMissed)
	}
	if got := fmt.Sprint(table.Settings); got != "[{--policy [slow near quick fair ]}]" {
		t.Errorf("the cells differ in %s", got)
	}
}

// slowEvery returns a run in which every n-th request of the first half misses the SLO.
func slowEvery(t *testing.T, n int, edits ...func(*folder.Manifest)) string {
	turns := steadyTurns(1)
	for i := 0; i < len(turns)/2; i += n {
		turns[i].TTFT = 3
	}
	return testrun.New(t, 100, testrun.Records(turns...), append(edits, testrun.SLO(metrics.SLO{TTFTS: 2}))...).Dir
}

func TestIntervalsHoldOnlyPossibleValues(t *testing.T) {
	table, err := Two([]string{slowEvery(t, 100, seed(1)), slowEvery(t, 50, seed(2))}, []string{slowEvery(t, 1, seed(1)), slowEvery(t, 100, seed(2))})
	if err != nil {
		t.Fatal(err)
	}
	for _, f := range Figures() {
		if d := table.Cells[1].Versus.Metrics[f.Key]; d.Low != nil && (*d.A+*d.Low < 0 || f.IsShare && *d.A+*d.High > 1 || *d.Low > *d.Difference || *d.High < *d.Difference) {
			t.Errorf("%s goes from %g by %g to %g", f.Key, *d.A, *d.Low, *d.High)
		}
	}
	if d := table.Cells[1].Versus.Metrics["slo_attainment"]; *d.Low != -*d.A || *d.High != 1-*d.A {
		t.Errorf("two seeds that disagree rule out an attainment: %g to %g", *d.Low, *d.High)
	}
}

func TestTheBestCellTiesWithOneThatMissed(t *testing.T) {
	table := Cells([]Cell{
		{Name: "missed", Dirs: []string{slowEvery(t, 4, seed(1)), slowEvery(t, 20, seed(2))}},
		{Name: "met", Dirs: []string{slowEvery(t, 6, seed(1)), slowEvery(t, 10, seed(2))}},
	})
	if got := fmt.Sprint(*table.Best, table.Cells[0].RunsMissed, table.Cells[1].Versus.Metrics["slo_attainment"].Verdict); got != "{met slo_attainment [missed] <nil> false} 1inconclusive" {
		t.Errorf("got %s", got)
	}
}
