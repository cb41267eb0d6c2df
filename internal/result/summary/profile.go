package summary

import (
	"slices"

	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/metrics"
)

// ProfileFit returns the evidence for the engine profile that the run simulated, or nil.
func (f *Facts) ProfileFit() *worker.Fit {
	if f.Basis == nil {
		return nil
	}
	return f.Basis.Fit
}

func (t *Fold) addPrompt(r *metrics.Record) {
	if t.Basis != nil && r.Window == metrics.Steady && r.Status != metrics.StatusSkipped && !r.Retried {
		t.prompts = append(t.prompts, r.InputLength)
		t.LongPrompts.Add(float64(r.InputLength), 1, t.Basis.MeasuredPrompt())
	}
}

func (t *Fold) describeBasis() {
	if t.Basis != nil {
		t.Basis = t.Basis.Under(slices.Values(t.prompts))
	}
}
