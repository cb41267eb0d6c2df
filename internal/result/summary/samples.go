package summary

import (
	"math"
	"slices"

	"github.com/turnload/turnload/metrics"
)

// LiveNear returns the live sessions in the sample closest to a time.
func (f *Facts) LiveNear(unix float64) int {
	return slices.MinFunc(f.Samples, func(a, b metrics.Sample) int {
		return int(1000 * (math.Abs(a.Unix-unix) - math.Abs(b.Unix-unix)))
	}).LiveSessions
}

// meanLiveSessions returns the steady window's mean. For a folder of the first
// release, which has no sum of the sessions' lives, it is the mean of the samples.
func (t *Fold) meanLiveSessions() *float64 {
	if count := len(t.Samples); count > 0 {
		last := t.Samples[count-1] // the run may have been killed after it
		if lasted := min(last.Unix, t.SteadyEndUnix) - t.WarmupEndUnix; last.SteadySessionS > 0 && lasted > 0 {
			return new(last.SteadySessionS / lasted)
		}
	}
	var live []float64
	for _, sample := range t.Samples {
		// The closing sample is of no second of the run: every session has ended.
		if sample.Window == metrics.Steady && (t.Run.Ending == nil || sample.Unix < t.Run.Ending.Unix) {
			live = append(live, float64(sample.LiveSessions))
		}
	}
	return metrics.Describe(live).Mean
}
