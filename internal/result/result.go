// Package result turns a run folder into its results. The packages below it are
// the steps, in one direction: folder reads; summary and analysis work out the
// facts; warning says which may mislead; verdict concludes; and report shows.
package result

import (
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/verdict"
)

// Save writes window_summary.json, analysis.json and report.html, each whole or not at all.
func Save(dir *folder.Run, result *verdict.Result) error {
	if err := folder.WriteJSON(dir.Path(folder.SummaryFile), result.Summary); err != nil {
		return err
	}
	if err := folder.WriteJSON(dir.Path(folder.AnalysisFile), result.Analysis); err != nil {
		return err
	}
	return report.WritePage(dir.Path(folder.ReportFile), result)
}
