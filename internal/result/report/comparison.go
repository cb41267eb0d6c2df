package report

import (
	"fmt"
	"io"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/units"
)

// PrintComparison writes the result of compare.Two for a terminal.
func PrintComparison(stdout io.Writer, t *compare.Table) error {
	var s screen
	for _, side := range t.Cells {
		s.paragraph(side.Name+": ", strings.Join(slices.Concat(side.Dirs, bracketed(sideLabels(side))), " "))
	}
	versus := t.Cells[1].Versus
	s.blank()
	s.table(differenceTable(t.Cells[0], t.Cells[1]))
	s.blank()
	s.paragraph("", strings.Join(append([]string{versus.Explain()}, versus.Notes...), " "))
	s.blank()
	text, _ := conclusion(t.Cells[0], t.Cells[1])
	s.paragraph("", text)
	return s.flush(stdout)
}

// PrintCells writes the result of compare.Cells for a terminal.
func PrintCells(stdout io.Writer, t *compare.Table) error {
	var s screen
	if t.Simulated {
		s.paragraph("", "[simulated]")
		s.blank()
	}
	s.table(cellsTable(t))
	s.blank()
	s.paragraph("", cellsKey)
	for _, sentence := range cellsFindings(t) {
		s.paragraph("* ", sentence)
	}
	return s.flush(stdout)
}

// PrintCellWarnings writes the warnings of the compared runs for a terminal.
func PrintCellWarnings(stderr io.Writer, t *compare.Table) { printWarnings(stderr, cellWarnings(t)) }

// cellWarnings gives each code once a cell, as its first run to have it words it.
func cellWarnings(t *compare.Table) (warnings []folder.Warning) {
	for _, side := range t.Cells {
		said := make(map[string]bool)
		for _, run := range side.Runs {
			for _, w := range run.Summary.Warnings {
				if !said[w.Code] {
					said[w.Code] = true
					warnings = append(warnings, folder.Warning{Code: w.Code, Message: run.Dir + ": " + w.Message})
				}
			}
		}
	}
	return warnings
}

func sideLabels(side compare.Side) (words []string) {
	for _, run := range side.Runs {
		words = append(words, run.Summary.Labels()...)
	}
	slices.Sort(words)
	return slices.Compact(words)
}

func tone(v compare.Verdict) string {
	return map[compare.Verdict]string{compare.Better: good, compare.Worse: bad}[v]
}

func differenceTable(a, b compare.Side) *table {
	t := &table{Head: []string{"Steady window", plain(a.Name), plain(b.Name), "change", "95% interval", "verdict"}, Words: map[int]bool{5: true}}
	for _, f := range compare.Figures() {
		d, ok := b.Versus.Metrics[f.Key]
		if !ok || isZero(d.A) && isZero(d.B) {
			continue
		}
		interval := "too few data"
		if d.Low != nil {
			interval = change(&f, d, d.Low) + " to " + change(&f, d, d.High)
		}
		t.add(f.Label, units.Maybe(f.Format, d.A), units.Maybe(f.Format, d.B), change(&f, d, d.Difference), interval, string(d.Verdict))
		t.mark(5, tone(d.Verdict), "")
	}
	return t
}

func isZero(x *float64) bool { return x != nil && *x == 0 }

// change formats a difference: of ratios in points, and else as a share of A where there is one.
func change(f *compare.Figure, d compare.Difference, by *float64) string {
	switch {
	case by == nil:
		return units.Unknown
	case strings.HasSuffix(f.Format(1), "%"):
		return fmt.Sprintf("%+.1f pt", 100**by)
	case *d.A == 0:
		return fmt.Sprintf("%+.3g", *by)
	}
	return fmt.Sprintf("%+.1f%%", 100**by / *d.A)
}

func conclusion(a, b compare.Side) (text, colour string) {
	var parts []string
	for _, verdict := range []compare.Verdict{compare.Better, compare.Worse} {
		var names []string
		for _, f := range compare.Figures() {
			if b.Versus.Metrics[f.Key].Verdict != verdict {
				continue
			}
			// The percentiles of one time go together, as in TTFT p50/p90.
			label := inSentence(f.Label)
			name, percentile, _ := strings.Cut(label, " p")
			if last := len(names) - 1; last >= 0 && strings.HasPrefix(names[last], name+" p") {
				names[last] += "/p" + percentile
			} else {
				names = append(names, label)
			}
		}
		if names != nil {
			parts, colour = append(parts, fmt.Sprintf("%s on %s", verdict, strings.Join(names, ", "))), tone(verdict)
		}
	}
	switch len(parts) {
	case 0:
		return fmt.Sprintf("No figure of %s differs from %s by more than the noise.", b.Name, a.Name), ""
	case 2:
		colour = ""
	}
	return fmt.Sprintf("Against %s, %s is %s.", a.Name, b.Name, strings.Join(parts, "; and ")), colour
}

// inSentence lowers the first letter of a label, unless that begins an acronym.
func inSentence(label string) string {
	if label[:2] == strings.ToUpper(label[:2]) {
		return label
	}
	return strings.ToLower(label[:1]) + label[1:]
}

const cellsKey = "Means over the runs, ± half their range. (+) is better and (-) worse than the first cell, at 95% confidence."

// cellsTable has a column for each cell, as there are fewer cells than figures.
func cellsTable(cells *compare.Table) *table {
	t, runs := &table{Head: []string{"Steady window"}}, []string{"Runs"}
	for _, side := range cells.Cells {
		t.Head, runs = append(t.Head, clip(plain(side.Name), 40)), append(runs, units.Count(len(side.Runs)))
	}
	t.add(runs...)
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
			t.mark(i+1, tone(verdictOf(&f, side)), "")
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

// WriteComparison writes the page of compare.Two or compare.Cells to path,
// whole or not at all.
func WriteComparison(path string, t *compare.Table) error {
	p := &page{Title: "Comparison of " + units.Counted(len(t.Cells), "set-up"), Warnings: cellWarnings(t)}
	p.Verdict, p.Findings = "Each set-up against the first", cellsFindings(t)
	first, last := section{"Side by side", []panel{{Wide: true, Table: cellsTable(t), Note: cellsKey}}}, section{Title: "Differences"}
	for _, side := range t.Cells {
		p.Labels = append(p.Labels, sideLabels(side)...)
		if len(side.Runs) > 0 && p.Subtitle == "" {
			p.Subtitle = workloadTitle(&side.Runs[0].Manifest)
		}
		if side.Versus != nil {
			last.Panels = append(last.Panels, panel{
				Title: side.Name + " against " + t.Cells[0].Name, Wide: true, Table: differenceTable(t.Cells[0], side), Note: side.Versus.Explain(),
			})
		}
	}
	slices.Sort(p.Labels)
	p.Labels = slices.Compact(p.Labels)
	if len(t.Cells) == 2 && len(last.Panels) == 1 && t.Cells[0].Error+t.Cells[1].Error == "" {
		p.Verdict, p.Tone = conclusion(t.Cells[0], t.Cells[1])
		p.Findings = t.Cells[1].Versus.Notes
		for _, side := range t.Cells {
			p.Subtitle += fmt.Sprintf(" · %s: %s", side.Name, clip(strings.Join(side.Dirs, ", "), 80))
		}
		first, last = last, first
	}
	p.Sections = []section{first, {"The first run of each, overlaid", overlays(t)}}
	if last.Panels != nil {
		p.Sections = append(p.Sections, last)
	}
	p.Sections = append(p.Sections, section{"Runs", []panel{{Wide: true, Table: runsTable(filepath.Dir(path), t)}}})
	return p.save(path)
}

func overlays(t *compare.Table) []panel {
	var ttfts, tpots, latencies, overTime []series
	for i, side := range t.Cells {
		if len(side.Runs) == 0 {
			continue
		}
		run := side.Runs[0].Run
		ttfts = append(ttfts, distribution(side.Name, i, run.Requests, analysis.TTFT))
		tpots = append(tpots, distribution(side.Name, i, run.Requests, analysis.TPOT))
		latencies = append(latencies, distribution(side.Name, i, run.Requests, analysis.Latency))
		time := newTimeline(run)
		time.unit = 1
		overTime = append(overTime, time.line(side.Name, i, func(requests []*analysis.Request) float64 {
			return math.Max(milliseconds(analysis.TTFT, 0.9)(requests), 1e-3) // a logarithmic axis has no 0
		}))
	}
	return []panel{
		plot("TTFT distribution", noSuccess, distributionChart("TTFT", ttfts...)),
		plot("TPOT distribution", noSuccess, distributionChart("TPOT", tpots...)),
		plot("Latency distribution", noSuccess, distributionChart("latency", latencies...)),
		plot("TTFT p90 by time of dispatch", noSuccess, chart{X: axis{Label: "time (s)"}, Y: axis{Label: "TTFT (ms)", Log: true}, Series: overTime}),
	}
}

func runsTable(pageDir string, cells *compare.Table) *table {
	t := &table{Head: []string{"Set-up", "folder", "seed", "successes", "TTFT p90", "TPOT p90", "hit ratio", "workload"}, Words: map[int]bool{1: true, 7: true}}
	for _, side := range cells.Cells {
		for _, run := range side.Runs {
			w := &run.Summary.Windows.Steady
			t.add(side.Name, run.Dir, fmt.Sprint(run.Seed), units.Count(w.SuccessCount), seconds(w.TTFT.P90), seconds(w.TPOT.P90),
				percent(run.Analysis.HitRatio), workloadTitle(&run.Manifest))
			from, _ := filepath.Abs(pageDir) // without a working folder, Rel fails too and there is no link
			to, _ := filepath.Abs(run.Dir)
			if dir, err := filepath.Rel(from, to); err == nil {
				t.mark(1, "", reportLink(dir))
			}
		}
	}
	return t
}
