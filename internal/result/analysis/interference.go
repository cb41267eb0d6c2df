package analysis

import (
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

// Interference sets the steady successes that decoded while another request
// prefilled on their engine against those that did not.
type Interference struct {
	Overlapped metrics.Stats `json:"overlapped_tpot_stats_s"`
	Clean      metrics.Stats `json:"clean_tpot_stats_s"`
}

func (a *analyzer) measureInterference() {
	if a.Logs.Steps == nil {
		return
	}
	var overlapped, clean []*Request
	for _, r := range a.Requests {
		if r.engine.interfered {
			overlapped = append(overlapped, r)
		} else if r.engine.decoded {
			clean = append(clean, r)
		}
	}
	i := &Interference{Describe(overlapped, TPOT), Describe(clean, TPOT)}
	a.Interference = i
	if i.Overlapped.Count > 0 && i.Clean.Count > 0 {
		a.InterferenceIndex = stats.Ratio(*i.Overlapped.P90, *i.Clean.P90)
	}
}
