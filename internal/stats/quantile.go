package stats

import "slices"

// Quantile returns the p-quantile of sorted values, of which there must be at least
// one. It is exact, and interpolates linearly at rank p·(n−1).
func Quantile(sorted []float64, p float64) float64 {
	rank := p * float64(len(sorted)-1)
	below := int(rank)
	if below+1 >= len(sorted) {
		return sorted[len(sorted)-1]
	}
	return sorted[below] + (rank-float64(below))*(sorted[below+1]-sorted[below])
}

// Percentile is Quantile for values in any order, which it sorts. It is 0 without any.
func Percentile(values []float64, p float64) float64 {
	slices.Sort(values)
	if len(values) == 0 {
		return 0
	}
	return Quantile(values, p)
}
