package sim

import (
	"slices"

	"github.com/turnload/turnload/internal/wire/serve"
)

// A histogram gathers values. Its Counts has one more entry than its Bounds, for those above all.
type histogram struct {
	serve.Histogram
	max float64
}

func newHistogram(bounds ...float64) histogram {
	return histogram{Histogram: serve.Histogram{Bounds: bounds, Counts: make([]int64, len(bounds)+1)}}
}

// newLateness returns a histogram of seconds whose bounds are 2% apart.
func newLateness() histogram {
	var bounds []float64
	for bound := 1e-5; bound < 1000; bound *= 1.02 {
		bounds = append(bounds, bound)
	}
	return newHistogram(bounds...)
}

func (h *histogram) observe(value float64) {
	i, _ := slices.BinarySearch(h.Bounds, value)
	h.Counts[i]++
	h.Count++
	h.Sum += value
	h.max = max(h.max, value)
}

// merge adds the values of a histogram with the same bounds.
func (h *histogram) merge(other *histogram) {
	for i, count := range other.Counts {
		h.Counts[i] += count
	}
	h.Count += other.Count
	h.Sum += other.Sum
	h.max = max(h.max, other.max)
}

// quantile returns a value that the share p of all values do not exceed. It
// is too high by at most the factor between two bounds.
func (h *histogram) quantile(p float64) float64 {
	var seen int64
	for i, bound := range h.Bounds {
		seen += h.Counts[i]
		if float64(seen) >= p*float64(h.Count) {
			return min(bound, h.max)
		}
	}
	return h.max
}
