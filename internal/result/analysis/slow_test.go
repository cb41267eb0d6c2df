package analysis_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/analysis"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// cutAt returns the record of a turn that was cancelled at a time.
func cutAt(at float64, cut turn) metrics.Record {
	r := cut.Record()
	r.Status, r.FinishUnix, r.LatencyS = metrics.StatusCancelled, new(testrun.Start+at), new(at-cut.At)
	if cut.At+cut.TTFT > at {
		r.FirstTokenUnix, r.TTFTS, r.TPOTS, r.ActualOutputTokens = nil, nil, nil, nil
	}
	return r
}

func TestAnInterruptionMakesNoRequestSlow(t *testing.T) {
	inTime := []metrics.Record{
		turn{Session: 0, At: 1, TTFT: 0.1, TPOT: 0.04}.Record(),
		cutAt(20, turn{Session: 1, At: 19.5, TTFT: 5}),
		cutAt(20, turn{Session: 2, At: 19, TTFT: 0.01, TPOT: 0.001, Output: 1000}),
		// Its first tokens were slow, but the rest could have made up for them.
		cutAt(20, turn{Session: 3, At: 19, TTFT: 0.01, TPOT: 0.2, Output: 1000}),
	}
	late := append(slices.Clone(inTime),
		turn{Session: 4, At: 2, TTFT: 3}.Record(),
		cutAt(20, turn{Session: 5, At: 12, TTFT: 60}),
		// Its reply has hung for 5 s.
		cutAt(20, turn{Session: 6, At: 14.5, TTFT: 0.1}))
	for _, c := range []struct {
		records       []metrics.Record
		slow, finding string
	}{
		{inTime, "", "Every request of the steady window that finished met the SLO. The end of the run cut 3 requests that had broken no limit."},
		{late, "s5 8.00, s6 5.25, s4 3.00, ", "Of the 3 requests that missed the SLO"},
	} {
		a := analyze(t, testrun.New(t, 300, c.records, testrun.SLO(metrics.SLO{TTFTS: 1, TPOTS: 0.05}), func(m *folder.Manifest) {
			m.Ending = &folder.Ending{Unix: testrun.Start + 20, Interrupted: true, Stop: folder.StopInterrupted}
		}), analysis.Inputs{})
		slow := ""
		for _, r := range a.SlowRequests.Requests {
			slow += fmt.Sprintf("%s %.2f, ", r.SessionID, r.DelayS)
		}
		if slow != c.slow || a.SlowRequests.CutInTime != 3 || !strings.Contains(a.Findings[0], c.finding) {
			t.Errorf("slow: %q, want %q; %d cut in time; %q", slow, c.slow, a.SlowRequests.CutInTime, a.Findings)
		}
	}
}

func TestAQuickReplyMakesUpForNoWait(t *testing.T) {
	records := testrun.Records(
		turn{Session: 0, TTFT: 0.1, TPOT: 0.1}, turn{Session: 1, TTFT: 0.1, TPOT: 0.1},
		turn{Session: 2, TTFT: 0.5, TPOT: 0.01, Output: 1000})
	slow := analyze(t, testrun.New(t, 20, records, testrun.SLO(metrics.SLO{LatencyS: 5})), analysis.Inputs{}).SlowRequests
	if slow.Count != 1 {
		t.Fatalf("%d slow requests", slow.Count)
	}
	wantNear(t, "delay_s", &slow.Requests[0].DelayS, 0.5)
}

func TestFailuresAreCountedByWindow(t *testing.T) {
	records := make([]metrics.Record, 20)
	for i := range records {
		records[i] = turn{Session: i, At: float64(i) / 100}.Record()
		testrun.Fail(&records[i], "no such model")
		if i < 5 {
			records[i].Window = metrics.Warmup
		}
	}
	findings := analyze(t, testrun.New(t, 20, records), analysis.Inputs{}).Findings
	if want := "15 of 15 steady requests failed: 15 http (15 with status 500). So did 5 outside the steady window."; !slices.Contains(findings, want) {
		t.Errorf("got %q", findings)
	}
}

// retry makes a record the second attempt at a turn, and returns the first, which failed on another worker so many seconds before.
func retry(second *metrics.Record, worker string, seconds float64) metrics.Record {
	first := *second
	first.RequestID, first.RoutedInstance, first.Attempt, first.Retried = "first-"+first.RequestID, &worker, 1, true
	first.DueUnix -= seconds
	first.DispatchUnix, first.FinishUnix = new(first.DueUnix), new(first.DueUnix+seconds/2)
	testrun.Fail(&first, "boom")
	second.Attempt, second.SinceFirstAttemptS = 2, seconds
	return first
}

func TestARetriedTurnIsSlowOnceAndItsWorkerIsNotToBlame(t *testing.T) {
	records := testrun.Records(fourWorkers()...)
	for i := 40; i < 240; i += 20 {
		records = append(records, retry(&records[i], "http://w1", 3))
	}
	a := analyze(t, testrun.New(t, 60, records, testrun.SLO(metrics.SLO{TTFTS: 1})), analysis.Inputs{})
	slow := a.SlowRequests
	if slow.Count != 10 || slow.Causes[analysis.EarlierAttempts] != 10 || *slow.Requests[0].TTFTS != 3.1 || slow.Requests[0].DelayS != 3.1 {
		t.Errorf("%d slow, for %v; the first is %+v", slow.Count, slow.Causes, slow.Requests[0])
	}
	if *a.Workers[0].TTFT.Max != 0.1 || *a.HotspotIndex != 1 || a.Sequentiality.Violations > 0 {
		t.Errorf("worst TTFT %g, hotspot index %g, %+v", *a.Workers[0].TTFT.Max, *a.HotspotIndex, a.Sequentiality)
	}
}
