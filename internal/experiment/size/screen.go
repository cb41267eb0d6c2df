package size

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"
	"sort"

	"github.com/turnload/turnload/internal/experiment/sketch"
	"github.com/turnload/turnload/internal/units"
)

const (
	// waveSize set-ups are screened side by side. It is fixed, so that the answer does not depend on the number of cores.
	waveSize = 4
	// A set-up is kept if it is among the first goodCount and costs at most goodFactor times the best, or likewise
	// by closeCount and closeFactor, or if it is the cheapest with one of its traits and within leaderFactor.
	goodCount, goodFactor   = 3, 2
	closeCount, closeFactor = 5, 1.15
	leaderFactor            = 3
	// No cluster keeps up with under sketchTrust of the workers that a sketch takes for that.
	sketchTrust = 0.5
	// usualOverSketch is the workers that trials need over those that a sketch does, which sees no bursts.
	usualOverSketch = 1.3
)

// screen finds by one round what each set-up needs, beginning with those that a sketch favours, and keeps the good ones.
func (s *sizer) screen(ctx context.Context, waiting []*candidate) error {
	slices.SortStableFunc(waiting, func(a, b *candidate) int {
		return cmp.Or(cmp.Compare(s.cost(a, a.sketched), s.cost(b, b.sketched)), simplerFirst(a, b))
	})
	for len(waiting) > 0 {
		s.setStage("screening, with " + units.Counted(len(waiting), "set-up") + " to go")
		var wave []*candidate
		queries := make(map[*candidate]query)
		for ; len(waiting) > 0 && len(wave) < waveSize; waiting = waiting[1:] {
			c := waiting[0]
			if queries[c] = s.firstQuery(c); c.reason == "" {
				wave = append(wave, c)
			}
		}
		if err := eachOf(ctx, wave, func(ctx context.Context, c *candidate) error { return s.screenOne(ctx, c, queries[c]) }); err != nil {
			return err
		}
	}
	s.dropDear()
	return nil
}

// sketch gives a candidate its first counts, or the reason why none can do.
func (s *sizer) sketch(c *candidate) {
	spec, most := &c.spec, s.search.MaxWorkers
	rough := sketch.New(spec.Workload, spec.MaxContext, spec.Cluster, spec.Targets)
	c.keepsUp, c.sketched, c.prefillShare = c.least(), c.least(), 0.5
	if rough == nil {
		return
	}
	// A sketch knows less of what prompts share than a cache does, hence the wide berth.
	const berth, noise = 2, 0.02
	if alone := rough.AttainedAlone(); 1-alone > berth*(1-spec.Targets.Attainment)+noise {
		c.reason = fmt.Sprintf("Even alone on an idle worker, only about %s of requests would meet the SLO.", units.PercentDown(alone))
		return
	}
	ranks := spec.Cluster.Simulator.Ranks
	needs := func(holds func(rate float64, prefillers, decoders int) bool) (prefill, decode int) {
		first := func(enough func(engines int) bool) int {
			return 1 + sort.Search(most, func(i int) bool { return enough((1 + i) * ranks) })
		}
		if !c.Disaggregated {
			return first(func(n int) bool { return holds(spec.Rate, n, 0) }), 0
		}
		return first(func(n int) bool { return holds(spec.Rate, n, most*ranks) }), first(func(n int) bool { return holds(spec.Rate, most*ranks, n) })
	}
	prefill, decode := needs(rough.KeepsUp)
	c.keepsUp = prefill + decode + c.spares()
	if p, d := needs(rough.Holds); p+d <= most {
		prefill, decode = p, d
	} else {
		prefill, decode = 2*prefill, 2*decode
	}
	c.sketched, c.prefillShare = prefill+decode+c.spares(), float64(prefill)/float64(prefill+decode)
}

// firstQuery bounds a candidate's workers by what it may cost to be kept. It gives a reason to one that cannot be.
func (s *sizer) firstQuery(c *candidate) query {
	ranked := s.ranked()
	q := query{gauge: s.typically, start: int(math.Ceil(usualOverSketch * float64(c.sketched))), most: s.search.MaxWorkers}
	if c.reason, c.dearerThan = "", 0; len(ranked) == 0 {
		return q
	}
	best := ranked[0]
	q.start = int(math.Ceil(float64(c.sketched*best.workers) / float64(best.sketched)))
	const roundoff = 1e-9
	q.most = int(min(float64(q.most), s.mostCost(c, ranked)/s.cost(c, 1)+roundoff))
	if q.most < c.least() {
		c.reason = fmt.Sprintf("It cannot win: even with %s, it costs more than the set-ups that were kept.", units.Counted(c.least(), "worker"))
	} else if q.most < s.search.MaxWorkers && float64(q.most-c.spares()) < sketchTrust*float64(c.keepsUp-c.spares()) {
		c.reason = fmt.Sprintf("It cannot win: by the averages it takes about %s to keep up with the load, and with over %d it costs more than the set-ups that were kept.",
			units.Counted(c.keepsUp, "worker"), q.most)
	}
	if c.reason != "" {
		c.dearerThan = s.cost(c, q.most+1)
	}
	return q
}

// mostCost returns the most that a candidate may cost to be kept beside those that have a count.
func (s *sizer) mostCost(c *candidate, ranked []*candidate) float64 {
	least := s.cost(ranked[0], ranked[0].workers)
	within := func(index int, factor float64) float64 {
		if index < 0 || index >= len(ranked) {
			return factor * least
		}
		return min(factor*least, s.cost(ranked[index], ranked[index].workers))
	}
	most := max(within(goodCount-1, goodFactor), within(closeCount-1, closeFactor))
	for i := range c.traits() {
		most = max(most, within(slices.IndexFunc(ranked, func(other *candidate) bool { return other.traits()[i] == c.traits()[i] }), leaderFactor))
	}
	return most
}

// traits are what a buyer may be unable or unwilling to choose, and so wants the best set-up for each value of.
func (c *candidate) traits() [5]string {
	return [...]string{c.GPUType + "\n" + c.EngineProfile, c.KVCacheDType, fmt.Sprint(c.HostGiB > 0), c.Policy, fmt.Sprint(c.Disaggregated)}
}

func (s *sizer) screenOne(ctx context.Context, c *candidate, q query) error {
	workers, err := s.fewest(ctx, c, q)
	switch c.workers, c.rounds = workers, 1; {
	case err != nil:
		return err
	case workers > 0:
		s.display.Say(fmt.Sprintf("%s: about %s", c.Name, units.Counted(workers, "worker")))
	case q.most < s.search.MaxWorkers && slices.Contains(c.counts(), s.rungWithin(q.most)):
		c.reason, c.dearerThan = s.shortfall(c)+" With more, it costs more than the set-ups that were kept.", s.cost(c, q.most+1)
	default:
		c.reason = s.shortfall(c)
	}
	return nil
}

// rungWithin returns the highest count of the ladder that is at most so many, or 0.
func (s *sizer) rungWithin(workers int) int {
	if above, _ := slices.BinarySearch(s.ladder, workers+1); above > 0 {
		return s.ladder[above-1]
	}
	return 0
}

// dropDear takes their counts from the set-ups that are not worth more rounds.
func (s *sizer) dropDear() {
	ranked := s.ranked()
	for i, c := range ranked {
		cost, least := s.cost(c, c.workers), s.cost(ranked[0], ranked[0].workers)
		leads := false
		for trait, value := range c.traits() {
			leads = leads || !slices.ContainsFunc(ranked[:i], func(other *candidate) bool { return other.traits()[trait] == value })
		}
		if c.rounds > 1 || i < goodCount && cost <= goodFactor*least || i < closeCount && cost <= closeFactor*least || leads && cost <= leaderFactor*least {
			continue
		}
		c.reason = fmt.Sprintf("In one trial it needed %s, at %s the cost of the cheapest.", units.Counted(c.workers, "worker"), units.Times(cost/least))
		c.workers, c.dearerThan = 0, cost
	}
}
