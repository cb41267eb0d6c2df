// Package report shows runs to people: in a terminal, in a spreadsheet, and as
// pages that open offline. Text from servers and traces stays text in each.
package report

import (
	"errors"
	"runtime/debug"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
)

// A Result is a run, judged and explained.
type Result struct {
	Summary *summary.Summary
	// Analysis is nil if the inputs could not be read.
	Analysis *analysis.Analysis

	run *analysis.Run
}

// Write summarizes and explains a run, and writes window_summary.json, then
// analysis.json and report.html, each whole or not at all. If there is a
// summary, the result is not nil, whatever the error.
func Write(dir *folder.Run, in analysis.Inputs) (*Result, error) {
	// A long run's requests fill the heap, and the usual headroom would double that.
	defer debug.SetGCPercent(debug.SetGCPercent(35))
	run, err := analysis.Read(dir)
	if err != nil {
		return nil, err
	}
	r := &Result{Summary: run.Summary, run: run}
	unwritten := folder.WriteJSON(dir.Path(folder.SummaryFile), r.Summary)
	if r.Analysis, err = run.Analyze(in); err != nil || unwritten != nil {
		return r, errors.Join(unwritten, err)
	}
	if err := folder.WriteJSON(dir.Path(folder.AnalysisFile), r.Analysis); err != nil {
		return r, err
	}
	return r, r.page().save(dir.Path(folder.ReportFile))
}
