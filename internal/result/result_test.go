package result

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/testing/testrun"
)

func TestSummarySurvivesAFailedWrite(t *testing.T) {
	run := testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}))
	if err := os.MkdirAll(run.Path(folder.AnalysisFile+"/in the way"), 0o777); err != nil {
		t.Fatal(err)
	}
	result, err := Write(run, analysis.Inputs{})
	if _, missing := os.Stat(run.Path(folder.SummaryFile)); err == nil || missing != nil || result.Summary.Completed.Steady != 1 {
		t.Fatalf("error %v; the summary: %v", err, missing)
	}
	if result, err = Write(run, analysis.Inputs{Breakdown: run.Path("absent")}); err == nil {
		t.Fatal("a missing breakdown is no error")
	}
	var out bytes.Buffer
	if err := report.Print(&out, result); err != nil || !strings.Contains(out.String(), "TTFT") {
		t.Errorf("without an analysis: %v\n%s", err, &out)
	}
}
