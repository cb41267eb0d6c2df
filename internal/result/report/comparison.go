package report

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/result/compare"
	"github.com/turnload/turnload/internal/units"
)

// PrintComparison writes the result of compare.Two for a terminal.
func PrintComparison(stdout io.Writer, t *compare.Table) error {
	var s screen
	for _, side := range t.Cells {
		s.paragraph(side.Name+": ", joinKnown(" ", strings.Join(side.Dirs, " "), bracketed(labelsOf(side))))
	}
	versus := t.Cells[1].Versus
	s.paragraph("", "Settings that differ: "+describeSettings(t)+".")
	s.blank()
	s.note(noteOnCells(t))
	s.table(differenceTable(t.Cells[0], t.Cells[1]))
	s.paragraph("", strings.Join(append([]string{versus.Explain()}, versus.Notes...), " "))
	s.blank()
	text, _ := conclusion(t.Cells[0], t.Cells[1])
	s.paragraph("", joinKnown(" ", describeMisses(t), text))
	if t.Gate != nil && t.Gate.State == compare.GatePassed { // any other is the command's error
		s.paragraph("", t.Gate.Text)
	}
	return s.flush(stdout)
}

// PrintCells writes the result of compare.Cells for a terminal.
func PrintCells(stdout io.Writer, t *compare.Table) error {
	var s screen
	if t.Simulated {
		s.paragraph("", bracketed(labelsOf(t.Cells...)))
		s.blank()
	}
	s.note(noteOnCells(t))
	for _, cells := range cellsTables(t) {
		s.table(cells)
	}
	s.paragraph("", cellsKey(t))
	s.blank()
	text, _ := cellsConclusion(t)
	s.paragraph("", joinKnown(" ", describeRunsLeft(t), text))
	for _, sentence := range cellsFindings(t) {
		s.paragraph("* ", sentence)
	}
	if hasRouter(t) {
		s.blank()
		s.paragraph("", describeRouter(t)+" "+routerFlagsTitle(t)+":")
		s.blank()
		s.text.WriteString(routerFlags(t, "    ") + "\n")
	}
	return s.flush(stdout)
}

func labelsOf(sides ...compare.Side) (words []string) {
	for _, side := range sides {
		for _, run := range side.Runs {
			words = append(words, run.Summary.Labels()...)
		}
	}
	slices.Sort(words)
	return slices.Compact(words)
}

// sideTone keeps green from a side that is better but is not shown to meet its targets.
func sideTone(side compare.Side, v compare.Verdict) string {
	if v == compare.Better && side.FallsShort() {
		return ""
	}
	return map[compare.Verdict]string{compare.Better: good, compare.Worse: bad}[v]
}

func differenceTable(a, b compare.Side) *table {
	t := &table{Head: []string{"Steady window", plain(a.Name), plain(b.Name), "change", "95% interval", "verdict"}, Words: map[int]bool{5: true}}
	for _, f := range compare.Figures() {
		if inA, inB := a.Metrics[f.Key], b.Metrics[f.Key]; f.PerGPU && inA.Runs > 0 && inB.Runs > 0 {
			t.add(f.Label, f.Format(inA.Mean), f.Format(inB.Mean), change(&f, compare.Difference{A: &inA.Mean}, new(inB.Mean-inA.Mean)), "", "")
		}
		d, ok := b.Versus.Metrics[f.Key]
		if !ok || isZero(d.A) && isZero(d.B) {
			continue
		}
		interval := "too few data"
		if d.Low != nil {
			interval = change(&f, d, d.Low) + " to " + change(&f, d, d.High)
		}
		t.add(f.Label, units.Maybe(f.Format, d.A), units.Maybe(f.Format, d.B), change(&f, d, d.Difference), interval, string(d.Verdict))
		t.mark(5, sideTone(b, d.Verdict), "")
	}
	return t
}

func isZero(x *float64) bool { return x != nil && *x == 0 }

// change formats a difference: of ratios in points, and else as a share of A where there is one.
func change(f *compare.Figure, d compare.Difference, by *float64) string {
	switch {
	case by == nil:
		return units.Unknown
	case f.IsShare:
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
			parts, colour = append(parts, fmt.Sprintf("%s on %s", verdict, strings.Join(names, ", "))), sideTone(b, verdict)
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
