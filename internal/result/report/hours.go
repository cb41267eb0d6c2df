package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

// Of more hours than a day touches, a table has only the busiest and the worst.
const mostHours, busiestHours = 25, 10

// An hourColumn is left out if no hour has its figure.
type hourColumn struct {
	name   string
	figure func(*summary.Hour) *float64
	spell  func(*float64) string
	// judged marks an attainment.
	judged bool
}

func hourColumns() []hourColumn {
	type hour = *summary.Hour
	count := func(x *float64) string { return units.Count(int(stats.Or(x, 0))) }
	tasks := func(h hour) metrics.Tasks { return stats.Or(h.Tasks, metrics.Tasks{}) }
	return []hourColumn{
		{"TTFT p90", func(h hour) *float64 { return h.TTFT.P90 }, seconds, false},
		{"latency p90", func(h hour) *float64 { return h.Latency.P90 }, seconds, false},
		{"SLO", func(h hour) *float64 { return h.SLOAttainment }, percent, true},
		{"tasks", taskCount, count, false},
		{"slowdown p90", func(h hour) *float64 { return stats.Or(tasks(h).Slowdown, metrics.Stats{}).P90 }, times, false},
		{"attained", func(h hour) *float64 { return tasks(h).Attainment }, percent, true},
	}
}

func taskCount(h *summary.Hour) *float64 {
	if h.Tasks == nil {
		return nil
	}
	return new(float64(h.Tasks.Count))
}

func (r runView) isWorst(h *summary.Hour) bool {
	return r.Summary.WorstHour != nil && h.FromS == r.Summary.WorstHour.FromS
}

// listedHours returns those for a table, in order.
func (r runView) listedHours() []summary.Hour {
	hours := slices.Clone(r.Summary.Hours)
	if len(hours) <= mostHours {
		return hours
	}
	slices.SortStableFunc(hours, func(a, b summary.Hour) int { return b.RequestCount - a.RequestCount })
	hours = append(hours[:busiestHours], slices.DeleteFunc(hours[busiestHours:], func(h summary.Hour) bool { return !r.isWorst(&h) })...)
	slices.SortFunc(hours, func(a, b summary.Hour) int { return cmp.Compare(a.FromS, b.FromS) })
	return hours
}

// hoursTable returns nil for a run that is too short to have hours.
func (r runView) hoursTable() *table {
	hours := r.listedHours()
	if len(hours) == 0 {
		return nil
	}
	columns := slices.DeleteFunc(hourColumns(), func(c hourColumn) bool {
		return !slices.ContainsFunc(hours, func(h summary.Hour) bool { return c.figure(&h) != nil })
	})
	if len(columns) > 1 && columns[0].name == "TTFT p90" {
		columns = slices.Delete(columns, 1, 2) // the latency only stands in for it
	}
	title := cmp.Or(when(len(hours) < len(r.Summary.Hours), "Busiest hours"), "Hour") + when(hours[0].UTC != "", ", UTC")
	t := &table{Head: []string{title, "requests", "errors"}}
	for _, c := range columns {
		t.Head = append(t.Head, c.name)
	}
	for i := range hours {
		h := &hours[i]
		texts := []string{cmp.Or(h.UTC, units.Count(h.Number())) + when(r.isWorst(h), " (worst)"), units.Count(h.RequestCount), units.Count(h.ErrorCount)}
		for _, c := range columns {
			texts = append(texts, c.spell(c.figure(h)))
		}
		t.add(texts...)
		for j, c := range columns {
			t.mark(len(texts)-len(columns)+j, when(c.judged && stats.Or(c.figure(h), 1) < r.Run.Targets.Attainment, bad), "")
		}
	}
	return t
}

func (r runView) hoursPanels() []panel {
	t, all := r.hoursTable(), r.Summary.Hours
	if t == nil {
		return nil
	}
	panels := []panel{{Wide: true, Table: t, Note: joinKnown(" ",
		when(len(t.Rows) < len(all), fmt.Sprintf("The %d busiest and the worst of the %s hours with requests; window_summary.json has them all.", busiestHours, units.Count(len(all)))),
		"A request belongs to the hour in which it was sent, and a task to that in which it started.")}}
	if len(t.Rows) < len(all) && all[0].UTC != "" {
		panels = append(panels, panel{Title: "Requests by hour of the day, UTC", Wide: true, Bars: hourOfDayBars(all)})
	}
	return panels
}

func hourOfDayBars(hours []summary.Hour) (bars []bar) {
	requests, most := map[string]int{}, 0
	for _, h := range hours {
		clock := h.UTC[len(h.UTC)-len("15:04"):]
		requests[clock] += h.RequestCount
		most = max(most, requests[clock])
	}
	for hour := range 24 {
		clock := fmt.Sprintf("%02d:00", hour)
		bars = append(bars, bar{clock, units.Count(requests[clock]), "", 100 * float64(requests[clock]) / float64(most)})
	}
	return bars
}
