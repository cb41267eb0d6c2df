package verdict

import (
	"fmt"
	"math"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

func tasksOf(p summary.Part) metrics.Tasks { return stats.Or(p.Tasks, metrics.Tasks{}) }

// missedTasks returns a sentence if too few tasks of a part attained. One without any that can be judged is too small a sample.
func (j *judge) missedTasks(p summary.Part) []string {
	targets, attainment := j.Run.Targets, stats.Or(tasksOf(p).Attainment, 1)
	if attainment >= targets.Attainment {
		return nil
	}
	return []string{fmt.Sprintf("%s of tasks were within a slowdown of %gx%s%s, and the target is %.4g%%",
		percentBelow(attainment, targets.Attainment), targets.TaskSlowdown, inStage(p), j.summary.scaledClock(), 100*targets.Attainment)}
}

// cutTasksDecide says so if the target on tasks holds only without those that were falling behind when the run ended.
func (j *judge) cutTasksDecide() string {
	for _, p := range j.Parts() {
		tasks := tasksOf(p)
		attained := math.Round(stats.Or(tasks.Attainment, 0) * float64(tasks.JudgedCount))
		known := tasks.JudgedCount + tasks.CutBehindCount
		// Among a handful, one such task shows no more than that they are too few.
		if tasks.CutBehindCount > 0 && known >= summary.FewestRequests(j.Run.Targets.Attainment) && attained/float64(known) < j.Run.Targets.Attainment {
			return fmt.Sprintf("the run's end cut %s%s that went slower than the limit, and with them the target is missed; use a longer --drain",
				units.Counted(tasks.CutBehindCount, "task"), inStage(p))
		}
	}
	return ""
}

// tooFewTasks returns how the tasks of a part are too few to show a target, or "".
func (j *judge) tooFewTasks(p summary.Part) string {
	tasks, targets := tasksOf(p), j.Run.Targets
	describe := func(count int, share float64, target string) string {
		if count >= summary.FewestRequests(share) || p.Stage > 0 && p.Rate == 0 {
			return ""
		}
		return fmt.Sprintf("%s had %s that can be judged, and it takes %s to show %s; use a longer --duration or --drain",
			partName(p), units.Counted(count, "task"), units.Count(summary.FewestRequests(share)), target)
	}
	for _, c := range j.conditions {
		if text := describe(tasks.Time.Count, c.share(), c.key); text != "" && c.onTasks() && c.limitsLatency() {
			return text
		}
	}
	if !targets.JudgesTasks() {
		return ""
	}
	return describe(tasks.JudgedCount, targets.Attainment, fmt.Sprintf("a target of %.4g%%", 100*targets.Attainment))
}

// unjudgedTasks returns a caveat if the target on tasks leaves many out, or "".
func (j *judge) unjudgedTasks() string {
	tasks := stats.Or(j.Windows.Steady.Tasks, metrics.Tasks{})
	if left := tasks.Count - tasks.JudgedCount; j.Run.Targets.JudgesTasks() && 4*left > tasks.Count {
		return fmt.Sprintf("%s of %s are left out, as they were cut, had a skipped turn or have no recorded time", units.Count(left), units.Counted(tasks.Count, "task"))
	}
	return ""
}

// describeTasks returns a clause on the tasks of a stage or an hour, if they have a target.
func describeTasks(tasks *metrics.Tasks) string {
	if tasks == nil || tasks.Attainment == nil {
		return ""
	}
	return "; " + units.Percent(*tasks.Attainment) + " of its tasks were within the slowdown"
}
