// Package stats holds the arithmetic that every figure shares: one definition of
// a percentile, and figures that are nil where they are unknown.
package stats

import "math"

// Or returns a figure, or fallback if it is unknown.
func Or[T any](figure *T, fallback T) T {
	if figure == nil {
		return fallback
	}
	return *figure
}

// Ratio returns part over whole, which is unknown if there is no whole.
func Ratio[P, W int | int64 | float64](part P, whole W) *float64 {
	quotient := float64(part) / float64(whole)
	if whole <= 0 || math.IsInf(quotient, 0) {
		return nil
	}
	return &quotient
}

// Known returns a figure that is NaN where it is unknown as one that is nil there.
func Known(value float64) *float64 {
	if math.IsNaN(value) {
		return nil
	}
	return &value
}
