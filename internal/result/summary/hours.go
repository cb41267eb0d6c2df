package summary

import (
	"maps"
	"math"
	"slices"

	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/metrics"
)

const hourS = 3600

// An Hour describes the requests that left during one hour of the steady window.
type Hour struct {
	// FromS counts from the window's start.
	FromS         float64       `json:"from_s"`
	RequestCount  int           `json:"request_count"`
	TTFT          metrics.Stats `json:"ttft_stats_s"`
	SLOAttainment *float64      `json:"slo_attainment"`
}

// An hourTally keeps less of each request than a metrics.Tally would, since the longest runs are those with hours.
type hourTally struct {
	requests, metSLO int
	ttfts            []float64
}

func (t *tally) addToHour(r *metrics.Record) {
	if r.Window != metrics.Steady || r.DispatchUnix == nil || t.Run.WarmupEndUnix == nil || cutBySignal(t.Run, r) {
		return
	}
	number := int((*r.DispatchUnix - *t.Run.WarmupEndUnix) / hourS)
	if t.hours[number] == nil {
		t.hours[number] = new(hourTally)
	}
	hour := t.hours[number]
	hour.requests++
	countIf(&hour.metSLO, t.Run.Targets.SLO.Met(r))
	if r.Status == metrics.StatusOK && r.TTFTS != nil {
		hour.ttfts = append(hour.ttfts, *r.TTFTS)
	}
}

// worstHour returns the worst hour that has enough requests to tell, or nil if the window is under two hours.
func (t *tally) worstHour() (worst *Hour) {
	if t.Windows.Steady.WallClockS < 2*hourS {
		return nil
	}
	targets := t.Run.Targets
	for _, number := range slices.Sorted(maps.Keys(t.hours)) {
		counts := t.hours[number]
		if counts.requests < FewestRequests(UsualTarget) {
			continue
		}
		hour := &Hour{FromS: float64(number * hourS), RequestCount: counts.requests, TTFT: metrics.Describe(counts.ttfts)}
		if targets.HasSLO() {
			hour.SLOAttainment = stats.Ratio(counts.metSLO, counts.requests)
		}
		if worst == nil || slices.Compare(severity(targets, hour.SLOAttainment, hour.TTFT), severity(targets, worst.SLOAttainment, worst.TTFT)) > 0 {
			worst = hour
		}
	}
	return worst
}

// severity ranks the parts of a run by how far they miss the SLO's target, and
// then by TTFT p90. Above the target, attainments differ mostly by stray requests.
func severity(targets setup.Targets, attainment *float64, ttft metrics.Stats) []float64 {
	return []float64{max(0, targets.Attainment-stats.Or(attainment, 1)), stats.Or(ttft.P90, math.Inf(1))}
}

// Number counts the hours of the steady window from 1.
func (h *Hour) Number() int { return 1 + int(h.FromS/hourS) }
