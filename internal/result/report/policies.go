package report

import (
	"fmt"
	"strings"

	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/units"
)

func (r runView) policiesTable() *table {
	c := r.Summary.PolicyComparison
	labels := "[" + joinKnown(", ", "simulated", r.Summary.Basis.Label()) + "]"
	t := &table{Head: []string{"Policy " + labels, "SLO", "hits", "TTFT p50", "p90", "errors", "busiest", "idle", ""}}
	if r.Run.Disaggregated() {
		t.Head[0] = "Prefill policy " + labels
	}
	for _, o := range c.Policies {
		outcome, tone := describeOutcome(&o)
		t.add(clip(o.Name(), 40), percent(c.Attainment(&o)), percent(o.HitRatio), seconds(o.TTFT.P50), seconds(o.TTFT.P90), units.Count(o.ErrorCount),
			units.Maybe(func(x float64) string { return fmt.Sprintf("%.1fx", x) }, o.BusiestOverMean), units.Count(o.IdleWorkers),
			joinKnown(" ", outcome, when(o.Own, "<- this run")))
		t.mark(len(t.Head)-1, tone, "")
	}
	if r.Summary.Verdict.State != verdict.NoVerdict {
		t.Head[len(t.Head)-1] = "targets"
	}
	switch c.By {
	case verdict.ByTasks:
		t.Head[1] = "tasks"
	case verdict.ByTTFT:
		t.dropColumn(1)
	}
	t.Words = map[int]bool{len(t.Head) - 1: true}
	return t
}

func describeOutcome(o *verdict.PolicyOutcome) (text, tone string) {
	switch {
	case o.GaveUp:
		return "gave up", bad
	case o.Verdict == verdict.Passed:
		return "met", good
	case o.Verdict == verdict.NoVerdict:
		return "", ""
	}
	return strings.ReplaceAll(string(o.Verdict), "_", " "), when(o.Verdict != verdict.Inconclusive, bad)
}

func (r runView) policiesNote() string {
	c := r.Summary.PolicyComparison
	by := map[string]string{verdict.ByAttainment: "SLO attainment", verdict.ByTasks: "task attainment", verdict.ByTTFT: "TTFT p90"}[c.By]
	return joinKnown(" ",
		"The same arrivals under each policy, the best by "+by+" first; the others have their default options.",
		"Busiest is one worker's requests over the mean, and idle counts workers without any.",
		fmt.Sprintf("This is one seed, %d, and another can halve or double a lead. To measure one, or to tell close policies apart, give each a cell of 'turnload sweep', with repeats.", r.Run.Seed),
		when(len(c.NotPlayed) > 0, "Not played: "+strings.Join(c.NotPlayed, ", ")+"."))
}
