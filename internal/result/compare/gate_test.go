package compare

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

func TestAGatePassesOnlyOnEvidence(t *testing.T) {
	// The TTFTs are given for the seeds from 1 on.
	seeds := func(ttfts ...float64) (dirs []string) {
		for i, ttft := range ttfts {
			dirs = append(dirs, steadyRun(t, ttft, seed(int64(i+1))))
		}
		return dirs
	}
	edited := func(edit func(i int, r *metrics.Record)) []string {
		records := testrun.Records(steadyTurns(1)...)
		for i := range records {
			edit(i, &records[i])
		}
		return []string{testrun.New(t, 100, records, seed(1)).Dir}
	}
	killed := []string{steadyRun(t, 1, seed(1), func(m *folder.Manifest) { m.Ending = nil })}
	few := []string{testrun.New(t, 100, testrun.Records(steadyTurns(1)[:19]...), seed(1)).Dir}
	buffered := edited(func(_ int, r *metrics.Record) { r.TPOTS = nil })
	cut := edited(func(i int, r *metrics.Record) {
		if i < 10 {
			r.Status = metrics.StatusCancelled
		}
	})
	for _, c := range []struct {
		name  string
		a, b  []string
		state GateState
		says  string
	}{
		{"unchanged", seeds(1), seeds(1), GatePassed, "B is within 20% of A."},
		{"within the limit", seeds(1), seeds(1.15), GatePassed, ""},
		{"beyond it", seeds(1), seeds(1.21), GateRegressed, "ttft_stats_s.p90 went from 1.00 s to 1.21 s"},
		{"too near to tell", seeds(1), seeds(1.19), GateInconclusive, "to be 22% worse; add seeds on both sides, or allow that much."},
		{"baselines of other seeds", seeds(1, 0.3, 3), seeds(2.8), GateRegressed, "from 1.00 s to 2.80 s"},
		{"and unchanged", seeds(1, 0.3, 3), seeds(1), GatePassed, ""},
		{"a second seed", seeds(1, 3), seeds(1.1, 3.3), GatePassed, ""},
		{"a second seed that is no worse", seeds(1, 1), seeds(2, 1), GateInconclusive, "went from 1.00 s to 1.50 s, though the runs disagree"},
		{"no seed in common", seeds(9, 1, 2)[1:], seeds(1.5), GateInconclusive, "run both sides on the same seeds"},
		{"a run without a baseline", seeds(1), seeds(1, 9), GateInconclusive, "run A with --seed 2"},
		{"killed", seeds(1), killed, GateInconclusive, "did not reach its end"},
		{"a killed baseline", killed, seeds(1), GateInconclusive, "did not reach its end"},
		{"few requests", few, few, GateInconclusive, "only 19 of the 20 successes"},
		{"without a TPOT", seeds(1), buffered, GateInconclusive, "has no tpot_stats_s.p50"},
		{"a baseline without one", buffered, seeds(1), GateInconclusive, "has no tpot_stats_s.p50"},
		{"short replies", seeds(1), edited(func(_ int, r *metrics.Record) { r.RequestedOutputTokens *= 2 }), GateInconclusive, "generated 50% of the planned tokens"},
		{"an inconclusive run", seeds(1), []string{steadyRun(t, 1, seed(1), func(m *folder.Manifest) { m.Targets.Require = []string{"ttft_stats_s.p99<2"} })}, GateInconclusive, "is inconclusive: the steady window had 200 requests"},
		{"a late simulator", []string{steadyRun(t, 1, seed(1), func(m *folder.Manifest) { m.Ending.SimLatenessP99S = new(0.3) })}, seeds(1), GateInconclusive, "ran up to 300 ms late"},
		{"requests cut", seeds(1), cut, GateInconclusive, "leave out the 5.0% of its requests"},
	} {
		table := testenv.Must(Two(c.a, c.b))
		if table.ApplyGate(0.2); table.Gate.State != c.state || !strings.Contains(table.Gate.Text, c.says) {
			t.Errorf("%s: %s: %s", c.name, table.Gate.State, table.Gate.Text)
		}
	}
}

// A loss in the last hundredth alone is bounded by no gate, but one that a run shows must not vanish among more runs.
func TestMoreSeedsDoNotHideAWorseTail(t *testing.T) {
	tail := func(ttft float64, n int64) string {
		turns := steadyTurns(1)
		for i := 0; i < len(turns); i += 20 {
			turns[i].TTFT = ttft
		}
		return testrun.New(t, 100, testrun.Records(turns...), seed(n)).Dir
	}
	var a, b []string
	for i, ttft := range []float64{20, 2, 3} {
		a, b = append(a, tail(2, int64(i))), append(b, tail(ttft, int64(i)))
		table := testenv.Must(Two(a, b))
		if table.ApplyGate(0.5); table.Gate.State == GatePassed || !strings.Contains(table.Gate.Text, "ttft_stats_s.p99 went from") {
			t.Errorf("with %d seeds: %s", i+1, table.Gate.Text)
		}
	}
}
