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

// form returns the load with a cold cache for 0, and else with that warm one.
func (l *Load) form(number int) *Load {
	if number == 0 || l.warm[number-1].primers == 0 {
		return l
	}
	form := *l.warm[number-1]
	form.Observations, form.placement = l.shiftedObservations(form.primers), l.placement
	return &form
}

// inHalves returns the load with the mean latencies of each half of its requests. Hits show in
// those, whereas a single request's depend on which others it happened to meet.
func (l *Load) inHalves() *Load {
	halved := *l
	halved.Observations = nil
	for _, o := range l.Observations {
		last := len(halved.Observations) - 1
		if last < 0 || o.First != halved.Observations[last].Last+1 || o.First == len(l.Requests)/2 || (o.TPOT > 0) != (halved.Observations[last].TPOT > 0) {
			halved.Observations = append(halved.Observations, o)
			continue
		}
		mean := &halved.Observations[last]
		count := float64(o.Last - mean.First + 1)
		mean.Last, mean.TTFT, mean.TPOT = o.Last, mean.TTFT+(o.TTFT-mean.TTFT)/count, mean.TPOT+(o.TPOT-mean.TPOT)/count
	}
	return &halved
}

// findHits replaces the loads whose times show that their prompts were cached, and returns a note if there are any.
func (p problem) findHits(ctx context.Context, config engine.Config, m *Measurement) (notes []string, err error) {
	if len(m.Loads[0].warm) == 0 || !config.PrefixCaching {
		return nil, nil
	}
	warm, cold := 0, 0
	for i, form := range p.likeliestForms(ctx, config, m.Loads) {
		load := m.Loads[i].form(form)
		m.Loads[i], warm, cold = load, warm+min(1, load.primers), cold+len(load.Requests)-2*load.primers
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

// likeliestForms returns the number of each load's form.
func (p problem) likeliestForms(ctx context.Context, config engine.Config, loads []*Load) (best []int) {
	// Only a prediction tells a cache that held everything from a fast worker.
	count := 2
	if p.predicted {
		count++
	}
	// A free delay for each token would stand in for the prefills.
	p.terms = slices.DeleteFunc(slices.Clone(p.terms), func(t term) bool { return t.flag == "prompt-time" || t.flag == mixedTimeKey })
	const fewSteps = 5
	leastLoss := 0.0
	// The costs and the forms decide each other, so the search starts from each form in turn.
	for first := range count {
		p.loads = nil
		for _, load := range loads {
			p.loads = append(p.loads, load.inHalves().form(first))
		}
		s, forms := p.improve(ctx, p.start(config), fewSteps), make([]int, len(loads))
		for i, load := range loads {
			forms[i] = p.likeliestForm(s.config, load.inHalves(), count)
			p.loads[i] = load.inHalves().form(forms[i])
		}
		if s = p.improve(ctx, p.evaluate(s.config), fewSteps); best == nil || s.loss < clearlyBetter*leastLoss {
			best, leastLoss = forms, s.loss
		}
	}
	return best
}

// clearlyLess is the share of a loss that a warm cache must not exceed to be believed.
const clearlyLess = 0.6

// likeliestForm returns the first of so many forms of a load, unless a later one explains it clearly better.
func (p problem) likeliestForm(config engine.Config, load *Load, count int) (best int) {
	least := 0.0
	for form := range count {
		p.loads = []*Load{load.form(form)}
		if misfit := misfit(p.residuals(config)) + outlier*outlier; form == 0 || misfit < clearlyLess*least {
			best, least = form, misfit
		}
	}
	return best
}
