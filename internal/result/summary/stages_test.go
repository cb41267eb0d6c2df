package summary

import (
	"fmt"
	"testing"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

func TestStagesHaveTheirOwnFiguresAndATimeToRecover(t *testing.T) {
	// Requests leave at 20 a second. The surge is from 2 s to 5 s, and every tenth request is a stray.
	for slowUntil, want := range map[float64]float64{5: 0, 7: 1.9, 9.8: -1} {
		d := healthy()
		d.Settings.Stages = []folder.Stage{{Rate: 1, DurationS: 2}, {Rate: 9, DurationS: 3}, {Rate: 1, DurationS: 5}}
		d.records = nil
		for i := range 200 {
			at, ttft := float64(i)/20, 0.2
			if slow := at >= 2 && at < slowUntil; slow != (i%10 == 9 && at >= 2) {
				ttft = 3
			}
			d.records = append(d.records, metrics.Record{Window: metrics.Steady, Status: metrics.StatusOK, DispatchUnix: new(start + 2 + at), TTFTS: &ttft})
		}
		stages := d.summarize(t).Stages
		var got []string
		for _, s := range stages {
			got = append(got, fmt.Sprint(s.Rate, s.RequestCount, *s.RequestsPerS, s.AfterSurge))
		}
		if fmt.Sprint(got) != "[1 40 20 false 9 60 20 false 1 100 20 true]" || *stages[1].TTFT.P50 != 3 {
			t.Errorf("the stages are %v", got)
		}
		if got := stats.Or(stages[2].RecoveryS, -1); got != want {
			t.Errorf("slow until %v s: recovery takes %v s, want %v", slowUntil, got, want)
		}
	}
}
