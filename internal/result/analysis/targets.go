package analysis

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/summary"
)

// CheckTargets reports a condition on a figure that neither the summary nor the
// analysis has, and whatever else summary.CheckTargets does.
func CheckTargets(targets folder.Targets) error {
	everyKey := Analysis{
		Reuse: &Reuse{}, HotspotInterval: &Interval{}, HitsByTier: &Tiers{}, FirstToken: &FirstToken{}, Interference: &Interference{},
		SlowRequests: SlowRequests{Causes: noCauses()},
		Logs:         Logs{Breakdown: &Log{}, Steps: &Log{}, KVSnapshots: &Log{}, Scrapes: &Log{}, Priming: &Log{}},
	}
	return summary.CheckTargets(targets, everyKey.figures())
}

// figures returns the analysis as JSON, with its lists emptied.
func (a Analysis) figures() json.RawMessage {
	a.Findings, a.Outages, a.Workers, a.SlowRequests.Requests = []string{}, []Outage{}, []Worker{}, []SlowRequest{}
	data, _ := json.Marshal(a) // a figure that is not finite leaves nil, which meets no target
	return data
}

func (a *analyzer) warn(code, format string, args ...any) {
	a.warnings = append(a.warnings, folder.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// amendSummary hands the summary what only the logs have shown.
func (a *analyzer) amendSummary() {
	if len(a.Outages) > 0 {
		a.warn(summary.WorkerDown, "%s, so the figures are not those of the whole cluster in good health.", describeOutage(&a.Outages[0]))
	}
	a.Simulated = a.Simulated || a.Run.Simulated
	a.Run.Simulated = a.Simulated
	explained := summary.Explained{
		HitRatio: a.HitRatio, ByPrefillLeg: a.prefillHits, Split: a.Split,
		Simulated: a.Simulated, Warnings: a.warnings, Figures: a.figures(),
	}
	for _, t := range a.targets {
		explained.TimeScale = cmp.Or(explained.TimeScale, t.timeScale)
	}
	a.Summary.Amend(explained)
}
