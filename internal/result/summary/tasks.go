package summary

import (
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

func (t *Fold) describeTasks() {
	for task := range t.windows.Tasks() {
		if task.Window == metrics.Steady {
			t.SteadyTasks = append(t.SteadyTasks, task)
		}
	}
	for _, w := range []*metrics.Summary{&t.Windows.Warmup, &t.Windows.Steady, &t.Windows.Drain} {
		t.explainSlowdown(w.Tasks)
	}
}

// explainSlowdown gives the reason for a missing slowdown where it lies with the run, and not with its trace.
func (t *Fold) explainSlowdown(tasks *metrics.Tasks) {
	switch x := t.Run.Trace.Transform; {
	case tasks == nil || tasks.Slowdown != nil || tasks.Time.Count == 0:
	case x.Shrink > 1:
		tasks.SlowdownUnknown = "--shrink makes the requests smaller than those that were timed"
	case x.MaxOutput > 0:
		tasks.SlowdownUnknown = "no request has both a recorded duration and a reply within --max-output"
	}
}

// LowerAttainment returns that of the requests or of the tasks, of those that have a target.
func LowerAttainment(w *metrics.Summary) *float64 {
	if tasks := stats.Or(w.Tasks, metrics.Tasks{}).Attainment; tasks != nil && *tasks <= stats.Or(w.SLOAttainment, 1) {
		return tasks
	}
	return w.SLOAttainment
}
