package fit

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
)

// leastEffect is the smallest change of the figures by which a cost shows.
const leastEffect = 0.02

// evidence is how clearly the observations show a term.
type evidence int

const (
	// An unseen term changes too little that the others could not.
	unseen evidence = iota
	// A blurred one changes no more than the fit gets wrong anyway, which is still worth more than a guess.
	blurred
	told
)

// weigh returns the evidence for each term, by its flag.
func (p *problem) weigh(s solution) map[string]evidence {
	found := make(map[string]evidence)
	scatter := math.Sqrt(misfit(s.residuals) / p.samples())
	noise := max(leastEffect, scatter)
	for j, effect := range p.effects(s) {
		t := p.terms[j]
		value := p.value(s.config, t)
		// A cost that is far from the usual one, either way, takes so many times the evidence.
		const unusual = 5
		switch {
		case !t.growsWithContext() && effect >= leastEffect,
			effect*min(value, 1) >= noise,
			effect >= max(leastEffect, unusual*scatter), // even if it is 0
			effect*value >= unusual*noise,
			t.predicted && effect >= noise: // the price of its correction keeps it from 0
			found[t.flag] = told
		case !t.predicted && effect >= leastEffect:
			found[t.flag] = blurred
		}
	}
	return found
}

// holdUntold returns the flags of the terms that the observations cannot tell. A long prompt would multiply the noise in those
// that grow with the context. So one that is unseen is set to what is expected of it, and one that is blurred takes that for its prediction.
func (p *problem) holdUntold(ctx context.Context, s solution) (_ solution, untold []string) {
	p.terms = slices.Clone(p.terms)
	found := p.weigh(s)
	// With the one held, the other may show.
	for _, flag := range []string{attentionTimeKey, contextTimeKey} {
		j := slices.IndexFunc(p.terms, func(t term) bool { return t.flag == flag })
		if j < 0 || found[flag] == told || ctx.Err() != nil {
			continue
		}
		t, config := &p.terms[j], s.config
		untold = append(untold, flag)
		if !t.predicted { // its noise has bent the others, from which it follows
			*t.in(&config.Cost) = p.expected(*t, config.Cost)
			others := *p
			others.terms = slices.Concat(p.terms[:j], p.terms[j+1:])
			config = others.improve(ctx, others.evaluate(config), 2).config
		}
		expected := p.expected(*t, config.Cost)
		*t.in(&config.Cost), t.typical, t.predicted, t.width = expected, max(1, time.Duration(float64(expected)/p.scale)), true, 0
		if found[flag] == unseen {
			p.terms = slices.Delete(p.terms, j, j+1)
		}
		s = p.improve(ctx, p.evaluate(config), mostSteps)
		found = p.weigh(s)
	}
	for _, t := range p.terms {
		if found[t.flag] != told && !t.growsWithContext() {
			untold = append(untold, t.flag)
		}
	}
	return s, untold
}

// expected returns a term's prediction. Without one, it is in the same proportion to the other costs as on the default worker.
func (p *problem) expected(t term, cost engine.Cost) time.Duration {
	if t.predicted {
		return t.typical
	}
	typical := engine.DefaultCost()
	scale := float64(cost.Token) / float64(typical.Token)
	if t.flag == contextTimeKey {
		// Most models have less KV for their weights than that one, and their steps more that is no reading.
		scale = min(scale, float64(cost.Step)/float64(typical.Step)) / 2
	}
	return max(1, time.Duration(max(scale, p.scale/4)*float64(t.typical))) // the others may be untold too
}

// dropOptional holds at 0 the optional terms among those named, and fits the others again.
// What such a term got is noise, which a prediction would multiply by a far longer context.
func (p *problem) dropOptional(ctx context.Context, s solution, flags []string) solution {
	without := func(s solution, dropped func(term) bool) solution {
		config := s.config
		p.terms = slices.DeleteFunc(slices.Clone(p.terms), func(t term) bool {
			drop := t.optional && slices.Contains(flags, t.flag) && dropped(t)
			if drop {
				*t.in(&config.Cost) = 0
			}
			return drop
		})
		if config == s.config {
			return s
		}
		return p.improve(ctx, p.evaluate(config), mostSteps)
	}
	s = without(s, func(t term) bool { return t.flag == mixedTimeKey })
	// Two delays that this load cannot tell apart may still be needed together.
	if bare := without(s, func(term) bool { return true }); bare.loss <= 1.1*s.loss {
		return bare
	}
	return s
}

// noteCosts says how far each predicted cost was corrected, and which costs the observations could not tell.
func (r *Result) noteCosts(terms []term, untold []string) {
	var corrected, stayed, guessed, weak []string
	for _, t := range terms {
		factor, isUntold := float64(*t.in(&r.Worker.Cluster.Simulator.Engine.Cost))/float64(t.typical), slices.Contains(untold, t.flag)
		switch {
		case t.predicted && isUntold && math.Abs(factor-1) < 0.01:
			if stayed = append(stayed, "--"+t.flag); t.growsWithContext() {
				r.Undetermined = append(r.Undetermined, t.flag)
			}
			continue
		case t.predicted:
			corrected = append(corrected, fmt.Sprintf("--%s by %.3g", t.flag, factor))
		case isUntold && r.Worker.Cluster.Simulator.Prediction == nil:
			r.Undetermined = append(r.Undetermined, t.flag)
		}
		if isUntold && t.growsWithContext() && !t.predicted {
			guessed = append(guessed, "--"+t.flag)
		} else if isUntold {
			weak = append(weak, "--"+t.flag)
		}
	}
	note := func(format string, flags []string) {
		if len(flags) > 0 {
			r.Notes = append(r.Notes, fmt.Sprintf(format, strings.Join(flags, ", ")))
		}
	}
	note("The fit multiplied the predicted %s.", corrected)
	note("The measurements cannot tell %s. The profile keeps the prediction. Longer prompts, or with --endpoint a longer --duration, tell more.", stayed)
	note("The measurements cannot tell %s, on which the time of a long prompt depends. The profile holds only a guess, scaled from the default worker. "+
		"Give --model-config and --gpu-type, or measure longer prompts.", guessed)
	note("This load says little about %s, which may matter on another.", weak)
}
