package fit

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/turnload/turnload/internal/model/engine"
)

// 'vllm bench serve' sends the same prompts whenever it has the same --seed. So most benchmarks of a
// sweep find their prompts in the prefix cache, which their results do not show. Their times do.

const ownSeeds = "Give each benchmark its own --seed, or serve with --no-enable-prefix-caching"

// mayRepeat sets the load's forms with a warm cache. Its requests had some places in their benchmark,
// and earlier has the longest prompt so far at each place. It returns that with the load's own.
func (l *Load) mayRepeat(earlier, places []int) []int {
	earlier = append(earlier, make([]int, max(0, slices.Max(places)+1-len(earlier)))...)
	l.warm = []*Load{
		l.primed(func(i int) int { return earlier[places[i]] }),
		l.primed(func(i int) int { return l.Requests[i].Prompt }), // by a benchmark that was not saved
	}
	for i, place := range places {
		earlier[place] = max(earlier[place], l.Requests[i].Prompt)
	}
	return earlier
}

// primed returns the requests of a load without prefixes, after others that leave so many tokens of each prompt in the cache.
func (l *Load) primed(cached func(i int) int) *Load {
	primed, requests := new(Load), slices.Clone(l.Requests)
	for i, r := range requests {
		if tokens := min(cached(i), r.Prompt); tokens > 0 {
			requests[i].Base, requests[i].Shared = primed.add(Request{After: none, Base: none, Prompt: tokens, Output: 1}), tokens
		}
	}
	primed.primers = len(primed.Requests)
	for _, r := range requests {
		if r.Arrival += primingTime; r.After != none {
			r.After += primed.primers
		}
		primed.add(r)
	}
	return primed
}

// forms returns the load with a cold cache, and then with each warm one.
func (l *Load) forms() []*Load {
	forms := []*Load{l}
	for _, warm := range l.warm {
		form := &Load{Requests: warm.Requests, primers: warm.primers}
		for _, o := range l.Observations {
			o.First, o.Last = o.First+form.primers, o.Last+form.primers
			form.Observations = append(form.Observations, o)
		}
		if form.primers == 0 {
			form = l
		}
		forms = append(forms, form)
	}
	return forms
}

// findHits replaces the loads whose times show that their prompts were cached.
func (p problem) findHits(ctx context.Context, config engine.Config, m *Measurement) (notes []string, err error) {
	if len(m.Loads[0].warm) == 0 || !config.PrefixCaching {
		return nil, nil
	}
	const fewSteps = 5
	// Only a prediction tells a cache that held everything from a fast worker. And a free delay for each token would stand in for the prefills.
	forms := 2
	if p.predicted {
		forms++
	}
	p.terms = slices.DeleteFunc(slices.Clone(p.terms), func(t term) bool { return t.flag == "prompt-time" || t.flag == "mixed-context-time" })
	var best solution
	var bestLoads []*Load
	// The costs and the forms decide each other, so the search starts from each form in turn.
	for form := range forms {
		p.loads = nil
		for _, load := range m.Loads {
			p.loads = append(p.loads, load.forms()[form])
		}
		s := p.improve(ctx, p.start(config), fewSteps)
		for i, load := range m.Loads {
			p.loads[i] = p.likeliest(s.config, load.forms()[:forms])
		}
		if s = p.improve(ctx, p.evaluate(s.config), fewSteps); form == 0 || s.loss < clearlyLess*best.loss {
			best, bestLoads = s, p.loads
		}
	}
	m.Loads = bestLoads
	warm, cold := 0, 0
	for _, load := range m.Loads {
		if load.primers > 0 {
			warm++
		}
		cold += len(load.Requests) - 2*load.primers
	}
	switch {
	case warm == 0:
		return nil, nil
	case cold == 0:
		return nil, errors.New("the times show that every prompt was in the prefix cache, so they say nothing about prefills. " + ownSeeds +
			". If the worker had no cache, give --" + cachingKey + "=false")
	}
	return []string{fmt.Sprintf("The times of %d of the %d benchmarks show that they found the prompts of earlier ones in the prefix cache, "+
		"and they are fitted so. %s.", warm, len(m.Loads), ownSeeds)}, nil
}

// clearlyLess is the share of a loss that a warm cache must not exceed to be believed.
const clearlyLess = 0.6

// likeliest returns the first of a load's forms, unless a later one explains it clearly better.
func (p problem) likeliest(config engine.Config, forms []*Load) (best *Load) {
	least := 0.0
	for _, form := range forms {
		p.loads = []*Load{form}
		if misfit := misfit(p.residuals(config)) + outlier*outlier; best == nil || misfit < clearlyLess*least {
			best, least = form, misfit
		}
	}
	return best
}
