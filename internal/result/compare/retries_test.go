package compare

import (
	"math"
	"strings"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/testing/testenv"
	"github.com/turnload/turnload/internal/testing/testrun"
	"github.com/turnload/turnload/metrics"
)

// retriedRun has 300 tasks of one turn, which succeeds in 0.1 s after so many attempts that fail a second apart.
func retriedRun(t *testing.T, failures int) []string {
	var records []metrics.Record
	for i := range 300 {
		for earlier := range failures + 1 {
			r := testrun.Turn{Session: i, At: float64(i)/4 + float64(earlier), TTFT: 0.1}.Record()
			r.Attempt, r.SinceFirstAttemptS, r.Retried = earlier+1, float64(earlier), earlier < failures
			r.Task = &metrics.TaskStep{Number: 1, First: true, Last: true}
			if r.Retried {
				testrun.Fail(&r, "busy")
			}
			records = append(records, r)
		}
	}
	return []string{testrun.New(t, 80, records, testrun.SLO(metrics.SLO{TTFTS: 5}), func(m *folder.Manifest) { m.Retries = failures }).Dir}
}

func TestATurnIsResampledWithAllItsAttempts(t *testing.T) {
	table := testenv.Must(Two(retriedRun(t, 0), retriedRun(t, 2)))
	versus := table.Cells[1].Versus
	for key, truth := range map[string]float64{"ttft_stats_s.p50": 2, "latency_stats_s.p90": 2, "tasks.time_stats_s.p50": 2, "error_count": 600} {
		if d := versus.Metrics[key]; d.Verdict != Worse || *d.Low > truth || *d.High < truth || math.Abs(*d.High/truth-1) > 0.1 {
			t.Errorf("%s: %+v, want worse by %v", key, d, truth)
		}
	}
	if notes := strings.Join(versus.Notes, " "); *versus.PairedRequests != 300 || strings.Contains(notes, "lost") || !strings.Contains(notes, "--retries") {
		t.Errorf("%d pairs; %s", *versus.PairedRequests, notes)
	}
}
