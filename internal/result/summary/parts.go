package summary

import (
	"math"

	"github.com/turnload/turnload/internal/units"
	"github.com/turnload/turnload/metrics"
)

const (
	// UsualTarget is the share of requests that a target speaks of if it does not say.
	UsualTarget = 0.9
	// LeastOfferedLoad is the share of its planned load below which a run does not stand for it.
	LeastOfferedLoad = 0.9
)

// A Part is the steady window, or one of its stages.
type Part struct {
	*metrics.Summary
	// Stage counts from 1, and is 0 for the whole window.
	Stage int
	Rate  float64
	// AttainmentUncut leaves out the requests that were CutInTime.
	AttainmentUncut *float64
}

// Parts returns what the targets must hold for: a busy stage must not hide behind quiet ones.
func (s *Figures) Parts() []Part {
	parts := []Part{{Summary: &s.Windows.Steady, AttainmentUncut: s.attainmentUncut}}
	for i := range s.Stages {
		if stage := &s.Stages[i]; len(s.Stages) > 1 && (stage.Rate > 0 || stage.RequestCount > 0) {
			parts = append(parts, Part{&stage.Summary, i + 1, stage.Rate, stage.attainmentUncut})
		}
	}
	return parts
}

// TurnNoun returns the word for turns that had so many retries. Without any, each is one request.
func TurnNoun(retries int) string {
	if retries > 0 {
		return "turn"
	}
	return "request"
}

// CountedTurns spells a window's turns.
func CountedTurns(w *metrics.Summary) string { return units.Counted(w.Turns(), TurnNoun(w.RetryCount)) }

// PaceIsOff reports a pace that is further from 1 than chance would put it.
func (f *Facts) PaceIsOff() bool {
	return f.Pace != nil && math.Abs(*f.Pace-1) > max(1-LeastOfferedLoad, 3/math.Sqrt(float64(f.Run.Ending.PlannedTurns)))
}

// FewestRequests returns how many requests, all of them within a limit, show with
// 90% confidence that a share of all requests would be. No number shows that of
// every request, so that target is taken to be about the run's own.
func FewestRequests(share float64) int {
	if share >= 1 {
		share = UsualTarget
	}
	return int(math.Ceil(math.Log(0.1) / math.Log(max(0, share))))
}
