package fit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"time"

	"github.com/turnload/turnload/internal/model/engine"
	"github.com/turnload/turnload/internal/model/worker"
	"github.com/turnload/turnload/internal/setup"
	"github.com/turnload/turnload/internal/stats"
)

// The keys of the settings that a fit can find, beside the costs.
const (
	blockKey    = "engine-block-size"
	poolKey     = "num-gpu-blocks-override"
	contextKey  = "max-model-len"
	budgetKey   = "max-num-batched-tokens"
	seqsKey     = "max-num-seqs"
	asyncKey    = "async-scheduling"
	cachingKey  = "enable-prefix-caching"
	engineKey   = "engine"
	ranksKey    = "data-parallel-size"
	draftKey    = "draft-time"
	draftsKey   = "num-speculative-tokens"
	acceptedKey = "accepted-tokens"
)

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
	m.place(m.Loads, known.Cluster.Simulator)
	p := &problem{terms: termsOf(known), ttftWeight: 1, predicted: known.Cluster.Simulator.Prediction != nil}
	// A table's means say too little to fit the optional terms, or to tell one scheduler from another.
	// Those of a benchmark whose rounds are known can tell a delay for each request.
	isTable := m.points != nil
	p.terms = slices.DeleteFunc(p.terms, func(t term) bool { return t.optional && (isTable || m.onlyMeans && t.flag != "request-time") })
	terms := slices.Clone(p.terms)
	hitNotes, err := p.findHits(ctx, config, m)
	if err != nil && ctx.Err() == nil {
		return nil, err
	}
	result.Notes = append(result.Notes, hitNotes...)
	p.loads = observedIn(m.Loads, false)
	if len(p.loads) == 0 || len(observedIn(m.Loads, true)) == 0 {
		return nil, errors.New("there are too few measurements to fit some and check on the others")
	}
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
	checked, _ := new(*p).holdUntold(ctx, best)
	result.Error = check(checked.config, observedIn(m.Loads, true))
	result.Error.Method = m.Check

	p.loads = m.Loads
	best, untold := p.holdUntold(ctx, p.improve(ctx, p.evaluate(best.config), mostSteps))
	best = p.dropOptional(ctx, best, untold)
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	result.describe(best.config, m, terms)
	if best.config.MaxSeqs < config.MaxSeqs {
		result.Notes = append(result.Notes, fmt.Sprintf("Requests seemed to wait once %d were running, so the profile has that limit. "+
			"A slow API server looks the same: give --%s if you know it.", best.config.MaxSeqs, seqsKey))
	}
	result.noteCosts(terms, untold)
	return result, nil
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
	add(seqsKey, func(c *engine.Config) { c.MaxSeqs = max(1, m.mostDecoding(), m.concurrency) })
	var budgets []change
	for tokens := 512; tokens <= 32_768; tokens *= 2 {
		budgets = append(budgets, func(c *engine.Config) { c.MaxBatchedTokens = tokens })
	}
	add(budgetKey, budgets...)
	add(asyncKey, func(c *engine.Config) { c.Async = !c.Async })
	return choices
}

// clearlyBetter is the share of the loss that another setting must not exceed to be believed.
const clearlyBetter = 0.95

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
	if best = p.improve(ctx, best, mostSteps); best.loss > clearlyBetter*s.loss {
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
	// What was predicted is written down too, so that the profile does not change with the constants of a later release.
	if r.Worker.Cluster.Simulator.Prediction != nil {
		r.Worker.Give(engineKey, blockKey, poolKey, "tensor-parallel-size", "kv-bytes-per-token", mixedTimeKey, "request-time", "prompt-time")
	}
	if config.Drafts > 0 {
		r.Worker.Give(draftKey)
	}
	for _, load := range m.Loads {
		r.Measured.MaxRunning = max(r.Measured.MaxRunning, play(config, load).mostRunning)
		for _, o := range load.Observations {
			r.Measured.MaxPrompt = max(r.Measured.MaxPrompt, load.Requests[o.First].Prompt) // of means, the first has the mean length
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
			if o.Last > o.First {
				continue
			}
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
