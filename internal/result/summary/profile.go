package summary

import (
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/metrics"
)

const (
	// A prediction has left its profile's range if more than mostBeyondRange of
	// its load is over rangeMargin times the heaviest that was measured.
	rangeMargin     = 1.25
	mostBeyondRange = 0.05
)

// ProfileFit returns the evidence for the engine profile that the run simulated, or nil.
func (f *Facts) ProfileFit() *worker.Fit {
	if c := f.Run.Cluster; c != nil && c.Simulator != nil {
		return c.Simulator.Profile
	}
	return nil
}

// An Excess counts how much of a load lies beyond a limit, which is 0 if unknown.
type Excess struct{ Beyond, All, Most float64 }

// Add counts a value with a weight.
func (x *Excess) Add(value, weight float64, limit int) {
	x.All += weight
	x.Most = max(x.Most, value)
	if limit > 0 && value > rangeMargin*float64(limit) {
		x.Beyond += weight
	}
}

// Large reports whether enough of the load is beyond the limit to affect a prediction.
func (x *Excess) Large() bool { return x.Beyond > mostBeyondRange*x.All }

func (t *tally) addPrompt(r *metrics.Record) {
	if fit := t.ProfileFit(); fit != nil && r.Window == metrics.Steady && r.Status != metrics.StatusSkipped {
		t.LongPrompts.Add(float64(r.InputLength), 1, fit.Measured.MaxPrompt)
	}
}
