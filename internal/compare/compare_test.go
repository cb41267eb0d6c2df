package compare

import (
	"errors"
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/folder"
	"github.com/turnload/turnload/internal/testrun"
)

const p90 = "ttft_stats_s.p90"

// steadyRun writes a run of 200 requests, each with the given TTFT.
func steadyRun(t *testing.T, ttft float64, edits ...func(*folder.Manifest)) string {
	var turns []testrun.Turn
	for i := range 200 {
		turns = append(turns, testrun.Turn{Session: i, At: float64(i) / 2, TTFT: ttft})
	}
	return testrun.New(t, 100, testrun.Records(turns...), edits...).Dir
}

func seed(n int64) func(*folder.Manifest) { return func(m *folder.Manifest) { m.Seed = n } }

func TestIntervalsByHand(t *testing.T) {
	runs := func(seeded bool, ttfts ...float64) (dirs []string) {
		for _, ttft := range ttfts {
			// Under seeded, the whole seconds of a TTFT are its seed.
			dirs = append(dirs, steadyRun(t, ttft, seed(int64(one(seeded)*ttft))))
		}
		return dirs
	}
	for name, c := range map[string]struct {
		a, b               []string
		method             Method
		difference, margin float64
		verdict            Verdict
	}{
		// The differences are 0.1, 0.2 and 0.3: 4.303 × 0.1/√3.
		"paired": {runs(true, 1, 2, 3), runs(true, 3.3, 1.1, 2.2), PairedRepeats, 0.2, 0.2484, Inconclusive},
		// Each variance is 1, and there are 4 degrees of freedom: 2.776 × √(2/3).
		"Welch": {runs(false, 11, 12, 13), runs(false, 1, 2, 3), Repeats, -10, 2.267, Better},
		// 4.303 × √(1 + 1/3).
		"one against three": {runs(false, 9), runs(false, 1, 2, 3), Repeats, -7, 4.969, Better},
		// Only the allowance for drift: 1.96 × 0.01 × √(3² + 4²).
		"one a side": {runs(false, 3), runs(false, 4), Blocks, 1, 0.098, Worse},
	} {
		table, err := Two(c.a, c.b)
		if err != nil {
			t.Fatal(err)
		}
		got := table.Cells[1].Versus
		d := got.Metrics[p90]
		if margin := *d.High - *d.Difference; got.Method != c.method || d.Verdict != c.verdict ||
			math.Abs(*d.Difference-c.difference) > 1e-9 || math.Abs(margin/c.margin-1) > 0.01 {
			t.Errorf("%s: %s by %s, %g ± %g", name, d.Verdict, got.Method, *d.Difference, margin)
		}
		if verdict := got.Metrics["tpot_stats_s.p90"].Verdict; verdict != Inconclusive {
			t.Errorf("%s: the TPOT, which is the same, is %s", name, verdict)
		}
	}
}

func TestRegressions(t *testing.T) {
	table, err := Two([]string{steadyRun(t, 1)}, []string{steadyRun(t, 1.2)})
	if err != nil {
		t.Fatal(err)
	}
	c := table.Cells[1].Versus
	if over, under := c.Regressions(0.19), c.Regressions(0.21); len(over) != 3 || under != nil || *c.PairedRequests != 200 {
		t.Errorf("beyond 19%%: %v; beyond 21%%: %v; %d pairs", over, under, *c.PairedRequests)
	}
}

func TestASideThatOnlyFailsIsWorse(t *testing.T) {
	var turns []testrun.Turn
	for i := range 200 {
		turns = append(turns, testrun.Turn{Session: i, At: float64(i) / 2})
	}
	records := testrun.Records(turns...)
	for i := range records {
		testrun.Fail(&records[i], "boom")
	}
	table, err := Two([]string{steadyRun(t, 1)}, []string{testrun.New(t, 100, records).Dir})
	if err != nil {
		t.Fatal(err)
	}
	c := table.Cells[1].Versus
	if c.Metrics["error_count"].Verdict != Worse || c.Metrics[p90].B != nil || c.Metrics[p90].Verdict != Inconclusive || c.Regressions(10) == nil {
		t.Errorf("got %+v", c.Metrics)
	}
}

func TestRefusals(t *testing.T) {
	base := steadyRun(t, 1)
	for want, b := range map[string][]string{
		"trace digest":     {steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.Digest = "other" })},
		"--rate":           {base, steadyRun(t, 1, func(m *folder.Manifest) { m.Settings.Rate = 3 })},
		"--think-scale":    {steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.Transform.ThinkScale = new(0.0) })},
		"turn cap":         {steadyRun(t, 1, func(m *folder.Manifest) { m.Trace.Transform.MaxTurns = 8 })},
		"given twice":      {base, base + "/."},
		"not a run folder": {t.TempDir()},
		"no request":       {testrun.New(t, 100, nil).Dir},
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
		{Name: "broken", Err: errors.New("no proxy")},
	}).Cells
	if s := cells[0].Metrics[p90]; math.Abs(s.Mean-1.1) > 1e-9 || s.Min != 1 || s.Max != 1.2 || s.Runs != 3 || cells[0].Versus != nil {
		t.Errorf("base: %+v", cells[0])
	}
	if slow := cells[1]; slow.Versus.Metrics[p90].Verdict != Worse || len(slow.Dirs) != 2 || !strings.Contains(slow.Error, "not a run folder") {
		t.Errorf("slow: %+v", slow)
	}
	if capped := cells[2]; capped.Versus != nil || !strings.Contains(capped.NotCompared, "turn cap") || capped.Metrics[p90].Mean != 1 {
		t.Errorf("capped: %+v", capped)
	}
	if broken := cells[3]; broken.Error != "no proxy" || len(broken.Metrics) != 0 {
		t.Errorf("broken: %+v", broken)
	}
}
