// Package report shows runs to people: in a terminal, in a spreadsheet, and as
// pages that open offline. Text from servers and traces stays text in each.
package report

import (
	"github.com/turnload/turnload/internal/result/verdict"
)

// A runView words and draws one run.
type runView struct{ *verdict.Result }

// WritePage writes the page of a run that has an analysis, whole or not at all.
func WritePage(path string, r *verdict.Result) error { return runView{r}.page().save(path) }
