package published

import (
	"fmt"
	"math"
	"slices"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/turnload/turnload/internal/model/predict"
	"github.com/turnload/turnload/internal/testing/testenv"
)

// These weigh the terms of the loss, in which a point of an average model has 1.
const (
	ttftWeight = 0.5
	// priorWeight holds a constant near its guess, and kinWeight near those of the other families, where the data says little.
	priorWeight, kinWeight = 0.02, 0.1
	// outlier is the miss beyond which the loss grows linearly.
	outlier = 0.15
)

// guess returns round figures from which a derivation starts.
func guess(tb testing.TB) predict.Constants {
	family := predict.FamilyConstants{LayerS: 50e-6, Memory: 0.8, Compute: 0.6, Link: 0.4}
	return predict.Constants{
		Hopper: family, Blackwell: family, CDNA: family,
		MoELaunch: 0.5, SyncS: 8e-6, ExpertCompute: 0.4, Narrowing: 0.6, VLLMRequestS: 0.02, SGLangRequestS: 0.1,
		Reserves: deriveReserves(readPools(tb), ""),
	}
}

const families, perFamily = 3, 4

// unknowns lists the constants of time, those of the families first.
func unknowns(c *predict.Constants) (all []*float64) {
	for _, f := range []*predict.FamilyConstants{&c.Hopper, &c.Blackwell, &c.CDNA} {
		all = append(all, &f.LayerS, &f.Memory, &f.Compute, &f.Link)
	}
	return append(all, &c.MoELaunch, &c.SyncS, &c.ExpertCompute, &c.Narrowing, &c.VLLMRequestS, &c.SGLangRequestS)
}

// A sample is a point that fits its worker, with the engine's latencies over their estimates under the guess.
// The search moves the estimates, and that ratio keeps them true to the engine.
type sample struct {
	point
	ratio latencies
}

func newSamples(points []point, guess predict.Constants) (samples []sample) {
	for _, p := range points {
		if config, _, err := p.worker.Derive(guess); err == nil && p.fits(&config) {
			samples = append(samples, sample{point: p})
		}
	}
	eachAtOnce(len(samples), func(i int) {
		s := &samples[i]
		config, _, _ := s.worker.Derive(guess)
		played, estimated := s.means(config), s.estimate(&config)
		s.ratio = latencies{played.ttft / estimated.ttft, played.tpot / estimated.tpot}
	})
	return samples
}

// A residual is a logarithm of a ratio that should be 1.
type residual struct{ value, weight float64 }

func residuals(samples []sample, c, guess predict.Constants) (all []residual) {
	rows := make(map[string]float64)
	for _, s := range samples {
		rows[s.model]++
	}
	for _, s := range samples {
		config, _, _ := s.worker.Derive(c)
		// A model with many rows counts for more, but not in proportion.
		estimated, weight := s.estimate(&config), math.Sqrt(float64(len(samples)/len(rows))/rows[s.model])
		if s.measured.tpot > 0 {
			all = append(all, residual{math.Log(s.ratio.tpot * estimated.tpot / s.measured.tpot), weight})
		}
		if s.measured.ttft > 0 && s.concurrency <= mostForTTFT {
			all = append(all, residual{math.Log(s.ratio.ttft * estimated.ttft / s.measured.ttft), weight * ttftWeight})
		}
	}
	values, guesses := unknowns(&c), unknowns(&guess)
	for i, value := range values {
		all = append(all, residual{math.Log(*value / *guesses[i]), priorWeight})
		if i < families*perFamily {
			all = append(all, residual{math.Log(*value / *values[(i+perFamily)%(families*perFamily)]), kinWeight})
		}
	}
	return all
}

// derive fits the constants of time to all models but one, by Gauss-Newton steps on their logarithms.
func derive(samples []sample, guess predict.Constants, leftOut string) predict.Constants {
	samples = slices.DeleteFunc(slices.Clone(samples), func(s sample) bool { return s.model == leftOut })
	c, count := guess, len(unknowns(&guess))
	for range 25 {
		now := residuals(samples, c, guess)
		slopes, want := mat.NewDense(len(now), count, nil), mat.NewVecDense(len(now), nil)
		weights := make([]float64, len(now))
		for i, r := range now {
			weights[i] = math.Sqrt(r.weight * outlier / math.Hypot(outlier, r.value))
			want.SetVec(i, -weights[i]*r.value)
		}
		eachAtOnce(count, func(j int) {
			const width = 0.02
			moved := c
			*unknowns(&moved)[j] *= math.Exp(width)
			for i, r := range residuals(samples, moved, guess) {
				slopes.Set(i, j, weights[i]*(r.value-now[i].value)/width)
			}
		})
		var change mat.VecDense
		testenv.Must(0, change.SolveVec(slopes, want))
		for j, value := range unknowns(&c) {
			*value *= math.Exp(min(max(change.AtVec(j), -0.5), 0.5))
		}
		if mat.Norm(&change, math.Inf(1)) < 0.003 {
			break
		}
	}
	return c
}

// BenchmarkDerive prints the constants that all the data gives, and fails unless predict has them.
func BenchmarkDerive(b *testing.B) {
	points, guess := readPoints(b), guess(b)
	for b.Loop() {
		derived, built := derive(newSamples(points, guess), guess, ""), predict.Fitted()
		fmt.Printf("%+.3v\n", derived)
		for j, value := range unknowns(&derived) {
			if have := *unknowns(&built)[j]; math.Abs(have / *value - 1) > 0.02 {
				b.Errorf("constant %d is %.3g in predict.Fitted, and the data gives %.3g", j, have, *value)
			}
		}
	}
}
