package report

import (
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

const stagesNote = "A request belongs to the stage in which it was sent. Recovery is the time from the end of a surge until TTFTs are as in the first stage."

func (r runView) stagesTable() *table {
	t := &table{Head: []string{"Stage", "length", "completed", "errored", "TTFT p50", "TTFT p90", "TPOT p50", "SLO", "recovery"}}
	for i, s := range r.Summary.Stages {
		recovery := ""
		switch {
		case s.RecoveryS != nil && *s.RecoveryS == 0:
			recovery = "at once"
		case s.RecoveryS != nil:
			recovery = units.Seconds(*s.RecoveryS)
		case s.AfterSurge:
			recovery = "not seen"
		}
		t.add(fmt.Sprintf("%d: %.4g sessions/s", i+1, s.Rate), units.Length(s.WallClockS), units.Count(s.SuccessCount), units.Count(s.ErrorCount),
			seconds(s.TTFT.P50), seconds(s.TTFT.P90), seconds(s.TPOT.P50), percent(s.SLOAttainment), recovery)
		t.mark(slices.Index(t.Head, "SLO"), when(stats.Or(s.SLOAttainment, 1) < r.Run.Targets.Attainment, bad), "")
	}
	return t
}
