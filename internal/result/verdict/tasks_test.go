package verdict

import (
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/metrics"
)

func TestTaskTargets(t *testing.T) {
	// Each of the 100 requests is a task, recorded to take 1 s. The first few are changed.
	first := func(count int, change func(*metrics.Record)) func(*draft) {
		return func(d *draft) {
			for i := range count {
				change(&d.records[i])
			}
		}
	}
	slow := func(r *metrics.Record) { r.Task.PlayedS = 2.1 }
	cutBehind := func(r *metrics.Record) { r.Task.Last, r.Task.PlayedS, r.Task.WholeS = false, 3, 1000 }
	cutInTime := func(r *metrics.Record) { r.Task.Last, r.Task.WholeS = false, 1000 }
	require := func(condition string, change func(*draft)) func(*draft) {
		return func(d *draft) {
			d.Targets = setup.Targets{Require: []string{condition}}
			change(d)
		}
	}
	for name, c := range map[string]struct {
		change func(*draft)
		state  State
		text   string
	}{
		"a tenth are slow":      {first(10, slow), Passed, "All targets met."},
		"one more is":           {first(11, slow), Missed, "89.0% of tasks were within a slowdown of 2x, and the target is 90%"},
		"failures are misses":   {first(11, func(r *metrics.Record) { r.Status = metrics.StatusError }), Missed, "89.0% of tasks"},
		"cut over the limit":    {first(11, func(r *metrics.Record) { r.Task.Last, r.Task.PlayedS = false, 2.1 }), Missed, "89.0% of tasks"},
		"cut while behind":      {first(11, cutBehind), Inconclusive, "cut 11 tasks that went slower than the limit"},
		"cut while in time":     {first(30, cutInTime), Passed, "but 30 of 100 tasks are left out"},
		"too few are left":      {first(79, cutInTime), Inconclusive, "had 21 tasks that can be judged, and it takes 22"},
		"none is":               {first(100, cutInTime), Inconclusive, "had 0 tasks"},
		"a condition":           {require("tasks.slowdown_stats.p90<2", first(11, slow)), Missed, "it is 2.1"},
		"a condition on few":    {require("tasks.time_stats_s.p90<9", first(79, func(r *metrics.Record) { r.Task = nil })), Inconclusive, "had 21 tasks"},
		"a condition on a part": {require("by_class.main.request_count==97", first(3, func(r *metrics.Record) { r.Class = metrics.ClassSideCall })), Passed, "met"},
	} {
		d := healthy()
		d.Targets = setup.Targets{TaskSlowdown: 2, Attainment: 0.9}
		for i := range d.records {
			d.records[i].Task = &metrics.TaskStep{Number: i + 1, First: true, Last: true, PlayedS: 1, RecordedS: 1, WholeS: 1}
		}
		c.change(d)
		if v := d.summarize(t).Verdict; CheckTargets(d.Targets) != nil || v.State != c.state || !strings.Contains(v.Text, c.text) {
			t.Errorf("%s: %+v, %v", name, v, CheckTargets(d.Targets))
		}
	}
}
