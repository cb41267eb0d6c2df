package report

import (
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const (
	eventsNote = "Times count from the start of the run, and recovery from the start of the event. Lost cache is the tokens that its workers had held and that were prefilled again. " +
		"Extra prefill, which includes those, and task time are estimates against the undisturbed time, ± what the load alone could do."
	phasesNote = "Each row has the requests that ended in its time. The end is the last quarter of the time up to the next event, or the end of the load."
)

func eventName(e *analysis.Event) string {
	isCounted := e.Action != cluster.Rolling && e.Action != analysis.ActionOutage
	return string(e.Action) + when(isCounted, fmt.Sprint(" ", len(e.Workers))) + " at " + units.Length(max(0, e.AtS))
}

// eventsTable is nil for a run without events.
func (r runView) eventsTable() *table {
	if len(r.Analysis.Events) == 0 {
		return nil
	}
	t := &table{Head: []string{"Event", "recovery", "failed", "lost cache", "extra prefill", "task time"}}
	for _, e := range r.Analysis.Events {
		failed, lost := units.Unknown, units.Unknown
		if e.During != nil {
			failed = units.Count(e.FailedRequests)
		}
		if e.LostCacheTokens != nil {
			lost = units.Count(*e.LostCacheTokens)
		}
		recovery, tone := showOutcome(e)
		t.add(eventName(e)+when(e.WithEarlier, ", with the above"), recovery, failed, lost, verdict.DescribeTokens(e.ExtraPrefill), verdict.DescribeTime(e.TaskTime))
		t.mark(1, tone, "")
	}
	return t
}

func showOutcome(e *analysis.Event) (text, tone string) {
	switch {
	case e.Outcome == "":
		return units.Unknown, ""
	case e.Outcome == analysis.RetryStorm:
		return "retry storm", bad
	case e.Outcome == analysis.NotRecovered:
		return "none", bad
	case e.RecoveryS == nil:
		return "not seen", ""
	case *e.RecoveryS == 0:
		return "at once", ""
	}
	return units.Length(*e.RecoveryS), ""
}

func (r runView) eventsPanels(charts *timeline) []panel {
	const mostInDetail = 10
	events := r.Analysis.Events
	if len(events) == 0 {
		return nil
	}
	panels := []panel{{Wide: true, Table: r.eventsTable(), Note: eventsNote}}
	for _, e := range events[:min(mostInDetail, len(events))] {
		if t := r.phasesTable(e, charts); t.Rows != nil {
			title := eventName(e) + when(len(e.Workers) > 0, ": "+clip(strings.Join(e.Workers, ", "), 80))
			panels = append(panels, panel{Title: capitalized(title), Wide: true, Table: t, Note: when(len(panels) == 1, phasesNote)})
		}
	}
	return panels
}

func (r runView) phasesTable(e *analysis.Event, charts *timeline) *table {
	const attained = 1
	t := &table{Head: []string{"Phase", "SLO", "TTFT p90", "TPOT p90", "hit ratio", "requests", "failed", "retries", "from", "length"}}
	for i, p := range []*analysis.Phase{e.Before, e.During, e.AtEnd} {
		if p == nil {
			continue
		}
		t.add([]string{"before", "during", "at the end"}[i], percent(p.SLOAttainment), seconds(p.TTFTP90S), seconds(p.TPOTP90S), percent(p.HitRatio),
			units.Count(p.Requests), units.Count(p.FailedRequests), units.Count(p.Retries), charts.clockTime(p.FromS, 0), units.Length(p.LengthS))
		t.mark(attained, when(stats.Or(p.SLOAttainment, 1) < r.Run.Targets.Attainment, bad), "")
	}
	if r.Summary.Windows.Steady.SLOAttainment == nil {
		t.dropColumn(attained)
	}
	return t
}

// eventBands shade the times in which workers were away or starting. An outage has a band already.
func eventBands(events []*analysis.Event, end float64) (bands []band) {
	for _, e := range events {
		if e.Action == analysis.ActionOutage {
			continue
		}
		name := map[cluster.Action]string{cluster.Kill: "killed", cluster.Lose: "killed", cluster.Drain: "drained", cluster.Add: "starting", cluster.Rolling: "rolling restart"}[e.Action]
		bands = append(bands, band{Name: name, From: e.AtS, To: min(end, e.AtS+stats.Or(e.ReadyS, end))})
	}
	return bands
}
