package run

import (
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
)

// fewestWarmRequests is how many a window must hold in the long run for that to be worth showing.
const fewestWarmRequests = 20

// needsWarmStart reports whether a cold start would leave the steady window well short of its load.
func (s *Spec) needsWarmStart() bool {
	cold := *s
	cold.FitContext(s.MaxContext) // summaries make sessions longer
	warm := cold
	cold.WarmStart, warm.WarmStart = false, true
	switch {
	case s.Rate > 0:
		return cold.offeredLoad() < summary.LeastOfferedLoad && warm.checkHistory() == nil
	case s.cycles():
		// The slots are full from the start. What they lack is the long prompts of later turns.
		w, windows := s.Workload, s.Windows()
		from, to := windows.Warmup, windows.Warmup+windows.Steady
		short := w.OfferedInput(from, to) < summary.LeastOfferedLoad*w.OfferedLoad(from, to)
		// In a trial of a few seconds, the sessions of a long run would mostly be thinking.
		totals := w.Totals()
		return short && float64(s.Concurrency*totals.Requests)*windows.Steady.Seconds() >= fewestWarmRequests*totals.Life
	}
	return false
}

// offeredLoad returns the share of its long-run request rate that the steady
// window gets. Of stages only the first has a long run behind it.
func (s *Spec) offeredLoad() float64 {
	first, windows := s.rateChanges()[0], s.Windows()
	if first.rate == 0 {
		return 1
	}
	if len(s.Stages) > 0 {
		windows.Steady = folder.Duration(s.Stages[0].DurationS)
	}
	from := windows.Warmup - first.at
	return s.Workload.OfferedLoad(from, from+windows.Steady)
}
