package sim

import "slices"

// A histogram counts values by the first of its rising bounds that they do not
// exceed. The last count is for those above all bounds.
type histogram struct {
	bounds   []float64
	counts   []int64
	total    int64
	sum, max float64
}

// newHistogram returns a histogram whose bounds grow by a factor, from first to at least last.
func newHistogram(first, last, factor float64) histogram {
	bounds := []float64{first}
	for bound := first; bound < last; {
		bound *= factor
		bounds = append(bounds, bound)
	}
	return histogram{bounds: bounds, counts: make([]int64, len(bounds)+1)}
}

func (h *histogram) observe(value float64) {
	i, _ := slices.BinarySearch(h.bounds, value)
	h.counts[i]++
	h.total++
	h.sum += value
	h.max = max(h.max, value)
}

// merge adds the values of a histogram with the same bounds.
func (h *histogram) merge(other *histogram) {
	for i, count := range other.counts {
		h.counts[i] += count
	}
	h.total += other.total
	h.sum += other.sum
	h.max = max(h.max, other.max)
}

// quantile returns a value that the share p of all values do not exceed. It
// is too high by at most the factor between two bounds.
func (h *histogram) quantile(p float64) float64 {
	var seen int64
	for i, bound := range h.bounds {
		if seen += h.counts[i]; float64(seen) >= p*float64(h.total) {
			return min(bound, h.max)
		}
	}
	return h.max
}
