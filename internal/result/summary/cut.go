package summary

import (
	"math"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// CutInTime reports a cancelled request that would have met an SLO, had the rest of its reply come as it ended.
func CutInTime(slo metrics.SLO, r *metrics.Record) bool {
	if r.Status != metrics.StatusCancelled {
		return false
	}
	took, whole := stats.Or(r.LatencyS, 0), *r
	decoding := took - stats.Or(r.TTFTS, took)
	whole.Status, whole.LatencyS, whole.TPOTS = metrics.StatusOK, &took, new(decoding/float64(max(1, r.RequestedOutputTokens-1)))
	return slo.Met(&whole)
}

// cutBySignal reports a request that says nothing of the server, since the user ended the run before it broke a limit.
func cutBySignal(run *folder.Run, r *metrics.Record) bool {
	return run.Ending != nil && run.Ending.Stop == folder.StopInterrupted && CutInTime(run.Targets.SLO, r)
}

// leaveOut takes some cancelled requests out of a window's attainment.
func leaveOut(w *metrics.Summary, cut int) {
	if cut > 0 && w.SLOAttainment != nil {
		w.SLOAttainment = stats.Ratio(math.Round(*w.SLOAttainment*float64(w.RequestCount)), w.RequestCount-cut)
	}
}

// drainDecides reports an SLO that is the only target missed, and only for the requests that the drain's end cut in time.
func (e *evidence) drainDecides(s *Summary) bool {
	slo := folder.Targets{SLO: e.run.Targets.SLO, Attainment: e.run.Targets.Attainment}
	if !s.Warned(SteadyRequestsCut) || len(s.Missed) == 0 || len(s.Missed) > len(missed(slo, s, Explained{})) {
		return false
	}
	uncut := e.summaryIf(s, func(r metrics.Record) *metrics.Record {
		if CutInTime(slo.SLO, &r) {
			return nil
		}
		return &r
	})
	return len(missed(slo, uncut, Explained{})) == 0
}
