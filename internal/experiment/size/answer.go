package size

import (
	"cmp"
	"slices"
	"strings"

	"github.com/turnload/turnload/internal/model/shape"
	"github.com/turnload/turnload/internal/result/folder"
	"github.com/turnload/turnload/internal/result/sizing"
	"github.com/turnload/turnload/internal/result/summary"
	"github.com/turnload/turnload/internal/stats"
	"github.com/turnload/turnload/internal/workload/describe"
)

// answer sums up the search as far as it has come.
func (s *sizer) answer(complete bool) *sizing.Answer {
	a := &sizing.Answer{
		FormatVersion: folder.FormatVersion, Simulated: true, Complete: complete, Folder: s.out, Question: s.question,
		Setups: []sizing.Setup{}, Rejected: []sizing.Rejected{}, WithOneSpare: s.withOneSpare, Routers: append([]sizing.Variant{}, s.routers...),
	}
	a.Trials, a.ReusedTrials = s.log.counts()
	for _, c := range s.candidates {
		if c.workers == 0 {
			a.Rejected = append(a.Rejected, sizing.Rejected{Name: c.Name, Reason: cmp.Or(c.reason, "The search stopped before it had a count.")})
		}
	}
	a.Rejected = append(a.Rejected, s.rejected...)
	ranked := s.ranked()
	for _, c := range ranked {
		a.Setups = append(a.Setups, s.setupOf(c, ranked[0]))
	}
	if a.Notes = s.notes(ranked); len(ranked) == 0 {
		return a
	}
	best := ranked[0]
	a.Commands = s.commands(best)
	if trace := best.spec.Workload; s.APIPrices != nil {
		// A worker keeps its replies, where an API charges them as new input of the next turn. So the trace knows best.
		figures := describe.StatsOf(trace)
		a.API = s.question.APICost(*s.APIPrices, trace.Totals(), stats.Or(cmp.Or(figures.IdealHitRatio, figures.ProviderHitRatio, a.Setups[0].HitRatio), 0))
	}
	return a
}

func (s *sizer) sizeOf(c *candidate, workers int) sizing.Size {
	size := s.question.SizeOf(&c.Choice, workers)
	if size.SpareWorkers = c.spares(); c.Disaggregated {
		size.PrefillWorkers = c.pools(workers).prefill
		size.DecodeWorkers = workers - size.PrefillWorkers
	}
	return size
}

func (s *sizer) countOf(c *candidate, workers int) sizing.Count {
	trials := c.tried[workers]
	return sizing.Count{Size: s.sizeOf(c, workers), Attainment: attainment(trials), Trials: len(trials), Failure: failure(trials)}
}

func (s *sizer) setupOf(c, best *candidate) sizing.Setup {
	trials, inGPUs := c.tried[c.workers], func(workers int) *int {
		if workers == 0 {
			return nil
		}
		return new(workers * c.GPUsPerWorker)
	}
	found := sizing.Setup{
		Choice: c.Choice, Count: s.countOf(c, c.workers), Low: inGPUs(c.low), High: inGPUs(c.high), Confirmed: s.confirms(trials),
		HitRatio: hitRatio(trials), Limit: s.limit(c), Tie: s.tie(c, best), Worker: c.basis, Margin: c.basis.AnyMargin(),
	}
	spec := c.with(c.pools(c.workers))
	spec.Seed = s.seeds[0]()
	spec.Give("seed")
	found.Args, found.LossArgs = spec.CommandLine()[2:], []string{}
	if c.lost > 0 {
		spec.LoseWorkers(c.lost)
		found.LossArgs = slices.DeleteFunc(spec.CommandLine()[2:], func(word string) bool { return slices.Contains(found.Args, word) })
	}
	for _, workers := range c.counts() {
		found.Counts = append(found.Counts, s.countOf(c, workers))
	}
	return found
}

func (s *sizer) confirms(trials []trial) bool {
	requests, tasks := totals(trials)
	targets := s.question.Targets
	fewest := float64(summary.FewestRequests(targets.Attainment))
	return s.excess(missShare(trials, sure)) <= 1 && requests.All >= fewest && (tasks.All >= fewest || !targets.JudgesTasks())
}

func hitRatio(trials []trial) *float64 {
	var cached, input int64
	for _, t := range trials {
		cached, input = cached+t.CachedTokens, input+t.InputTokens
	}
	return stats.Ratio(cached, input)
}

// limit is that of most misses at a candidate's count, or where those are few, at the next smaller one.
// The first is better, since a cluster that collapses loses its cache whatever the cause was.
func (s *sizer) limit(c *candidate) sizing.Limit {
	trials := c.tried[c.workers]
	if s.hasRoom(trials) {
		if c.workers == c.least() {
			return sizing.NoLimit
		}
		counts := c.counts()
		trials = c.tried[counts[max(0, slices.Index(counts, c.workers)-1)]]
	}
	misses := make(map[sizing.Limit]float64)
	for _, t := range trials {
		misses[t.Limit] += missShare([]trial{t}, likely)
	}
	return slices.MaxFunc(trials, func(a, b trial) int { return cmp.Compare(misses[a.Limit], misses[b.Limit]) }).Limit
}

// tie asks whether the ranges of two costs meet. Set-ups with one worker share its error, so that cannot reverse their order.
func (s *sizer) tie(c, best *candidate) sizing.Tie {
	meet := func(low, high int) bool { return high == 0 || s.cost(c, low) <= s.cost(best, high) }
	switch {
	case c == best || c.low == 0 || best.low == 0:
		return sizing.NoTie
	case meet(c.luckyLow, cmp.Or(best.luckyHigh, best.workers)):
		return sizing.NoiseTie
	case !c.SharesWorker(&best.Choice) && meet(c.low, best.high):
		return sizing.WorkerError
	}
	return sizing.NoTie
}

func (s *sizer) notes(ranked []*candidate) []string {
	notes := []string{}
	note := func(text string, applies func(c *candidate) bool) {
		if slices.ContainsFunc(ranked, applies) {
			notes = append(notes, text)
		}
	}
	note("The built-in worker stands for an 8B model on one H100, and its error is unknown. Give --model-config or --engine-profile to size for your own model.",
		func(c *candidate) bool { return c.basis == nil })
	note("The built-in worker's KV pool was made larger than an H100's, to hold the trace's longest turn.",
		func(c *candidate) bool { return c.spec.PoolHasGrown() })
	note("A profile that does not say how many GPUs its worker has counts as one for each rank. To change that, add tensor-parallel-size to its settings.",
		func(c *candidate) bool { return c.EngineProfile != "" && c.spec.Cluster.Simulator.GPUs() == 0 })
	note("Host memory counts as free. To price it, add host=P to --price.",
		func(c *candidate) bool { return c.HostGiB > 0 && c.GPUPrice != nil && s.Prices.Host == nil })
	note("An fp8 KV cache can change the model's answers, which turnload does not measure.",
		func(c *candidate) bool { return c.KVCacheDType == string(shape.FP8) })
	if len(ranked) > 0 {
		best := &ranked[0].spec
		if p := best.Cluster.Simulator.Prediction; p != nil {
			notes = append(notes, p.Notes...)
		}
		for _, note := range best.Workload.Notes {
			notes = append(notes, "Of the trace: "+strings.TrimSuffix(note, ".")+".")
		}
	}
	return notes
}
