package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/units"
)

func cellsKey(t *compare.Table) string {
	return "Means over the runs, ± half their range or with [least, most]. (+) is better and (-) worse than the first cell, at 95% confidence." +
		when(len(t.Cells[0].Runs) == 2, " Two runs a cell give wide intervals; three tell far more.")
}

// cellsTables has a column for each cell, in tables that fit a sheet of paper.
func cellsTables(t *compare.Table) (tables []*table) {
	const mostColumns = 5
	count := (len(t.Cells) + mostColumns - 1) / mostColumns
	for cells := range slices.Chunk(t.Cells, (len(t.Cells)+count-1)/count) {
		tables = append(tables, cellsTable(cells))
	}
	return tables
}

func cellsTable(cells []compare.Side) *table {
	t, runs := &table{Head: []string{"Steady window"}}, []string{"Runs"}
	for _, side := range cells {
		t.Head, runs = append(t.Head, clip(plain(side.Name), 40)), append(runs, units.Count(len(side.Runs)))
	}
	t.add(runs...)
	addTargetsRow(t, cells)
	for _, f := range compare.Figures() {
		has := func(side compare.Side) bool {
			return side.Metrics[f.Key].Runs > 0 && (!f.HideZero || side.Metrics[f.Key].Max > 0)
		}
		if !f.Brief || !slices.ContainsFunc(cells, has) {
			continue
		}
		row := []string{f.Label}
		for _, side := range cells {
			row = append(row, spread(&f, side)+map[compare.Verdict]string{compare.Better: " (+)", compare.Worse: " (-)"}[verdictOf(&f, side)])
		}
		t.add(row...)
		for i, side := range cells {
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
	// Around a lopsided mean, half the range can reach values that the figure cannot have.
	case s.Mean < (s.Max-s.Min)/2 || f.IsShare && s.Mean+(s.Max-s.Min)/2 > 1+1e-9:
		return fmt.Sprintf("%s [%s, %s]", f.Format(s.Mean), f.Format(s.Min), f.Format(s.Max))
	default:
		return f.Format(s.Mean) + " ±" + f.Format((s.Max-s.Min)/2)
	}
}

// describeRunsLeft returns a sentence for a sweep that is not complete, or "".
func describeRunsLeft(t *compare.Table) string {
	return when(t.RunsLeft > 0, "The sweep is incomplete, with "+units.Counted(t.RunsLeft, "run")+" still to make.")
}

func cellsFindings(t *compare.Table) (sentences []string) {
	for _, side := range t.Cells {
		if side.Error != "" {
			sentences = append(sentences, fmt.Sprintf("%s failed: %s", side.Name, side.Error))
		}
		if doubt := side.Doubt(); doubt != "" {
			sentences = append(sentences, fmt.Sprintf("The figures of %s are in doubt: %s.", side.Name, doubt))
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

func addTargetsRow(t *table, cells []compare.Side) {
	row := []cell{{Text: "Targets"}}
	notPassed := func(run *compare.Run) bool { return run.Summary.Verdict.State != verdict.Passed }
	for _, side := range cells {
		switch {
		case side.RunsMissed > 0:
			row = append(row, cell{Text: fmt.Sprintf("missed in %d of %d", side.RunsMissed, len(side.Runs)), Tone: bad})
		case side.RunsInconclusive > 0:
			row = append(row, cell{Text: fmt.Sprintf("inconclusive in %d of %d", side.RunsInconclusive, len(side.Runs))})
		case len(side.Runs) > 0 && !slices.ContainsFunc(side.Runs, notPassed):
			row = append(row, cell{Text: "met", Tone: good})
		default:
			row = append(row, cell{Text: units.Unknown})
		}
	}
	if slices.ContainsFunc(row[1:], func(c cell) bool { return c.Text != units.Unknown }) {
		t.Rows = append(t.Rows, row)
	}
}

// describeMisses returns sentences on the cells that have not shown that they meet their targets, or "".
func describeMisses(t *compare.Table) string {
	var missed, inconclusive []string
	for _, side := range t.Cells {
		if side.RunsMissed > 0 {
			missed = append(missed, side.Name)
		} else if side.RunsInconclusive > 0 {
			inconclusive = append(inconclusive, side.Name)
		}
	}
	if len(missed) == len(t.Cells) {
		return "Every set-up missed its targets."
	}
	return joinKnown(" ", when(missed != nil, "Targets were missed by "+strings.Join(missed, ", ")+"."),
		when(inconclusive != nil, "Targets are not shown to hold for "+strings.Join(inconclusive, ", ")+"."))
}

func cellsConclusion(t *compare.Table) (text, tone string) {
	if t.Best == nil {
		return joinKnown(" ", describeMisses(t), "There is no best set-up, as fewer than two can be ranked."), when(describeMisses(t) != "", bad)
	}
	by := inSentence(rankingFigure(t).Label)
	best := &t.Cells[slices.IndexFunc(t.Cells, func(s compare.Side) bool { return s.Name == t.Best.Cell })]
	text, tone = fmt.Sprintf("%s by %s is %s", cmp.Or(when(best.FallsShort(), "nearest"), "best"), by, best.Name), when(best.Doubt() == "", good)
	text = cmp.Or(when(t.Best.Outdone, "Of those that came nearest to their targets and their load, the "), "The ") + text
	if len(t.Best.Tied) > 0 {
		text += ", but the noise does not tell it from " + strings.Join(t.Best.Tied, ", ")
	}
	if best.FallsShort() {
		return joinKnown(" ", describeMisses(t), text+"."), bad
	}
	return joinKnown(" ", text+".", describeMisses(t)), tone
}

func rankingFigure(t *compare.Table) compare.Figure {
	figures := compare.Figures()
	return figures[slices.IndexFunc(figures, func(f compare.Figure) bool { return f.Key == t.Best.By })]
}

func describeSettings(t *compare.Table) string {
	var parts []string
	for _, setting := range t.Settings {
		var values []string
		for i, value := range abbreviate(setting.Values) {
			if len(t.Cells[i].Runs) > 0 {
				values = append(values, value+" in "+t.Cells[i].Name)
			}
		}
		parts = append(parts, setting.Name+" is "+strings.Join(values, ", "))
	}
	return cmp.Or(strings.Join(parts, "; "), "none that turnload was given or could see")
}

// settingsTable has a row for each cell that has a run.
func settingsTable(cells *compare.Table) *table {
	t := &table{Head: []string{"Set-up"}, Words: make(map[int]bool)}
	for _, setting := range cells.Settings {
		t.Words[len(t.Head)], t.Head = true, append(t.Head, clip(plain(setting.Name), 60))
	}
	for i, side := range cells.Cells {
		row := []string{side.Name}
		for _, setting := range cells.Settings {
			row = append(row, abbreviate(setting.Values)[i])
		}
		if len(side.Runs) > 0 {
			t.add(row...)
		}
	}
	return t
}

// abbreviate shortens long values, such as commands, from the word before the first in which they differ.
func abbreviate(values []string) (brief []string) {
	const length = 60
	given := slices.DeleteFunc(slices.Clone(values), func(value string) bool { return value == "" })
	first, last := strings.Fields(slices.Min(given)), strings.Fields(slices.Max(given))
	same := 0
	for same < min(len(first), len(last)) && first[same] == last[same] {
		same++
	}
	for _, value := range values {
		if words := strings.Fields(value); len(value) > length && same > 1 && same <= len(words) && len(given) > 1 {
			value = "... " + strings.Join(words[same-1:], " ")
		}
		brief = append(brief, clip(cmp.Or(value, "not given"), length))
	}
	return brief
}
