package compare

import (
	"math"
	"math/rand/v2"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// tasksRun has 300 tasks of one request, whose slowdowns scatter around a median. Without a median it has no tasks.
func tasksRun(t *testing.T, median float64, seed uint64) []string {
	random := rand.New(rand.NewPCG(seed, 0))
	var records []metrics.Record
	for i := range 300 {
		r := testrun.Turn{Session: i, At: float64(i) / 3, TTFT: 0.1}.Record()
		if median > 0 {
			r.Task = &metrics.TaskStep{Number: 1, First: true, Last: true, PlayedS: median * math.Exp(0.3*random.NormFloat64()), RecordedS: 1, WholeS: 1}
		}
		records = append(records, r)
	}
	return []string{testrun.New(t, 101, records, func(m *folder.Manifest) { m.Targets.TaskSlowdown = min(1.5, 100*median) }).Dir}
}

func TestTaskIntervalsHoldTheTruth(t *testing.T) {
	const pairs = 40
	held := map[string]int{}
	// The shares of a lognormal below 1.5, and its quantiles.
	below := func(median float64) float64 { return (1 + math.Erf(math.Log(1.5/median)/0.3/math.Sqrt2)) / 2 }
	truths := map[string]float64{"tasks.slowdown_stats.p50": 0.3, "tasks.slowdown_stats.p90": 0.3 * math.Exp(0.3*1.2816), taskAttainmentKey: below(1.3) - below(1)}
	worse := 0
	for seed := range uint64(pairs) {
		versus := testenv.Must(Two(tasksRun(t, 1, seed), tasksRun(t, 1.3, pairs+seed))).Cells[1].Versus
		for key, truth := range truths {
			if d := versus.Metrics[key]; *d.Low <= truth && truth <= *d.High {
				held[key]++
			}
		}
		if versus.Metrics[taskAttainmentKey].Verdict == Worse {
			worse++
		}
	}
	for key := range truths {
		if held[key] < 0.9*pairs {
			t.Errorf("%s: %d of %d intervals hold the truth", key, held[key], pairs)
		}
	}
	if worse < 0.9*pairs {
		t.Errorf("the slower side is called worse in %d of %d", worse, pairs)
	}
}

func TestABaselineWithoutTasksStillGates(t *testing.T) {
	table := testenv.Must(Two(tasksRun(t, 0, 1), tasksRun(t, 1, 1)))
	if table.ApplyGate(0.2); table.Gate.State != GatePassed {
		t.Error(table.Gate.Text)
	}
}
