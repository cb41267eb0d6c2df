package fit

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/mat"

	"github.com/turnload/turnload/internal/model/engine"
)

const (
	// outlier is the relative residual beyond which the loss grows linearly, so that a hiccup does not steer the fit.
	outlier = 0.05
	// prior is the weight that keeps a cost without a prediction at its start, if the data says nothing about it. It is too weak to move any other.
	prior = 0.003
	// leastMisfit is that of errors of 1%. No closer agreement counts against a prediction.
	leastMisfit = 1e-4
	// mostSteps is ample for any search that converges.
	mostSteps = 30
)

// A problem is the search for the costs of some terms that explain the observations of some loads.
type problem struct {
	terms []term
	loads []*Load
	// ttftWeight is the weight of a TTFT, where a TPOT has 1.
	ttftWeight float64
	// scale is how much slower than the typical one the worker is on the whole. It is 1 if that is its own prediction.
	scale float64
	// predicted is set if the worker's model and GPU are known.
	predicted bool
}

// A residual is the logarithm of a simulated figure over the measured one.
type residual struct{ value, weight float64 }

// residuals plays the loads. Each load has the same weight, however many requests it has.
func (p *problem) residuals(config engine.Config) (residuals []residual) {
	for _, load := range p.loads {
		playback := play(config, load)
		add := func(simulated, measured, weight float64) {
			if measured > 0 {
				residuals = append(residuals, residual{math.Log(max(simulated, 1e-9) / measured), weight / float64(len(p.loads)*len(load.Observations))})
			}
		}
		for _, measured := range load.Observations {
			simulated := playback.predict(measured)
			add(simulated.TTFT, measured.TTFT, p.ttftWeight)
			add(simulated.TPOT, measured.TPOT, 1)
			add(simulated.LongestGap, measured.LongestGap, 1)
		}
	}
	return residuals
}

func (p *problem) unit(t term) float64 { return p.scale * float64(t.typical) }

// value returns a term's cost in its unit.
func (p *problem) value(config engine.Config, t term) float64 {
	return float64(*t.in(&config.Cost)) / p.unit(t)
}

// moved returns config with a term's cost changed by so many units, but not below 0.
func (p *problem) moved(config engine.Config, t term, units float64) engine.Config {
	cost := t.in(&config.Cost)
	*cost = time.Duration(min(max(0, float64(*cost)+units*p.unit(t)), float64(time.Minute)))
	return config
}

// samples returns how many independent errors the observations are worth. It is only
// the root of their count, since their errors have common causes and do not simply average out.
func (p *problem) samples() float64 {
	count := 0
	for _, load := range p.loads {
		count += len(load.Observations)
	}
	return math.Sqrt(float64(count))
}

// trust is the weight of a prediction against the observations: a correction by a factor of e must divide their misfit by 2^trust.
func (p *problem) trust() float64 { return 0.3 / p.samples() }

// correction returns the logarithm of a cost over its prediction.
func (p *problem) correction(config engine.Config, t term) float64 {
	return math.Log(max(p.value(config, t), 1e-6))
}

func misfit(residuals []residual) (sum float64) {
	for _, r := range residuals {
		sum += r.weight * 2 * outlier * (math.Hypot(outlier, r.value) - outlier)
	}
	return sum
}

// A solution is an engine, and how far it is from the observations.
type solution struct {
	config    engine.Config
	residuals []residual
	loss      float64
}

func (p *problem) evaluate(config engine.Config) solution {
	s := solution{config: config, residuals: p.residuals(config)}
	s.loss = misfit(s.residuals)
	if p.predicted {
		s.loss += leastMisfit
	}
	// A correction multiplies the loss, so it must remove a share of the misfit: a little of what is
	// wrong anyway cannot buy it. Its price grows slowly, so that good data overrules any prediction.
	price := 1.0
	for _, t := range p.terms {
		if t.predicted {
			price *= 1 + math.Pow(p.correction(config, t), 2)
		} else {
			s.loss += math.Pow(prior*(p.value(config, t)-t.origin()), 2)
		}
	}
	s.loss *= math.Pow(price, p.trust())
	return s
}

// start finds the problem's scale, and returns config with typical costs of that scale.
func (p *problem) start(config engine.Config) solution {
	for j := range p.terms {
		p.terms[j].width = 0
	}
	best, bestScale := solution{loss: math.Inf(1)}, 1.0
	for p.scale = 1.0 / 256; p.scale <= 256; p.scale *= 2 {
		for _, t := range p.terms {
			*t.in(&config.Cost) = time.Duration(t.origin() * p.unit(t))
		}
		if s := p.evaluate(config); s.loss < best.loss {
			best, bestScale = s, p.scale
		}
	}
	if p.scale = bestScale; p.predicted {
		p.scale = 1
		return p.evaluate(best.config)
	}
	return best
}

// improve takes up to so many Gauss-Newton steps, each as long as it lowers the loss.
func (p *problem) improve(ctx context.Context, s solution, steps int) solution {
	for ; steps > 0 && len(p.terms) > 0 && ctx.Err() == nil; steps-- {
		before, slopes := s, p.slopes(s)
		try := func(direction []float64, share float64) {
			if tried := p.evaluate(p.along(before.config, direction, share)); tried.loss < s.loss {
				s = tried
			}
		}
		const progress = 0.995
		for share, direction := 1.0, p.direction(before, slopes, 0); share > 0.1 && s.loss >= before.loss; share /= 2 {
			try(direction, share)
		}
		// Terms that stand in for each other can draw a step far off. Damping leaves the moves that the slopes show clearly.
		for damping := 0.02; damping < 1 && s.loss > progress*before.loss; damping *= 3 {
			try(p.direction(before, slopes, damping), 1)
		}
		if s.loss > progress*before.loss {
			break
		}
	}
	return s
}

// along returns config after a share of the changes in a direction.
func (p *problem) along(config engine.Config, direction []float64, share float64) engine.Config {
	for j, t := range p.terms {
		units := share * direction[j]
		if t.predicted { // the change is that of its correction
			units = p.value(config, t) * math.Expm1(share*min(max(direction[j], -3), 3))
		}
		config = p.moved(config, t, units)
	}
	return config
}

// slopes returns how each residual changes with each term. The engine's answer jumps whenever a
// request slips into another step, so the differences are wide.
func (p *problem) slopes(s solution) *mat.Dense {
	slopes := mat.NewDense(len(s.residuals), len(p.terms), nil)
	var group sync.WaitGroup
	for j, t := range p.terms {
		group.Go(func() {
			if t.width == 0 {
				t.width = p.width(s, t)
				p.terms[j] = t
			}
			low, high := p.moved(s.config, t, -t.width), p.moved(s.config, t, t.width)
			below, above := p.residuals(low), p.residuals(high)
			for i := range below {
				slopes.Set(i, j, (above[i].value-below[i].value)/max(1e-9, p.value(high, t)-p.value(low, t)))
			}
		})
	}
	group.Wait()
	return slopes
}

// width returns the change of a term that moves the figures by about 5% on average, within bounds.
func (p *problem) width(s solution, t term) float64 {
	const probe = 0.5
	effect := 0.0
	for i, r := range p.residuals(p.moved(s.config, t, probe)) {
		effect += r.weight * (r.value - s.residuals[i].value) / 2 // a TTFT and a TPOT each have the whole weight
	}
	return min(max(0.05*probe/math.Abs(effect), 0.05), 2)
}

// direction returns the change of each term that removes most of the residuals if they are
// linear in the terms, or in the corrections of those that are predicted. A cost that would fall below 0 is held there.
func (p *problem) direction(s solution, slopes *mat.Dense, damping float64) []float64 {
	count := len(p.terms)
	system, want := mat.NewDense(len(s.residuals)+2*count, count, nil), mat.NewVecDense(len(s.residuals)+2*count, nil)
	for i, r := range s.residuals {
		weight := math.Sqrt(r.weight * outlier / math.Hypot(outlier, r.value))
		for j, t := range p.terms {
			slope := slopes.At(i, j)
			if t.predicted {
				slope *= p.value(s.config, t)
			}
			system.Set(i, j, weight*slope)
		}
		want.SetVec(i, -weight*r.value)
	}
	aim := func(j int, value, strength float64) {
		system.Set(len(s.residuals)+j, j, strength)
		want.SetVec(len(s.residuals)+j, strength*(value-p.value(s.config, p.terms[j])))
	}
	for j, t := range p.terms {
		system.Set(len(s.residuals)+count+j, j, damping)
		aim(j, t.origin(), prior)
		if t.predicted {
			correction := p.correction(s.config, t)
			strength := math.Sqrt(p.trust() * (misfit(s.residuals) + leastMisfit) / (1 + correction*correction))
			system.Set(len(s.residuals)+j, j, strength)
			want.SetVec(len(s.residuals)+j, -strength*correction)
		}
	}
	change := mat.NewVecDense(count, nil)
	for held := make([]bool, count); ; {
		_ = change.SolveVec(system, want) // the prior keeps the matrix invertible, and improve tries the answer
		after := make([]float64, count)
		for j, t := range p.terms {
			if !held[j] && !t.predicted {
				after[j] = p.value(s.config, t) + change.AtVec(j)
			}
		}
		lowest := slices.Index(after, slices.Min(after))
		if lowest < 0 || after[lowest] >= 0 {
			return change.RawVector().Data
		}
		held[lowest] = true
		aim(lowest, 0, 1000)
	}
}

// effects returns for each term how far its unit moves the simulated figures, beyond what the other terms could make up for.
func (p *problem) effects(s solution) (effects []float64) {
	if len(p.terms) == 0 {
		return nil
	}
	slopes := p.slopes(s)
	slopes.Apply(func(i, _ int, slope float64) float64 { return slope * math.Sqrt(s.residuals[i].weight) }, slopes)
	var information, covariance mat.Dense
	information.Mul(slopes.T(), slopes)
	for j := range p.terms {
		information.Set(j, j, information.At(j, j)+prior*prior)
	}
	_ = covariance.Inverse(&information) // the prior keeps the matrix invertible
	for j := range p.terms {
		effects = append(effects, 1/math.Sqrt(covariance.At(j, j)))
	}
	return effects
}
