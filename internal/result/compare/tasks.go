package compare

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const taskAttainmentKey = "tasks.attainment"

// A task is what the bootstrap needs of one. It goes with the request that starts it.
type task struct {
	// These are NaN unless it ended with all its turns.
	time, modelTime, slowdown float32
	judged, attained          bool
}

type taskStart struct {
	arrival  int
	dispatch float64
}

func tasksByStart(run *analysis.Run) map[taskStart]*task {
	tasks, unknown := make(map[taskStart]*task, len(run.Facts.SteadyTasks)), float32(math.NaN())
	for _, t := range run.Facts.SteadyTasks {
		kept := &task{time: unknown, modelTime: unknown, slowdown: unknown}
		kept.attained, kept.judged = t.Attains(run.Targets.TaskSlowdown)
		if !t.Cut && !t.Failed && !t.Skipped {
			kept.time, kept.modelTime = float32(t.TimeS), float32(t.ModelTimeS)
			if t.Slowdown > 0 {
				kept.slowdown = float32(t.Slowdown)
			}
		}
		tasks[taskStart{t.ArrivalIndex, run.Since(t.StartUnix)}] = kept
	}
	return tasks
}

func (r *Run) tasks() metrics.Tasks { return stats.Or(r.steady().Tasks, metrics.Tasks{}) }

// taskFigures are all rare ones: a run has far fewer tasks than requests.
func taskFigures() (figures []Figure) {
	add := func(key, label string, format func(float64) string, brief bool, value func(*task) float32, of func(metrics.Tasks) metrics.Stats) {
		ofRequest := func(r *request) float32 {
			if r.task == nil {
				return float32(math.NaN())
			}
			return value(r.task)
		}
		for _, p := range []int{50, 90} {
			figures = append(figures, Figure{
				Key: fmt.Sprintf("tasks.%s.p%d", key, p), Label: fmt.Sprintf("%s p%d", label, p), Format: format, Brief: brief && p == 90,
				better: -1, isTime: true, isRare: true, ofTasks: true, resample: percentile(ofRequest, float64(p)/100),
				of: func(r *Run) *float64 { return map[int]*float64{50: of(r.tasks()).P50, 90: of(r.tasks()).P90}[p] },
			})
		}
	}
	add("time_stats_s", "Task time", units.Seconds, false, func(t *task) float32 { return t.time }, func(t metrics.Tasks) metrics.Stats { return t.Time })
	add("model_time_stats_s", "Task model time", units.Seconds, true, func(t *task) float32 { return t.modelTime }, func(t metrics.Tasks) metrics.Stats { return t.ModelTime })
	add("slowdown_stats", "Task slowdown", units.Times, true, func(t *task) float32 { return t.slowdown },
		func(t metrics.Tasks) metrics.Stats { return stats.Or(t.Slowdown, metrics.Stats{}) })
	return append(figures, Figure{
		Key: taskAttainmentKey, Label: "Task attainment", Format: units.Percent, IsShare: true, Brief: true, better: 1, isRare: true, ofTasks: true,
		of: func(r *Run) *float64 { return r.tasks().Attainment },
		resample: ratio(func(r *request) float64 { return one(r.task != nil && r.task.attained) },
			func(r *request) float64 { return one(r.task != nil && r.task.judged) }),
	})
}
