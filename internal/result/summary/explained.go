package summary

import (
	"cmp"
	"encoding/json"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
)

// Explained is what the analysis has learned from the logs beside the records,
// as far as it bears on warnings and targets.
type Explained struct {
	// HitRatio is by the best source. ByPrefillLeg reports that this is the
	// proxy's breakdown, and Split that the cluster is a split one.
	HitRatio            *float64
	ByPrefillLeg, Split bool
	// Simulated and TimeScale are what the scraped workers say of themselves.
	Simulated bool
	TimeScale float64
	Warnings  []folder.Warning
	// Figures is a JSON object, whose keys --require may name.
	Figures json.RawMessage
}

// Amend settles the warnings, the targets and the verdict of a summary that
// Summarize has returned, in the light of the analysis. Call it once.
func (s *Summary) Amend(explained Explained) {
	s.evidence.explained = explained
	s.Simulated = s.Simulated || explained.Simulated
	s.TimeScale = cmp.Or(s.TimeScale, timeScale(explained.TimeScale))
	s.conclude()
	s.evidence = nil
}

func (s *Summary) conclude() {
	e := s.evidence
	s.Warnings = slices.Concat(e.warnings(s), e.explained.Warnings, e.run.Warnings)
	// An outage comes from the analysis, but explains much of what stands before it.
	if i := slices.IndexFunc(s.Warnings, func(w folder.Warning) bool { return w.Code == WorkerDown }); i > 0 {
		s.Warnings = slices.Concat(s.Warnings[i:i+1], s.Warnings[:i], s.Warnings[i+1:])
	}
	if s.Warnings == nil {
		s.Warnings = []folder.Warning{}
	}
	s.Missed = missed(e.run.Targets, s, e.explained)
	s.Doubts, s.LateS = e.doubts(s), e.lateS(s)
	s.Verdict = e.verdict(s)
}

// timeScale is nil for times that are not scaled.
func timeScale(scale float64) *float64 {
	if scale <= 0 || scale == 1 {
		return nil
	}
	return &scale
}
