package report

import (
	"fmt"

	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/units"
)

func stagesTable(stages []summary.Stage) *table {
	t := &table{Head: []string{"Stage", "length", "completed", "errored", "TTFT p50", "TTFT p90", "TPOT p50", "SLO", "recovery"}}
	for _, s := range stages {
		recovery := ""
		if s.AfterSurge {
			recovery = "not seen"
		}
		if s.RecoveryS != nil {
			recovery = units.Seconds(*s.RecoveryS)
		}
		t.add(fmt.Sprintf("%.4g sessions/s", s.Rate), summary.Length(s.WallClockS), units.Count(s.SuccessCount), units.Count(s.ErrorCount),
			seconds(s.TTFT.P50), seconds(s.TTFT.P90), seconds(s.TPOT.P50), percent(s.SLOAttainment), recovery)
	}
	return t
}
