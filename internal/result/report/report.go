// Package report shows runs to people: in a terminal, in a spreadsheet, and as
// pages that open offline. Text from servers and traces stays text in each.
package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/verdict"
)

// A runView words and draws one run.
type runView struct{ *verdict.Result }

// WritePage writes the page of a run, whole or not at all.
func WritePage(path string, r *verdict.Result) error { return runView{r}.page().save(path) }

// Print writes the summary of a run for a terminal. The findings come last.
func Print(stdout io.Writer, result *verdict.Result) error {
	r := runView{result}
	var s screen
	s.paragraph("", joinKnown(" ", workloadTitle(&r.Run.Manifest), bracketed(r.Summary.Labels())))
	if r.Run.IsRealTraffic() {
		s.paragraph("", r.period())
	}
	s.blank()
	s.note(noteOn(r.Summary.Basis))
	s.table(windowsTable(r.Summary))
	if r.Summary.Attempted.Steady > 0 {
		s.table(latencyTable(&r.Summary.Windows.Steady))
	}
	if len(r.Summary.Stages) > 0 {
		s.table(r.stagesTable())
	}
	for _, t := range slices.Concat([]*table{r.eventsTable(), r.tasksTable()}, r.partsTables(), []*table{r.hoursTable()}) {
		if t != nil {
			s.table(t)
		}
	}
	for _, f := range r.facts() {
		s.paragraph(fmt.Sprintf("  %-12s", f.Name), f.Text)
	}
	switch v := r.Summary.Verdict; {
	case v.State == verdict.Missed:
		for _, sentence := range r.Summary.Missed {
			s.paragraph("  MISSED      ", sentence)
		}
	// A whole run without targets needs no line.
	case v.State != verdict.NoVerdict || r.Summary.Stop != "":
		s.paragraph("  Verdict     ", v.Text)
	}
	s.blank()
	if r.Summary.PolicyComparison != nil {
		s.table(r.policiesTable())
		s.paragraph("  ", r.policiesNote())
		s.blank()
	}
	for _, sentence := range r.Analysis.Findings {
		s.paragraph("* ", sentence)
	}
	return s.flush(stdout)
}

// PrintWarnings writes warnings for a terminal.
func PrintWarnings(stderr io.Writer, warnings []folder.Warning) {
	for _, warning := range warnings {
		// Unwrapped, so that a log can be searched for a message.
		fmt.Fprintf(stderr, "warning: %s: %s\n", plain(warning.Code), plain(warning.Message))
	}
}
