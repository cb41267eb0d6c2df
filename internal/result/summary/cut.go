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

// stoppedBySignal is also true of real traffic, in which a client that leaves is its own signal.
func stoppedBySignal(run *folder.Run) bool {
	return run.IsRealTraffic() || run.Ending != nil && run.Ending.Stop == folder.StopInterrupted
}

// cutBySignal reports a request that says nothing of the server, since the user ended the run before it broke a limit.
func cutBySignal(run *folder.Run, r *metrics.Record) bool {
	return stoppedBySignal(run) && CutInTime(run.Targets.SLO, r)
}

// leaveOutCut returns a window's attainment without the requests that were cut
// in time. If it was a signal that cut them, the window takes that attainment.
func leaveOutCut(run *folder.Run, w *metrics.Summary, cutInTime int) *float64 {
	if w.SLOAttainment == nil {
		return nil
	}
	uncut := stats.Ratio(math.Round(*w.SLOAttainment*float64(w.Turns())), w.Turns()-cutInTime)
	if stoppedBySignal(run) {
		w.SLOAttainment = uncut
	}
	return uncut
}
