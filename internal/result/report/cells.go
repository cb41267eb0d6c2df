package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
)

const cellsKey = "Means over the runs, ± half their range. (+) is better and (-) worse than the first cell, at 95% confidence."

// cellsTable has a column for each cell, as there are fewer cells than figures.
func cellsTable(cells *compare.Table) *table {
	t, runs := &table{Head: []string{"Steady window"}}, []string{"Runs"}
	for _, side := range cells.Cells {
		t.Head, runs = append(t.Head, clip(plain(side.Name), 40)), append(runs, units.Count(len(side.Runs)))
	}
	t.add(runs...)
	addTargetsRow(t, cells)
	for _, f := range compare.Figures() {
		has := func(side compare.Side) bool {
			return side.Metrics[f.Key].Runs > 0 && (!f.HideZero || side.Metrics[f.Key].Max > 0)
		}
		if !f.Brief || !slices.ContainsFunc(cells.Cells, has) {
			continue
		}
		row := []string{f.Label}
		for _, side := range cells.Cells {
			row = append(row, spread(&f, side)+map[compare.Verdict]string{compare.Better: " (+)", compare.Worse: " (-)"}[verdictOf(&f, side)])
		}
		t.add(row...)
		for i, side := range cells.Cells {
			t.mark(i+1, sideTone(side, verdictOf(&f, side)), "")
		}
	}
	return t
}

func verdictOf(f *compare.Figure, side compare.Side) compare.Verdict {
	if side.Versus == nil {
		return compare.Inconclusive
	}
	return side.Versus.Metrics[f.Key].Verdict
}

func spread(f *compare.Figure, side compare.Side) string {
	switch s := side.Metrics[f.Key]; {
	case s.Runs == 0:
		return units.Unknown
	case s.Min == s.Max:
		return f.Format(s.Mean)
	default:
		return f.Format(s.Mean) + " ±" + f.Format((s.Max-s.Min)/2)
	}
}

func cellsFindings(t *compare.Table) (sentences []string) {
	for _, side := range t.Cells {
		if side.Error != "" {
			sentences = append(sentences, fmt.Sprintf("%s failed: %s", side.Name, side.Error))
		}
		if side.Versus != nil {
			text, _ := conclusion(t.Cells[0], side)
			sentences = append(sentences, strings.Join(append([]string{text}, side.Versus.Notes...), " "))
		} else if side.NotCompared != "" && len(side.Runs) > 0 {
			sentences = append(sentences, fmt.Sprintf("%s gets no verdict: %s.", side.Name, side.NotCompared))
		}
	}
	return sentences
}

func addTargetsRow(t *table, cells *compare.Table) {
	row, tones := []string{"Targets"}, []string{""}
	for _, side := range cells.Cells {
		switch {
		case side.RunsMissed > 0:
			row, tones = append(row, fmt.Sprintf("missed in %d of %d", side.RunsMissed, len(side.Runs))), append(tones, bad)
		case len(side.Runs) > 0 && side.Runs[0].Summary.Verdict.State == summary.Passed:
			row, tones = append(row, "met"), append(tones, good)
		default:
			row, tones = append(row, units.Unknown), append(tones, "")
		}
	}
	if strings.Join(tones, "") == "" {
		return
	}
	t.add(row...)
	for i, tone := range tones {
		t.mark(i, tone, "")
	}
}

// describeMisses returns a sentence on the cells that missed their targets, or "".
func describeMisses(t *compare.Table) string {
	var names []string
	for _, side := range t.Cells {
		if side.RunsMissed > 0 {
			names = append(names, side.Name)
		}
	}
	switch len(names) {
	case 0:
		return ""
	case len(t.Cells):
		return "Every set-up missed its targets."
	}
	return "Targets were missed by " + strings.Join(names, ", ") + "."
}

func cellsConclusion(t *compare.Table) (text, tone string) {
	if t.Best == nil {
		return joinKnown(" ", describeMisses(t), "There is no best set-up, as fewer than two can be ranked."), when(describeMisses(t) != "", bad)
	}
	figures := compare.Figures()
	by := inSentence(figures[slices.IndexFunc(figures, func(f compare.Figure) bool { return f.Key == t.Best.By })].Label)
	text, tone = fmt.Sprintf("The best by %s is %s", by, t.Best.Cell), good
	if t.Cells[slices.IndexFunc(t.Cells, func(s compare.Side) bool { return s.Name == t.Best.Cell })].RunsMissed > 0 {
		text, tone = fmt.Sprintf("The nearest by %s is %s", by, t.Best.Cell), bad
	}
	if len(t.Best.Tied) > 0 {
		text += ", but the noise does not tell it from " + strings.Join(t.Best.Tied, ", ")
	}
	return joinKnown(" ", describeMisses(t), text+"."), tone
}

func describeSettings(t *compare.Table) string {
	var parts []string
	for _, setting := range t.Settings {
		var values []string
		for i, value := range setting.Values {
			if len(t.Cells[i].Runs) > 0 {
				values = append(values, fmt.Sprintf("%s in %s", clip(cmp.Or(value, "not given"), 60), t.Cells[i].Name))
			}
		}
		parts = append(parts, setting.Name+" is "+strings.Join(values, ", "))
	}
	return cmp.Or(strings.Join(parts, "; "), "none that turnload was given or could see")
}
