package sim

import (
	"slices"

	"github.com/prometheus/client_golang/prometheus"
	dto "github.com/prometheus/client_model/go"
)

// A Report tells how well the host kept the simulated pace.
type Report struct {
	Steps int64 `json:"steps"`
	// LatenessP99 is how long after its deadline a step ended, in seconds.
	LatenessP99 float64 `json:"lateness_p99_s"`
}

// latenessBuckets are 2% apart, from 10 µs to 1,000 s.
const latenessBuckets = 931

// newLateness returns a histogram of how late steps end. Only its p99 is shown.
func newLateness() prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: "lateness", Buckets: prometheus.ExponentialBuckets(1e-5, 1.02, latenessBuckets)})
}

// reportOf returns the report on some ranks. Its p99 is up to 2% too high.
func reportOf(ranks ...*rank) (report Report) {
	var within, bounds [latenessBuckets]float64
	for _, r := range ranks {
		var sample dto.Metric
		_ = r.lateness.Write(&sample) // a histogram always can
		report.Steps += int64(sample.Histogram.GetSampleCount())
		for i, bucket := range sample.Histogram.Bucket {
			within[i] += float64(bucket.GetCumulativeCount())
			bounds[i] = bucket.GetUpperBound()
		}
	}
	if report.Steps > 0 {
		i, _ := slices.BinarySearch(within[:latenessBuckets-1], 0.99*float64(report.Steps))
		report.LatenessP99 = bounds[i]
	}
	return report
}
