package compare

import (
	"math"
	"slices"

	"github.com/turnload/turnload/internal/result/folder"
)

// matchSeeds puts b in the order of a, if each of several seeds was run once on
// each side. What a seed draws then cancels out of the difference.
func matchSeeds(a, b []*Run) ([]*Run, bool) {
	if len(a) < 2 || len(a) != len(b) || a[0].Command != folder.CommandSRR {
		return nil, false
	}
	var matched []*Run
	for _, run := range a {
		i := slices.IndexFunc(b, func(other *Run) bool { return other.Seed == run.Seed })
		if i < 0 || slices.Contains(matched, b[i]) {
			return nil, false
		}
		matched = append(matched, b[i])
	}
	return matched, true
}

// pairedMargin is half the width of Student's interval for paired values.
func pairedMargin(as, bs []float64) float64 {
	differences := make([]float64, len(as))
	for i := range as {
		differences[i] = bs[i] - as[i]
	}
	n := float64(len(as))
	return critical(n-1) * math.Sqrt(variance(differences)/n)
}

// unpairedMargin is half the width of Welch's interval. A side with one run is
// taken to vary as the other does.
func unpairedMargin(as, bs []float64) float64 {
	if len(as) < len(bs) {
		as, bs = bs, as
	}
	na, nb := float64(len(as)), float64(len(bs))
	if len(bs) == 1 {
		return critical(na-1) * math.Sqrt(variance(as)*(1/na+1))
	}
	va, vb := variance(as)/na, variance(bs)/nb
	if va+vb == 0 {
		return 0
	}
	return critical((va+vb)*(va+vb)/(va*va/(na-1)+vb*vb/(nb-1))) * math.Sqrt(va+vb)
}

// critical returns the 97.5th percentile of Student's t, to within 1%. Its
// logarithm is nearly linear in 1/freedom between the tabulated points.
func critical(freedom float64) float64 {
	table := [][2]float64{{1, 12.706}, {1.5, 6.017}, {2, 4.303}, {3, 3.182}, {5, 2.571}, {10, 2.228}, {math.Inf(1), 1.960}}
	i := 1
	for table[i][0] < freedom {
		i++
	}
	few, many := table[i-1], table[i]
	share := (1/freedom - 1/many[0]) / (1/few[0] - 1/many[0])
	return many[1] * math.Pow(few[1]/many[1], share)
}

func mean(values []float64) *float64 {
	if len(values) == 0 {
		return nil
	}
	sum := 0.0
	for _, value := range values {
		sum += value
	}
	return new(sum / float64(len(values)))
}

// variance is that of a sample of at least two values.
func variance(values []float64) float64 {
	centre, sum := *mean(values), 0.0
	for _, value := range values {
		sum += (value - centre) * (value - centre)
	}
	return sum / float64(len(values)-1)
}
