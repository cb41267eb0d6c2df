package stats

// Count returns how many of the items match.
func Count[T any](items []T, matches func(T) bool) (count int) {
	for _, item := range items {
		if matches(item) {
			count++
		}
	}
	return count
}

// GCD returns the greatest common divisor of two counts. That of 0 and n is n.
func GCD[T int | int32](a, b T) T {
	for b != 0 {
		a, b = b, a%b
	}
	return a
}

// FalseFirst compares two conditions, for a sort.
func FalseFirst(a, b bool) int {
	switch {
	case a == b:
		return 0
	case b:
		return -1
	}
	return 1
}
