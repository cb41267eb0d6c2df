package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

func times(x *float64) string { return units.Maybe(units.Times, x) }

// tasksTable returns nil if no task of the steady window ended.
func (r runView) tasksTable() *table {
	tasks := r.Summary.Windows.Steady.Tasks
	if tasks == nil || tasks.Time.Count == 0 {
		return nil
	}
	t := &table{Head: []string{"Tasks", "mean", "p50", "p90", "p99", "max"}}
	add := func(name string, s metrics.Stats, spell func(*float64) string) {
		t.add(name, spell(s.Mean), spell(s.P50), spell(s.P90), spell(s.P99), spell(s.Max))
	}
	add("Time", tasks.Time, seconds)
	add("Model time", tasks.ModelTime, seconds)
	if tasks.Slowdown != nil {
		add("Slowdown", *tasks.Slowdown, times)
	}
	return t
}

func (r runView) tasksFact() string {
	tasks, targets := r.Summary.Windows.Steady.Tasks, r.Run.Targets
	if tasks == nil || tasks.Count == 0 {
		return ""
	}
	counts := joinKnown(", ", units.Count(tasks.Count)+" started",
		when(tasks.FailedCount > 0, units.Count(tasks.FailedCount)+" with a failed turn"),
		when(tasks.SkippedCount > 0, units.Count(tasks.SkippedCount)+" with a skipped turn"),
		when(tasks.CutCount > 0, units.Count(tasks.CutCount)+" cut by the run's end"))
	return joinKnown("; ", counts,
		when(tasks.Attainment != nil, fmt.Sprintf("%s attained (target %.4g%%) a slowdown within %gx", percent(tasks.Attainment), 100*targets.Attainment, targets.TaskSlowdown)),
		when(tasks.SLOAttainment != nil, units.Percent(1-stats.Or(tasks.SLOAttainment, 1))+" had a request that missed the SLO"),
		when(tasks.Slowdown == nil, "no slowdown, as "+tasks.SlowdownUnknown))
}

func (r runView) tasksTiles() []tile {
	tasks := r.Summary.Windows.Steady.Tasks
	switch {
	case tasks == nil || tasks.Time.Count == 0:
		return nil
	case tasks.Attainment != nil:
		return []tile{{"Task attainment", percent(tasks.Attainment), "slowdown p90 " + times(stats.Or(tasks.Slowdown, metrics.Stats{}).P90)}}
	case tasks.Slowdown != nil:
		return []tile{{"Task slowdown p90", times(tasks.Slowdown.P90), "p50 " + times(tasks.Slowdown.P50) + " · p99 " + times(tasks.Slowdown.P99)}}
	}
	return []tile{{"Task time p90", seconds(tasks.Time.P90), "on the model " + seconds(tasks.ModelTime.P90)}}
}

func (r runView) tasksPanels() (panels []panel) {
	if fact := r.tasksFact(); fact != "" {
		p := panel{Title: "From a person's message to the last answer", Wide: true, Table: r.tasksTable(), Missing: fact + "."}
		if p.Table != nil {
			p.Note = fact + ". Model time is spent waiting for the server." +
				when(len(p.Table.Rows) > 2, " Slowdown is a task's time over its recorded time, both with the same tool time.")
		}
		panels = append(panels, p)
	}
	for _, t := range r.partsTables() {
		panels = append(panels, panel{Title: "By " + strings.ToLower(t.Head[0]), Wide: true, Table: t})
	}
	return panels
}

// partsTables divide the steady window by class and by recorded model, where there are several.
func (r runView) partsTables() (tables []*table) {
	steady := &r.Summary.Windows.Steady
	if len(steady.ByClass) > 1 {
		tables = append(tables, partsTable("Class", steady.ByClass, steady.TotalInputTokens))
	}
	if len(steady.ByModel) > 1 {
		tables = append(tables, partsTable("Recorded model", steady.ByModel, steady.TotalInputTokens))
	}
	return tables
}

func partsTable[Name ~string](kind string, parts map[Name]metrics.Part, input int64) *table {
	const listed = 10
	names := slices.SortedFunc(maps.Keys(parts), func(a, b Name) int {
		return cmp.Or(cmp.Compare(parts[b].TotalInputTokens, parts[a].TotalInputTokens), cmp.Compare(a, b))
	})
	t := &table{Head: []string{kind, "requests", "errors", "input", "hit ratio", "TTFT p90", "latency p90", "SLO"}}
	for _, name := range names[:min(listed, len(names))] {
		p := parts[name]
		t.add(clip(string(name), 26), units.Count(p.RequestCount), units.Count(p.ErrorCount), percent(stats.Ratio(p.TotalInputTokens, input)),
			percent(p.PrefixCacheHitRatio), seconds(p.TTFT.P90), seconds(p.Latency.P90), percent(p.SLOAttainment))
	}
	if parts[names[0]].SLOAttainment == nil {
		t.dropColumn(len(t.Head) - 1)
	}
	if len(names) > listed {
		t.add(fmt.Sprintf("and %d more", len(names)-listed))
	}
	return t
}

// describeAttainment names the share that a search holds to its target, and what it is a share of.
func describeAttainment(t setup.Targets) (title, unit string) {
	switch {
	case t.HasSLO() && t.JudgesTasks():
		return "The lower of SLO and task attainment", "requests or tasks"
	case t.JudgesTasks():
		return "Task attainment", "tasks"
	case t.HasSLO():
		return "SLO attainment", "requests"
	}
	return "Requests that succeeded", "requests"
}
