// Package report shows runs to people: in a terminal, in a spreadsheet, and as
// pages that open offline. Text from servers and traces stays text in each.
package report

import (
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/summary"
)

// A Result is a run, summarized and explained.
type Result struct {
	Summary *summary.Summary
	// Analysis is nil if the inputs could not be read.
	Analysis *analysis.Analysis

	run *analysis.Run
}

// NewResult gathers what has been computed of a run.
func NewResult(run *analysis.Run, explained *analysis.Analysis) *Result {
	return &Result{Summary: run.Summary, Analysis: explained, run: run}
}

// WritePage writes the page of a run that has an analysis, whole or not at all.
func WritePage(path string, r *Result) error { return r.page().save(path) }
