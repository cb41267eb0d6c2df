package report

import (
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/model/cluster"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/schema"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// The last twelfth of the turns is ten times as slow, which the SLO over all of them forgives.
func TestAPassThatEndsInTroubleIsNotGreen(t *testing.T) {
	var turns []testrun.Turn
	for i := range 1200 {
		turns = append(turns, testrun.Turn{Session: i, Worker: "http://w0", At: float64(i) / 10, TTFT: 0.1 + float64(i/1100)})
	}
	run := testrun.New(t, 120, testrun.Records(turns...), testrun.SLO(metrics.SLO{TTFTS: 1}), func(m *folder.Manifest) {
		m.Planned = []cluster.Event{{AtS: 110, Action: cluster.Drain, Workers: 1}}
	})
	testrun.Write(t, run.Path(folder.EventsFile), slices.Values([]schema.EventRow{
		{Unix: testrun.Start + 110, Change: schema.Draining, URL: hostile},
		{Unix: testrun.Start + 111, Change: schema.Killed, Event: 7},
	}))
	view := write(t, run)
	if p := view.page(); p.Tone != doubtful || len(p.Warnings) > 0 || !strings.Contains(p.Findings[0], "did not recover") {
		t.Errorf("the tone is %q, with the warnings %v and the findings %q", p.Tone, p.Warnings, p.Findings)
	}
	if log := view.Analysis.Logs.Events; log == nil || log.Unreadable != 1 {
		t.Errorf("the row of an event that was not planned is not counted: %+v", log)
	}
	if page := string(testenv.Must(os.ReadFile(run.Path(folder.ReportFile)))); strings.Contains(page, "<img") || !strings.Contains(page, "&lt;img") {
		t.Error("the page has markup from the worker's name, or lacks that name")
	}
}
