// Package result turns a run folder into its results. The packages below it are
// the steps: folder reads, summary and analysis compute, and report shows.
package result

import (
	"errors"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
)

// Write explains a run and saves the results. If there is a summary, the result
// is not nil, whatever the error.
func Write(dir *folder.Run, in analysis.Inputs) (*report.Result, error) {
	result, err := Explain(dir, in)
	if result == nil {
		return nil, err
	}
	return result, errors.Join(Save(dir, result), err)
}

// Explain summarizes and analyzes a run, and writes nothing. If only the analysis
// fails, the result has the summary.
func Explain(dir *folder.Run, in analysis.Inputs) (*report.Result, error) {
	run, err := analysis.Read(dir)
	if err != nil {
		return nil, err
	}
	explained, err := run.Analyze(in)
	return report.NewResult(run, explained), err
}

// Save writes window_summary.json and then, if there is an analysis, analysis.json
// and report.html, each whole or not at all.
func Save(dir *folder.Run, result *report.Result) error {
	if err := folder.WriteJSON(dir.Path(folder.SummaryFile), result.Summary); err != nil || result.Analysis == nil {
		return err
	}
	if err := folder.WriteJSON(dir.Path(folder.AnalysisFile), result.Analysis); err != nil {
		return err
	}
	return report.WritePage(dir.Path(folder.ReportFile), result)
}
