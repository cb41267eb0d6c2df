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

// A term is one cost that a fit can move.
type term struct {
	flag string
	in   func(*engine.Cost) *time.Duration
	// typical is its size for an 8B model on an H100. An optional term is 0 unless the data asks for it.
	typical  time.Duration
	optional bool
}

func allTerms() []term {
	return []term{
		{"step-time", func(c *engine.Cost) *time.Duration { return &c.Step }, 6 * time.Millisecond, false},
		{"token-time", func(c *engine.Cost) *time.Duration { return &c.Token }, 27 * time.Microsecond, false},
		{"context-time", func(c *engine.Cost) *time.Duration { return &c.Context }, 49 * time.Microsecond, false},
		{"attention-time", func(c *engine.Cost) *time.Duration { return &c.Attention }, 880 * time.Nanosecond, false},
		{"mixed-context-time", func(c *engine.Cost) *time.Duration { return &c.MixedContext }, 49 * time.Microsecond, true},
		{"request-time", func(c *engine.Cost) *time.Duration { return &c.Request }, 5 * time.Millisecond, true},
		{"prompt-time", func(c *engine.Cost) *time.Duration { return &c.Prompt }, time.Millisecond, true},
	}
}

const (
	// outlier is the relative residual beyond which the loss grows linearly, so that a hiccup does not steer the fit.
	outlier = 0.05
	// prior is the weight that keeps a cost at its start if the data says nothing about it. It is too weak to move any other.
	prior = 0.003
	// mostSteps is ample for any search that converges.
	mostSteps = 30
)

// A problem is the search for the costs of some terms that explain the observations of some loads.
type problem struct {
	terms []term
	loads []*Load
	// ttftWeight is the weight of a TTFT, where a TPOT has 1.
	ttftWeight float64
	// scale is how much slower than the typical one the worker is on the whole.
	scale float64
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

// origin is the value at which a term starts.
func (t term) origin() float64 {
	if t.optional {
		return 0
	}
	return 1
}

// A solution is an engine, and how far it is from the observations.
type solution struct {
	config    engine.Config
	residuals []residual
	loss      float64
}

func (p *problem) evaluate(config engine.Config) solution {
	s := solution{config: config, residuals: p.residuals(config)}
	for _, r := range s.residuals {
		s.loss += r.weight * 2 * outlier * (math.Hypot(outlier, r.value) - outlier)
	}
	for _, t := range p.terms {
		drift := prior * (p.value(config, t) - t.origin())
		s.loss += drift * drift
	}
	return s
}

// start finds the problem's scale, and returns config with typical costs of that scale.
func (p *problem) start(config engine.Config) solution {
	best, bestScale := solution{loss: math.Inf(1)}, 1.0
	for p.scale = 1.0 / 256; p.scale <= 256; p.scale *= 2 {
		for _, t := range p.terms {
			*t.in(&config.Cost) = time.Duration(t.origin() * p.unit(t))
		}
		if s := p.evaluate(config); s.loss < best.loss {
			best, bestScale = s, p.scale
		}
	}
	p.scale = bestScale
	return best
}

// improve takes up to so many Gauss-Newton steps, each as long as it lowers the loss.
func (p *problem) improve(ctx context.Context, s solution, steps int) solution {
	for ; steps > 0 && len(p.terms) > 0 && ctx.Err() == nil; steps-- {
		before, direction := s, p.direction(s)
		for share := 1.0; share > 0.01 && s.loss >= before.loss; share /= 2 {
			config := before.config
			for j, t := range p.terms {
				config = p.moved(config, t, share*direction[j])
			}
			if tried := p.evaluate(config); tried.loss < s.loss {
				s = tried
			}
		}
		if s.loss > 0.998*before.loss {
			break
		}
	}
	return s
}

// slopes returns how each residual changes with each term. The engine's answer jumps whenever a
// request slips into another step, so the differences are wide.
func (p *problem) slopes(s solution) *mat.Dense {
	slopes := mat.NewDense(len(s.residuals), len(p.terms), nil)
	var group sync.WaitGroup
	for j, t := range p.terms {
		group.Go(func() {
			width := p.width(s, t)
			low, high := p.moved(s.config, t, -width), p.moved(s.config, t, width)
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
// linear in the terms. A cost that would fall below 0 is held there.
func (p *problem) direction(s solution) []float64 {
	slopes, count := p.slopes(s), len(p.terms)
	system, want := mat.NewDense(len(s.residuals)+count, count, nil), mat.NewVecDense(len(s.residuals)+count, nil)
	for i, r := range s.residuals {
		weight := math.Sqrt(r.weight * outlier / math.Hypot(outlier, r.value))
		for j := range count {
			system.Set(i, j, weight*slopes.At(i, j))
		}
		want.SetVec(i, -weight*r.value)
	}
	aim := func(j int, value, strength float64) {
		system.Set(len(s.residuals)+j, j, strength)
		want.SetVec(len(s.residuals)+j, strength*(value-p.value(s.config, p.terms[j])))
	}
	for j, t := range p.terms {
		aim(j, t.origin(), prior)
	}
	change := mat.NewVecDense(count, nil)
	for held := make([]bool, count); ; {
		_ = change.SolveVec(system, want) // the prior keeps the matrix invertible, and improve tries the answer
		after := make([]float64, count)
		for j, t := range p.terms {
			if !held[j] {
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

// undetermined returns the flags of the terms whose typical size moves the simulated figures by
// under 2%, beyond what the other terms could make up for.
func (p *problem) undetermined(s solution) (flags []string) {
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
	for j, t := range p.terms {
		if 1/math.Sqrt(covariance.At(j, j)) < 0.02 {
			flags = append(flags, t.flag)
		}
	}
	return flags
}
