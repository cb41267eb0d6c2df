package metrics

import (
	"slices"

	"github.com/turnload/turnload/internal/stats"
)

// Stats describes a distribution. Without values, all but Count are nil.
// Percentiles are exact, and interpolate linearly at rank p·(n−1).
type Stats struct {
	Count int      `json:"count"`
	Mean  *float64 `json:"mean"`
	P50   *float64 `json:"p50"`
	P90   *float64 `json:"p90"`
	P95   *float64 `json:"p95"`
	P99   *float64 `json:"p99"`
	Max   *float64 `json:"max"`
}

// Describe sorts values in place and returns their Stats.
func Describe(values []float64) Stats {
	if len(values) == 0 {
		return Stats{}
	}
	// Summing in sorted order makes the mean the same however shards were merged.
	slices.Sort(values)
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	at := func(p float64) *float64 { return new(stats.Quantile(values, p)) }
	return Stats{
		Count: len(values), Mean: new(sum / float64(len(values))),
		P50: at(0.5), P90: at(0.9), P95: at(0.95), P99: at(0.99), Max: at(1),
	}
}
