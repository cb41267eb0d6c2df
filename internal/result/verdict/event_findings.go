package verdict

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// eventFindings tell of the two worst events, in the order of time: what happened, and what it cost.
func (r *Result) eventFindings() (found []finding) {
	const most = 2
	severity := func(e *analysis.Event) int {
		return slices.Index([]analysis.Outcome{analysis.NotRecovered, analysis.RetryStorm}, e.Outcome)
	}
	worst := slices.SortedStableFunc(slices.Values(r.Analysis.Events), func(x, y *analysis.Event) int {
		return cmp.Or(severity(y)-severity(x), y.FailedRequests-x.FailedRequests)
	})
	worst = worst[:min(most, len(worst))]
	for _, e := range r.Analysis.Events {
		if slices.Contains(worst, e) {
			found = append(found, finding{weightOutage, sentences(describeEvent(e), describeOutcome(e), describePhases(e))}, finding{weightOutage, describeCost(e)})
		}
	}
	return found
}

func sentences(texts ...string) string {
	return strings.Join(slices.DeleteFunc(texts, func(text string) bool { return text == "" }), " ")
}

func describeEvent(e *analysis.Event) string {
	at, ready := units.Length(max(0, e.AtS))+" into the run", units.Maybe(units.Length, e.ReadyS)
	who, was := units.Counted(len(e.Workers), "worker"), "were"
	if len(e.Workers) == 1 {
		who, was = "Worker "+e.Workers[0], "was"
	}
	ifReady := func(text, otherwise string) string {
		if e.ReadyS == nil {
			return otherwise
		}
		return text
	}
	back := ifReady("back "+ready+" later", "still away at its end")
	switch {
	case e.Action == cluster.Kill:
		return fmt.Sprintf("%s %s killed %s, and %s %s.", who, was, at, was, back)
	case e.Action == cluster.Lose:
		return fmt.Sprintf("%s %s killed for good %s.", who, was, at)
	case e.Action == cluster.Drain:
		return fmt.Sprintf("%s %s drained %s, and %s %s.", who, was, at, was, back)
	case e.Action == cluster.Add:
		return fmt.Sprintf("%s %s added %s, and %s %s.", who, was, at, was, ifReady("ready "+ready+" later", "not ready by its end"))
	case e.Action == cluster.Rolling:
		count := units.Counted(len(e.Workers), "worker")
		return fmt.Sprintf("A rolling restart began %s, and %s.", at, ifReady("took "+ready+" for "+count, "had reached "+count+" at its end"))
	case len(e.Workers) == 0:
		return ifReady("Every request failed for "+ready+" from "+at+".", "Every request failed from "+at+". The server did not come back.")
	}
	return ifReady(fmt.Sprintf("%s %s down for %s from %s.", who, was, ready, at), fmt.Sprintf("%s went down %s, and did not come back.", who, at))
}

func describeOutcome(e *analysis.Event) string {
	// One run cannot tell cause from effect: a cluster that is down for another reason draws retries too.
	const retriesAdvice = "The same run with --retries 0 shows whether they are what keeps it down."
	end := "at the end of the load"
	if e.CutShort {
		end = "just before the next event"
	}
	slow := fmt.Sprintf("%s, %s of the turns failed or were much slower than before", end, units.Maybe(units.PercentDown, e.SlowShareAtEnd))
	switch e.Outcome {
	case analysis.Recovered:
		text := "TTFT and TPOT stayed near their usual level."
		if *e.RecoveryS > 0 {
			text = "TTFT and TPOT were near their usual level again " + units.Length(*e.RecoveryS) + " after it began."
		}
		if e.EndsInTrouble() {
			text += " But " + slow + "."
		}
		return text
	case analysis.RetryStorm:
		return fmt.Sprintf("The cluster did not recover, and stayed in a retry storm with all its workers back: %s, and %s of the requests were retries. %s",
			slow, units.PercentDown(e.AtEnd.RetryShare()), retriesAdvice)
	case analysis.NotRecovered:
		// Fewer add too little load to be worth a second run.
		if share := e.AtEnd.RetryShare(); share >= 0.05 {
			return fmt.Sprintf("The cluster did not recover: %s, and %s of the requests were retries. %s", slow, units.PercentDown(share), retriesAdvice)
		}
		return "The cluster did not recover: " + slow + "."
	case analysis.Unclear:
		if e.SlowShareAtEnd == nil {
			return "Too few turns followed it to tell whether the cluster recovered."
		}
		return "The run does not show a lasting recovery: " + slow + "."
	case analysis.NoBaseline:
		return "Too few turns came before it to tell whether the cluster recovered."
	case analysis.Unsteady:
		return "The cluster was failing or slowing down before it, so the run cannot tell what it added."
	}
	return ""
}

// describePhases follows one figure through an event: the SLO attainment, or else the TTFT.
func describePhases(e *analysis.Event) string {
	name, format, figure := "The TTFT p90", units.Seconds, func(p *analysis.Phase) *float64 { return p.TTFTP90S }
	if e.Before != nil && e.Before.SLOAttainment != nil {
		name, format, figure = "SLO attainment", units.Percent, func(p *analysis.Phase) *float64 { return p.SLOAttainment }
	}
	var parts []string
	for i, p := range []*analysis.Phase{e.Before, e.During, e.AtEnd} {
		if p != nil && figure(p) != nil {
			parts = append(parts, format(*figure(p))+[]string{" before", " during it", " at the end"}[i])
		}
	}
	if len(parts) < 2 {
		return ""
	}
	return name + " was " + listed(parts) + "."
}

func listed(parts []string) string {
	last := len(parts) - 1
	if last == 0 {
		return parts[0]
	}
	return strings.Join(parts[:last], ", ") + " and " + parts[last]
}

func describeCost(e *analysis.Event) string {
	if e.During == nil {
		return ""
	}
	text := sentences(describeFailures(e), describePrefill(&e.Cost), describeDelay(&e.Cost))
	if e.WithEarlier {
		text += " That includes what an earlier event, which was not over, cost meanwhile."
	}
	return text
}

func describeFailures(e *analysis.Event) string {
	if e.FailedRequests == 0 {
		return "No request failed during it."
	}
	text := units.Counted(e.FailedRequests, "request") + " failed during it"
	if e.UsualFailures > 0 {
		text += ", where about " + units.Count(e.UsualFailures) + " would be usual"
	}
	switch {
	case e.LostTurns == 0:
		return text + ", and each was sent again."
	case e.LostTurns < e.FailedRequests:
		text += ", and " + units.Counted(e.LostTurns, "turn") + " failed for good"
	}
	if e.FailedTasks > 0 {
		text += ", in " + units.Counted(e.FailedTasks, "task")
	}
	return text + "."
}

func describePrefill(c *analysis.Cost) string {
	lost := stats.Or(c.LostCacheTokens, 0)
	text := ""
	if lost > 0 {
		text = units.Count(lost) + " tokens that the lost caches had held were prefilled again"
	}
	switch extra := c.ExtraPrefill; {
	case extra.IsClear() && lost == 0:
		return "The extra prefill was about " + DescribeTokens(extra) + " tokens."
	case extra.IsClear() && extra.Value-extra.Margin > float64(lost):
		return text + ", and in all the extra prefill was about " + DescribeTokens(extra) + " tokens."
	case lost > 0:
		return text + "."
	}
	return ""
}

func describeDelay(c *analysis.Cost) string {
	switch {
	case c.TaskTime == nil, !c.TaskTime.IsClear() && c.LostTurns > 0:
		return ""
	case !c.TaskTime.IsClear():
		return "Any time that it added is within the load's own variation."
	case c.Tasks == 0:
		return "Turns took about " + DescribeTime(c.TaskTime) + " longer in all."
	}
	return fmt.Sprintf("Tasks took about %s longer in all, or %s for each of the %s that ran during it.",
		DescribeTime(c.TaskTime), units.Length(c.TaskTime.Value/float64(c.Tasks)), units.Count(c.Tasks))
}

// DescribeTokens spells an estimate of tokens with its margin, if it is clear.
func DescribeTokens(e *analysis.Estimate) string { return describeEstimate(e, "") }

// DescribeTime does that for seconds.
func DescribeTime(e *analysis.Estimate) string { return describeEstimate(e, " s") }

func describeEstimate(e *analysis.Estimate, unit string) string {
	switch {
	case e == nil:
		return units.Unknown
	case !e.IsClear():
		return "no clear rise"
	}
	// The value has no digit that its margin lacks.
	step := math.Pow10(int(math.Floor(math.Log10(max(e.Margin, 10)))) - 1)
	return fmt.Sprintf("%s ±%s%s", units.Count(int64(math.Round(e.Value/step)*step)), units.Count(int64(math.Ceil(e.Margin/step)*step)), unit)
}
