// Package result turns a run folder into its results. The packages below it are
// the steps: folder reads, summary and analysis compute, and report shows.
package result

import (
	"errors"
	"runtime/debug"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
)

// Write summarizes and explains a run, and writes window_summary.json, then
// analysis.json and report.html, each whole or not at all. If there is a
// summary, the result is not nil, whatever the error.
func Write(dir *folder.Run, in analysis.Inputs) (*report.Result, error) {
	// A long run's requests fill the heap, and the usual headroom would double that.
	defer debug.SetGCPercent(debug.SetGCPercent(35))
	run, err := analysis.Read(dir)
	if err != nil {
		return nil, err
	}
	// The analysis amends the summary, which is written even if that fails.
	explained, err := run.Analyze(in)
	summaryErr := folder.WriteJSON(dir.Path(folder.SummaryFile), run.Summary)
	result := report.NewResult(run, explained)
	if err != nil || summaryErr != nil {
		return result, errors.Join(summaryErr, err)
	}
	if err := folder.WriteJSON(dir.Path(folder.AnalysisFile), explained); err != nil {
		return result, err
	}
	return result, report.WritePage(dir.Path(folder.ReportFile), result)
}
