package result

import (
	"bytes"
	"os"
	"runtime/metrics"
	"strings"
	"sync"
	"testing"

	"github.com/turnload/turnload/internal/files"
	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/report"
	"github.com/turnload/turnload/internal/result/verdict"
	"github.com/turnload/turnload/internal/testing/testrun"
)

// write explains a run and saves the results, as report does. It returns them even if they could not be saved.
func write(run *folder.Run) (*verdict.Result, error) {
	result, err := verdict.Read(run, analysis.Inputs{})
	if err != nil {
		return nil, err
	}
	return result, Save(run, result)
}

func TestSummarySurvivesAFailedWrite(t *testing.T) {
	run := testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}))
	if err := os.MkdirAll(run.Path(folder.AnalysisFile+"/in the way"), 0o777); err != nil {
		t.Fatal(err)
	}
	result, err := write(run)
	if _, missing := os.Stat(run.Path(folder.SummaryFile)); err == nil || missing != nil || result.Summary.Completed.Steady != 1 {
		t.Fatalf("error %v; the summary: %v", err, missing)
	}
	var out bytes.Buffer
	if err := report.Print(&out, result); err != nil || !strings.Contains(out.String(), "TTFT") {
		t.Errorf("printing what could not be saved: %v\n%s", err, &out)
	}
}

// A summary without its analysis would lack warnings such as worker_down, and the misses that they cause.
func TestAnUnusableLogChangesNoResult(t *testing.T) {
	run := testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}))
	for _, in := range []analysis.Inputs{{Breakdown: run.Path("absent")}, {EngineLogs: run.Path("absent")}} {
		if result, err := verdict.Read(run, in); err == nil || result != nil || files.Exists(run.Path(folder.SummaryFile)) {
			t.Errorf("with %+v: error %v, result %v, summary written: %t", in, err, result, files.Exists(run.Path(folder.SummaryFile)))
		}
	}
}

// Trials write their results side by side, so a setting that each saved and restored would stick.
func TestWritingLeavesTheCollectorAlone(t *testing.T) {
	gcPercent := func() uint64 {
		sample := []metrics.Sample{{Name: "/gc/gogc:percent"}}
		metrics.Read(sample)
		return sample[0].Value.Uint64()
	}
	before := gcPercent()
	var writers sync.WaitGroup
	for range 4 {
		run := testrun.New(t, 10, testrun.Records(testrun.Turn{At: 1, TTFT: 0.1}))
		writers.Go(func() {
			if _, err := write(run); err != nil || gcPercent() != before {
				t.Errorf("GOGC went from %d to %d; error %v", before, gcPercent(), err)
			}
		})
	}
	writers.Wait()
}
