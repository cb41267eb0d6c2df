package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/units"
)

// The keys of the settings that a fit can find, beside the costs.
const (
	blockKey   = "engine-block-size"
	poolKey    = "num-gpu-blocks-override"
	contextKey = "max-model-len"
	budgetKey  = "max-num-batched-tokens"
	seqsKey    = "max-num-seqs"
	asyncKey   = "async-scheduling"
	cachingKey = "enable-prefix-caching"
)

// endlessPool is the blocks of a pool whose size is unknown.
const endlessPool = 1 << 28

// A Result is the worker that a fit has found, with what its user should know.
type Result struct {
	// Worker counts as given what was known, and what the fit has settled.
	Worker setup.Setup
	worker.Fit
	Notes []string
}

// Fit fits the loads that are not held out, and checks that fit on those that are. It then
// fits them all, since the heaviest loads are the ones held out. What is given in known, a
// resolved set-up of one worker, stays as it is.
func Fit(ctx context.Context, m *Measurement, known *setup.Setup) (*Result, error) {
	result := &Result{Worker: *known, Fit: worker.Fit{Source: m.Source}, Notes: slices.Clone(m.Notes)}
	result.Worker.Cluster = known.Cluster.Clone()
	config, err := result.sizeEngine(m, known)
	if err != nil {
		return nil, err
	}
	p := &problem{loads: observedIn(m.Loads, false), ttftWeight: 1}
	if len(p.loads) == 0 || len(observedIn(m.Loads, true)) == 0 {
		return nil, errors.New("there are too few measurements to fit some and check on the others")
	}
	// A table's means say too little to fit the optional terms, or to tell one scheduler from another.
	isTable := m.points != nil
	p.terms = slices.DeleteFunc(allTerms(), func(t term) bool { return known.IsGiven(t.flag) || t.optional && isTable })
	var best solution
	if isTable {
		p.ttftWeight = publishedTTFTWeight
		best = p.fitTable(ctx, config, m, known)
	} else {
		best = p.improve(ctx, p.start(config), mostSteps)
		for _, alternatives := range choices(m, known) {
			best = p.choose(ctx, best, alternatives)
		}
	}
	result.Error = check(best.config, observedIn(m.Loads, true))
	result.Error.Method = m.Check

	p.loads = m.Loads
	best = p.improve(ctx, p.evaluate(best.config), mostSteps)
	fitted, undetermined := p.terms, p.undetermined(best)
	best = p.dropOptional(ctx, best, undetermined)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	result.describe(best.config, m, fitted)
	if best.config.MaxSeqs < config.MaxSeqs {
		result.Notes = append(result.Notes, fmt.Sprintf("Requests seemed to wait once %d were running, so the profile has that limit. "+
			"A slow API server looks the same: give --%s if you know it.", best.config.MaxSeqs, seqsKey))
	}
	if len(undetermined) > 0 {
		result.Notes = append(result.Notes, fmt.Sprintf("This load says little about --%s, which may matter on another.", strings.Join(undetermined, ", --")))
	}
	return result, nil
}

// dropOptional holds at 0 the optional terms among those named, and fits the others again.
// What such a term got is noise, which a prediction would multiply by a far longer context.
func (p *problem) dropOptional(ctx context.Context, s solution, flags []string) solution {
	config := s.config
	var kept []term
	for _, t := range p.terms {
		if t.optional && slices.Contains(flags, t.flag) {
			*t.in(&config.Cost) = 0
		} else {
			kept = append(kept, t)
		}
	}
	if config == s.config {
		return s
	}
	p.terms = kept
	// Two terms that this load cannot tell apart may still be needed together.
	if without := p.improve(ctx, p.evaluate(config), mostSteps); without.loss <= 1.1*s.loss {
		return without
	}
	return s
}

// sizeEngine returns the engine with the sizes that are known or measured, and marks them as given.
func (r *Result) sizeEngine(m *Measurement, known *setup.Setup) (engine.Config, error) {
	config := known.Cluster.Simulator.Engine
	if m.BlockTokens > 0 && !known.IsGiven(blockKey) {
		config.HashUnit = max(1, m.BlockTokens/config.ContextParallel)
		r.Worker.Give(blockKey)
	}
	switch {
	case known.IsGiven(poolKey):
	case m.PoolTokens > 0:
		config.Blocks = m.PoolTokens / config.BlockTokens()
		r.Worker.Give(poolKey)
	default:
		config.Blocks = endlessPool
		r.Notes = append(r.Notes, "The pool's size is unknown. The fit took it to be endless, and a prediction takes the simulator's default, "+
			"which decides its hit ratio. Give --"+poolKey+": the tokens that the engine prints as it starts, over --block-size.")
	}
	if m.MaxContext > 0 && config.Blocks != endlessPool && !known.IsGiven(contextKey) {
		r.Worker.Cluster.Simulator.MaxModelLen = min(m.MaxContext, config.PoolTokens())
		r.Worker.Give(contextKey)
	}
	if !known.IsGiven(seqsKey) {
		config.MaxSeqs = max(config.MaxSeqs, m.concurrency, m.mostDecoding())
	}
	for _, load := range m.Loads {
		for _, request := range load.Requests {
			if tokens := request.Prompt + request.Output; tokens > config.PoolTokens() {
				return config, fmt.Errorf("a request of %s tokens does not fit a pool of %s; see --%s", units.Count(tokens), units.Count(config.PoolTokens()), poolKey)
			}
		}
	}
	return config, nil
}

// A change sets one of the scheduler's settings.
type change func(*engine.Config)

// choices lists the values to try for each setting of the scheduler that is not known.
func choices(m *Measurement, known *setup.Setup) (choices [][]change) {
	add := func(flag string, changes ...change) {
		if !known.IsGiven(flag) {
			choices = append(choices, changes)
		}
	}
	add(cachingKey, func(c *engine.Config) { c.PrefixCaching = !c.PrefixCaching })
	add(seqsKey, func(c *engine.Config) { c.MaxSeqs = max(1, m.mostDecoding()) })
	var budgets []change
	for tokens := 512; tokens <= 32_768; tokens *= 2 {
		budgets = append(budgets, func(c *engine.Config) { c.MaxBatchedTokens = tokens })
	}
	add(budgetKey, budgets...)
	add(asyncKey, func(c *engine.Config) { c.Async = !c.Async })
	return choices
}

// choose makes the change that explains the loads best, if it is clearly better than none.
func (p *problem) choose(ctx context.Context, s solution, changes []change) solution {
	best := solution{loss: math.Inf(1)}
	for _, change := range changes {
		config := s.config
		change(&config)
		if config == s.config || ctx.Err() != nil {
			continue
		}
		if tried := p.evaluate(config); tried.loss < best.loss {
			best = tried
		}
	}
	// A setting that this load never meets changes nothing.
	if best.residuals == nil || best.loss == s.loss {
		return s
	}
	if best = p.improve(ctx, best, mostSteps); best.loss > 0.95*s.loss {
		return s
	}
	return best
}

// check returns the error of the mean TTFT and TPOT on the median load.
func check(config engine.Config, loads []*Load) worker.Errors {
	var ttft, tpot []float64
	for _, load := range loads {
		playback := play(config, load)
		var measured, simulated Observation
		for _, o := range load.Observations {
			predicted := playback.predict(o)
			if o.TTFT > 0 {
				measured.TTFT, simulated.TTFT = measured.TTFT+o.TTFT, simulated.TTFT+predicted.TTFT
			}
			if o.TPOT > 0 {
				measured.TPOT, simulated.TPOT = measured.TPOT+o.TPOT, simulated.TPOT+predicted.TPOT
			}
		}
		if measured.TTFT > 0 {
			ttft = append(ttft, math.Abs(simulated.TTFT/measured.TTFT-1))
		}
		if measured.TPOT > 0 {
			tpot = append(tpot, math.Abs(simulated.TPOT/measured.TPOT-1))
		}
	}
	return worker.Errors{TTFT: medianError(ttft), TPOT: medianError(tpot)}
}

func medianError(errors []float64) *float64 {
	if len(errors) == 0 {
		return nil
	}
	return new(math.Round(stats.Percentile(errors, 0.5)*1000) / 1000)
}

// describe writes down the fitted engine, and the range of the loads.
func (r *Result) describe(config engine.Config, m *Measurement, terms []term) {
	fitted := &r.Worker.Cluster.Simulator.Engine
	*fitted = config
	for _, t := range terms {
		cost := t.in(&fitted.Cost)
		threeDigits := time.Duration(math.Pow10(max(0, len(strconv.Itoa(int(*cost)))-3)))
		*cost = cost.Round(threeDigits)
		r.Worker.Give(t.flag)
	}
	r.Worker.Give(budgetKey, seqsKey, asyncKey, cachingKey)
	for _, load := range m.Loads {
		r.Measured.MaxRunning = max(r.Measured.MaxRunning, play(config, load).mostRunning)
		for _, o := range load.Observations {
			r.Measured.MaxPrompt = max(r.Measured.MaxPrompt, load.Requests[o.First].Prompt)
		}
	}
}

// mostDecoding returns the most requests that were seen between their first and last token at once.
func (m *Measurement) mostDecoding() (most int) {
	type edge struct {
		at    float64
		count int
	}
	for _, load := range m.Loads {
		var edges []edge
		for _, o := range load.Observations {
			r := load.Requests[o.First]
			first := r.Arrival.Seconds() + o.TTFT
			edges = append(edges, edge{first, 1}, edge{first + o.TPOT*float64(r.Output-1), -1})
		}
		slices.SortFunc(edges, func(a, b edge) int { return cmp.Or(cmp.Compare(a.at, b.at), a.count-b.count) })
		decoding := 0
		for _, e := range edges {
			decoding += e.count
			most = max(most, decoding)
		}
	}
	return most
}
