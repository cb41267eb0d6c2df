package report

import (
	"html"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// runInEachState returns a run for each thing that its page must say, and what it must not.
func runInEachState(t *testing.T) map[string]stateCase {
	slo := testrun.SLO(metrics.SLO{TTFTS: 1})
	stop := func(reason folder.Stop, after float64) func(*folder.Manifest) {
		return func(m *folder.Manifest) {
			m.Ending = &folder.Ending{Unix: testrun.Start + after, Interrupted: true, Stop: reason, Cause: "why"}
		}
	}
	records := func(edit func(i int, r *metrics.Record)) (records []metrics.Record) {
		for i := range 120 {
			records = append(records, testrun.Turn{Session: i, At: float64(i) / 30, TTFT: 0.1}.Record())
			edit(i, &records[i])
		}
		return records
	}
	failures := records(func(_ int, r *metrics.Record) { testrun.Fail(r, "no such model") })
	priming := testrun.New(t, 300, nil, slo, stop(folder.StopGaveUp, 0))
	testrun.Write(t, priming.Path(folder.PrimingFile), slices.Values(failures))
	return map[string]stateCase{
		"passed": {testrun.New(t, 5, records(func(int, *metrics.Record) {}), slo), "All targets met", "Targets missed", good},
		"missed": {testrun.New(t, 5, records(func(_ int, r *metrics.Record) { r.TTFTS = new(2.0) }), slo), "Targets missed", "All targets met", bad},
		"interrupted": {testrun.New(t, 300, records(func(i int, r *metrics.Record) {
			if i > 115 {
				r.Status = metrics.StatusCancelled
			}
		}), slo, stop(folder.StopInterrupted, 4)), "interrupted 4.00 s into a steady window of 5m0s", "All targets met|Run longer|% failed", ""},
		"interrupted in the warmup": {testrun.New(t, 300, records(func(_ int, r *metrics.Record) { r.Window = metrics.Warmup }), slo, stop(folder.StopInterrupted, 5),
			func(m *folder.Manifest) { m.WarmupEndUnix = new(testrun.Start + 60.0) }), "before its steady window", "succeeded|cached tokens|Run longer", ""},
		"nothing succeeded": {testrun.New(t, 300, failures, slo, stop(folder.StopGaveUp, 4)), "No request succeeded, and 120 failed", "interrupted|Run longer", bad},
		"priming failed":    {priming, "priming failed for 120 sessions", "No request failed|was attempted|interrupted", bad},
		"gave up": {testrun.New(t, 300, slices.Concat(failures[:100], records(func(int, *metrics.Record) {})[100:]), slo, stop(folder.StopGaveUp, 4)),
			"gave up 4.00 s into", "interrupted|All targets met|Run longer", bad},
		"no verdict": {testrun.New(t, 300, records(func(int, *metrics.Record) {}), slo, stop(folder.StopFailed, 4)), "stopped early 4.00 s into", "interrupted|All targets met", ""},
	}
}

type stateCase struct {
	run *folder.Run
	// never lists texts with a bar between them.
	says, never, tone string
}

func TestThePageAndTheTerminalSayTheSameOfEachState(t *testing.T) {
	for name, c := range runInEachState(t) {
		result := write(t, c.run)
		file, err := os.ReadFile(c.run.Path(folder.ReportFile))
		if err != nil {
			t.Fatal(err)
		}
		page, _, _ := strings.Cut(html.UnescapeString(string(file)), "<footer>")
		var terminal strings.Builder
		if err := Print(&terminal, result); err != nil {
			t.Fatal(err)
		}
		printed := strings.Join(strings.Fields(strings.Replace(terminal.String(), "MISSED", "Targets missed", 1)), " ")
		for where, text := range map[string]string{"page": page, "terminal": printed} {
			if !strings.Contains(text, c.says) {
				t.Errorf("%s: the %s does not say %q", name, where, c.says)
			}
			for never := range strings.SplitSeq(c.never, "|") {
				if strings.Contains(text, never) {
					t.Errorf("%s: the %s says %q", name, where, never)
				}
			}
		}
	}
}

func TestALongRunKeepsTheSessionsOfItsSlowestRequests(t *testing.T) {
	turns := make([]testrun.Turn, 4000)
	for i := range turns {
		turns[i] = testrun.Turn{Session: i, At: float64(i) / 10, TTFT: 0.1}
	}
	turns[1235].TTFT = 9
	picked, trees := write(t, testrun.New(t, 400, testrun.Records(turns...))).pickTurns()
	var ids []string
	for _, request := range picked {
		ids = append(ids, request.ID)
	}
	if !slices.Contains(ids, turns[1235].ID()) || trees > 1600 {
		t.Errorf("%d trees, without the slowest or too many", trees)
	}
}
