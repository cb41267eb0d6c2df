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
	// outlier is the relative miss beyond which the loss grows linearly, so that a hiccup does not steer the fit.
	outlier = 0.05
	// pull draws a cost that the data says nothing about to where it started. It is too weak to move any other.
	pull = 0.003
	// mostSteps is more than a search needs that gets anywhere.
	mostSteps = 30
)

// A problem is the search for the costs of some terms that explain the observations of some loads.
type problem struct {
	terms []term
	loads []*Load
	// ttftWeight is the worth of a TTFT beside a TPOT.
	ttftWeight float64
	// scale is how much slower than the typical one the worker is on the whole.
	scale float64
}

// A miss is the logarithm of a simulated figure over the measured one.
type miss struct{ value, weight float64 }

// misses plays the loads. Each load has the same weight, however many requests it has.
func (p *problem) misses(config engine.Config) (misses []miss) {
	for _, load := range p.loads {
		playback := play(config, load)
		add := func(simulated, measured, weight float64) {
			if measured > 0 {
				misses = append(misses, miss{math.Log(max(simulated, 1e-9) / measured), weight / float64(len(p.loads)*len(load.Observations))})
			}
		}
		for _, measured := range load.Observations {
			simulated := playback.predict(measured)
			add(simulated.TTFT, measured.TTFT, p.ttftWeight)
			add(simulated.TPOT, measured.TPOT, 1)
			add(simulated.LongestGap, measured.LongestGap, 1)
		}
	}
	return misses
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
	config engine.Config
	misses []miss
	loss   float64
}

func (p *problem) evaluate(config engine.Config) solution {
	s := solution{config: config, misses: p.misses(config)}
	for _, m := range s.misses {
		s.loss += m.weight * 2 * outlier * (math.Hypot(outlier, m.value) - outlier)
	}
	for _, t := range p.terms {
		drift := pull * (p.value(config, t) - t.origin())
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

// slopes returns how each miss changes with each term. The engine's answer jumps whenever a
// request slips into another step, so the differences are wide.
func (p *problem) slopes(s solution) *mat.Dense {
	slopes := mat.NewDense(len(s.misses), len(p.terms), nil)
	var group sync.WaitGroup
	for j, t := range p.terms {
		group.Go(func() {
			width := p.width(s, t)
			low, high := p.moved(s.config, t, -width), p.moved(s.config, t, width)
			below, above := p.misses(low), p.misses(high)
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
	for i, m := range p.misses(p.moved(s.config, t, probe)) {
		effect += m.weight * (m.value - s.misses[i].value) / 2 // a TTFT and a TPOT each have the whole weight
	}
	return min(max(0.05*probe/math.Abs(effect), 0.05), 2)
}

// direction returns the change of each term that removes most of the misses if they are
// linear in the terms. A cost that would fall below 0 is held there.
func (p *problem) direction(s solution) []float64 {
	slopes, count := p.slopes(s), len(p.terms)
	system, want := mat.NewDense(len(s.misses)+count, count, nil), mat.NewVecDense(len(s.misses)+count, nil)
	for i, m := range s.misses {
		weight := math.Sqrt(m.weight * outlier / math.Hypot(outlier, m.value))
		for j := range count {
			system.Set(i, j, weight*slopes.At(i, j))
		}
		want.SetVec(i, -weight*m.value)
	}
	aim := func(j int, value, strength float64) {
		system.Set(len(s.misses)+j, j, strength)
		want.SetVec(len(s.misses)+j, strength*(value-p.value(s.config, p.terms[j])))
	}
	for j, t := range p.terms {
		aim(j, t.origin(), pull)
	}
	change := mat.NewVecDense(count, nil)
	for held := make([]bool, count); ; {
		_ = change.SolveVec(system, want) // the pull keeps it regular, and improve tries the answer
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

// barelySeen returns the flags of the terms whose typical size moves the simulated figures by
// under 2%, beyond what the other terms could make up for.
func (p *problem) barelySeen(s solution) (flags []string) {
	if len(p.terms) == 0 {
		return nil
	}
	slopes := p.slopes(s)
	slopes.Apply(func(i, _ int, slope float64) float64 { return slope * math.Sqrt(s.misses[i].weight) }, slopes)
	var information, covariance mat.Dense
	information.Mul(slopes.T(), slopes)
	for j := range p.terms {
		information.Set(j, j, information.At(j, j)+pull*pull)
	}
	_ = covariance.Inverse(&information) // the pull keeps it regular
	for j, t := range p.terms {
		if 1/math.Sqrt(covariance.At(j, j)) < 0.02 {
			flags = append(flags, t.flag)
		}
	}
	return flags
}
